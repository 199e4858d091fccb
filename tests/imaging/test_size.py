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


@pytest.mark.parametrize("text", [100000, 4097, "100000arcsec", "61arcmin"])
def test_a_huge_size_is_refused_with_the_limit(text):
    with pytest.raises(InputError, match="over the limit of 4,096 px or 3,600 arcsec"):
        Size.parse(text)


def test_an_angle_is_refused_where_it_spans_too_many_pixels():
    size = Size.parse("1000arcsec")
    assert size.pixels(0.25) == 4000
    with pytest.raises(Unusable, match=r"10,000 px at 0\.1″ per pixel, over the limit of 4,096"):
        size.pixels(0.1)
