"""A mistyped --size is refused before any stamp is cut."""

import pytest

from lensspark.cli import main
from tests.imaging.sky import noise, sky_header, write_image


@pytest.mark.parametrize("size", ["100000", "100000arcsec", "1000arcsec"])
def test_a_huge_size_is_refused_in_one_line(tmp_path, monkeypatch, capsys, size):
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "tile.fits", noise(), sky_header())
    (tmp_path / "objects.csv").write_text("id,ra,dec\na,150,2\n")
    with pytest.raises(SystemExit, match="2"):
        main(["ingest", "tile.fits", "--catalog", "objects.csv", "--size", size, "--out", "new"])
    [line] = capsys.readouterr().err.splitlines()
    assert "over the limit of 4,096 px" in line
