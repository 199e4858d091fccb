import pytest

from lensspark.errors import InputError, Unusable
from lensspark.imaging.size import Size


@pytest.mark.parametrize(
    ("text", "pixels"),
    [(41, 41), ("41", 41), ("41px", 41), ("10arcsec", 100), ('10"', 100), ("1.5 arcmin", 900)],
)
def test_spellings(text, pixels):
    size = Size.parse(text)
    assert size.pixels(0.1) == pixels
    assert {size, Size.parse(str(size))} == {size}


@pytest.mark.parametrize("text", [0, -3, "4.5", "ten", "10deg", "", "0arcsec", True])
def test_nonsense_is_refused(text):
    with pytest.raises(InputError, match="like 41"):
        Size.parse(text)


def test_only_an_angle_needs_a_scale():
    assert Size.parse(41).pixels(None) == 41
    with pytest.raises(Unusable, match="in pixels"):
        Size.parse("10arcsec").pixels(None)
