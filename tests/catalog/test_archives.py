"""The archives' formats, as astropy writes them and as their standards lay them out."""

import base64
import gzip
import io

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, Table

from lensspark.catalog.catalog import Catalog
from lensspark.catalog.formats import table as limits
from lensspark.catalog.formats.opening import suffixes_for
from lensspark.catalog.grades.sheet import read_sheet
from lensspark.catalog.grades.votes import Reading, parse_votes
from lensspark.errors import InputError
from lensspark.files import find_files
from lensspark.files.streams import StoreStream
from tests.catalog.test_catalog import read

pytestmark = pytest.mark.filterwarnings("error")

IDS = ["2737068769676084123", "-506795428267682807", "7"]
RA, DEC = [150.125, 0.5, 359.75], [-0.25, 2.5, -89.0]
WITH_UNITS = {
    "ecsv": {"format": "ascii.ecsv"},
    "ecsv with commas": {"format": "ascii.ecsv", "delimiter": ","},
    "ipac": {"format": "ascii.ipac"},
    "mrt": {"format": "ascii.mrt"},
    "latex": {"format": "ascii.latex"},
    "aastex": {"format": "ascii.aastex"},
    "votable": {"format": "votable"},
    "binary": {"format": "votable", "tabledata_format": "binary"},
    "binary2": {"format": "votable", "tabledata_format": "binary2"},
    "fits": {"format": "fits"},
    "parquet": {"format": "parquet"},
}
BARE = ["basic", "tab", "commented_header", "fixed_width", "fixed_width_two_line", "rst"]


def galaxies(unit="deg"):
    return Table(
        {
            "id": np.int64(IDS),
            "ra": (RA * u.deg).to(unit),
            "dec": (DEC * u.deg).to(unit),
            "mag": MaskedColumn([21.345, 0, 20], mask=[False, True, False]),
            "kind": ["early type", "disc", "ring"],
        }
    )


def assert_galaxies(rows):
    assert (rows["id"], rows["mag"]) == (IDS, [21.345, None, 20])
    assert rows["kind"] == ["early type", "disc", "ring"]
    np.testing.assert_allclose([rows["ra"], rows["dec"]], [RA, DEC], atol=1e-9)


@pytest.mark.parametrize("unit", ["deg", "rad", "arcsec"])
@pytest.mark.parametrize("form", WITH_UNITS)
def test_units_masks_and_long_ids_under_any_suffix(tmp_path, saved, monkeypatch, form, unit):
    monkeypatch.setattr(limits, "BATCH_ROWS", 16)  # so that rows span batches
    galaxies(unit).write(tmp_path / "cat.out", **WITH_UNITS[form])
    assert_galaxies(read(tmp_path / "cat.out"))
    if form != "parquet":
        assert_galaxies(read(saved(gzip.compress((tmp_path / "cat.out").read_bytes()), "c.gz")))


@pytest.mark.parametrize("form", BARE)
def test_plain_and_aligned_text(tmp_path, form):
    galaxies().write(tmp_path / "cat.txt", format=f"ascii.{form}")
    assert_galaxies(read(tmp_path / "cat.txt"))


def test_a_printed_table(saved):
    assert_galaxies(read(saved("\n".join(galaxies("rad").pformat()))))


def test_aligned_cells_may_be_blank_or_hold_spaces(saved):
    rows = read(
        saved(
            "# Name        RA (J2000)   Dec        z\n"
            "SDSS J1000    10 00 30.0   -00 15 00   \n"
            "SDSS J0002    00 02 00.0   +02 30 00  0.5\n"
        )
    )
    assert (rows["id"], rows["z"]) == (["SDSS J1000", "SDSS J0002"], [None, 0.5])
    np.testing.assert_allclose([rows["ra"], rows["dec"]], [RA[:2], DEC[:2]])
    with pytest.raises(InputError, match=r"line 3: 'b 2\.25' has 2 cells"):
        read(saved("id ra dec\nabc 10.5 3\nb 2.25\n"))


@pytest.mark.parametrize("delimiter", "\t;|")
def test_vizier(saved, delimiter):
    text = (
        "#\n#Column\tName\t(A4)\tName\t[ucd=meta.id]\n\nName\tRAJ2000\tDEJ2000\tz\n"
        ' \t"h:m:s"\t"d:m:s"\t \n----\t-----\t-----\t--\na   \t10 00 30\t-00 15 00\t  \n\n#END#\n'
    )
    rows = read(saved(text.replace("\t", delimiter)))
    assert (rows["id"], rows["ra"], rows["dec"]) == (["a"], pytest.approx(RA[:1]), DEC[:1])


def test_units_in_a_comment_below_the_header(saved):
    assert read(saved("# id ra dec\n# - hours deg\na 2 3\n#b 4 5\n"))["ra"] == [30]


def test_sextractor(saved):
    text = (
        "#   1 NUMBER          Running object number\n"
        "#   2 FLUX_APER       Flux vector within fixed circular aperture(s)  [count]\n"
        "#   4 ALPHA_J2000     Right ascension of barycenter (J2000)          [deg]\n"
        "#   5 DELTA_J2000     Declination of barycenter (J2000)              [deg]\n"
        "         1   1.5e+03  7  150.1250000  -0.2500000\n"
    )
    rows = read(one := saved(text, "1.cat"))
    assert [rows[name] for name in ("id", "ra", "FLUX_APER_1")] == [["1"], RA[:1], [7]]
    saved(text.replace("150.125", "  0.500"), "2.cat")
    assert read(one.parent)["id"] == ["J150.125000-00.250000", "J000.500000-00.250000"]


def test_each_detector_of_an_ldac_file_counts_from_one(tmp_path):
    tables = [Table({"NUMBER": [1], "ALPHA_J2000": [ra], "DELTA_J2000": [0.0]}) for ra in RA]
    fits.HDUList([fits.PrimaryHDU(), *map(fits.table_to_hdu, tables)]).writeto(tmp_path / "a.cat")
    assert len(set(read(tmp_path / "a.cat")["id"])) == 3


CDS = f"""Byte-by-byte Description of file: table1.dat
{"-" * 80}
   Bytes Format Units   Label     Explanations
{"-" * 80}
   1-  3  A3    ---     Name      Lens name
   5-  6  I2    h       RAh       Right ascension (J2000)
   8-  9  I2    min     RAm       Right ascension (J2000)
  11- 14  F4.1  s       RAs       Right ascension (J2000)
      16  A1    ---     DE-       Declination sign (J2000)
  17- 18  I2    deg     DEd       Declination (J2000)
  20- 21  I2    arcmin  DEm       Declination (J2000)
  23- 24  I2    arcsec  DEs       Declination (J2000)
  26- 29  F4.1  ---     z         ?=-9.9 Redshift
{"-" * 80}
"""
CDS_ROWS = "007 10 00 30.0 -00 15 00 -9.9\nb c 00 02 00.0 +02 30 00  0.5\n"


def test_cds_tables_with_their_description_above_or_beside_them(saved):
    saved(f"J/A+A/1/1  Lenses\n{'=' * 80}\n{CDS}(End)\n", "ReadMe")
    for file in saved(CDS + CDS_ROWS, "mrt.txt"), saved(CDS_ROWS, "table1.dat"):
        rows = read(file)
        assert (rows["id"], rows["z"]) == (["007", "b c"], [None, 0.5])
        np.testing.assert_allclose([rows["ra"], rows["dec"]], [RA[:2], DEC[:2]])
    with pytest.raises(InputError, match="B1950; convert"):
        read(saved(CDS.replace("J2000", "1950") + CDS_ROWS))


def test_the_sign_of_a_split_declination_is_no_blank(saved):
    assert read(saved("RAh,RAm,DE-,DEd,DEm\n1,0,-,0,15\n1,0,,0,15\n"))["dec"] == [-0.25, 0.25]


def test_a_journal_table(saved):
    rows = read(
        saved(
            r"""\begin{deluxetable*}{lccc}
\tablecaption{Lenses}
\tablehead{
\colhead{Name} & \colhead{R.A.} & \colhead{Decl.} & \colhead{$z$} \\
\colhead{} & \colhead{(J2000)} & \colhead{(J2000)} & \colhead{}
}
\startdata
J1000$-$0015 & 10:00:30 & $-$00:15:00 & \nodata \\
J0002$+$0230 & 00:02:00 & +02:30:00 & 0.5 \\
\enddata
\end{deluxetable*}"""
        )
    )
    assert (rows["id"], rows["z"]) == (["J1000-0015", "J0002+0230"], [None, 0.5])
    np.testing.assert_allclose([rows["ra"], rows["dec"]], [RA[:2], DEC[:2]])


@pytest.mark.parametrize("name", ["cat.ecsv", "cat.fits", "cat.parquet"])
def test_a_jwst_source_catalogue(tmp_path, name):
    centroid = SkyCoord(RA[:1], DEC[:1], unit="deg")
    corner = centroid.directional_offset_by(0, 1 * u.arcsec)
    Table({"label": [1], "sky_bbox_ll": corner, "sky_centroid": centroid}).write(tmp_path / name)
    rows = read(tmp_path / name)
    assert (rows["label"], rows["catalog_label"], rows["dec"]) == ([None], [1], DEC[:1])


def test_ecsv_cells_of_several_lines_lists_and_gaias_nulls(tmp_path, saved):
    Table({"id": ["007"], "note": ["a\nb"], "flux": [[1.0, 2.0]]}).write(tmp_path / "a.ecsv")
    assert list(read(tmp_path / "a.ecsv").values())[5:] == [["a\nb"], [[1, 2]]]
    galaxies().write(tmp_path / "b.ecsv")
    assert_galaxies(read(saved((tmp_path / "b.ecsv").read_text().replace('""', "null"))))


def votable(*tables):
    return f'<?xml version="1.0"?><VOTABLE><RESOURCE>{"".join(tables)}</RESOURCE></VOTABLE>'


def vo_table(name, data):
    return f'<TABLE><FIELD name="{name}" datatype="char" arraysize="*"/><DATA>{data}</DATA></TABLE>'


def test_votables_of_several_tables_or_of_fits(saved):
    rows = "<TABLEDATA><TR><TD>a</TD></TR></TABLEDATA>"
    assert read(saved(votable(vo_table("note", rows), vo_table("id", rows))))["id"] == ["a"]
    with pytest.raises(InputError, match="several tables"):
        read(saved(votable(vo_table("name", rows), vo_table("id", rows))))
    with pytest.raises(InputError, match="holds no table"):
        read(saved(votable()))
    galaxies().write(buffer := io.BytesIO(), format="fits")
    stream = f'<STREAM encoding="base64">{base64.b64encode(buffer.getvalue()).decode()}</STREAM>'
    assert_galaxies(read(saved(votable(vo_table("id", f"<FITS>{stream}</FITS>")))))


def test_a_votable_fetches_nothing(saved):
    link = f'<BINARY><STREAM href="{saved("", "rows.bin").as_uri()}"/></BINARY>'
    with pytest.raises(InputError, match="has its rows elsewhere"):
        read(saved(votable(vo_table("id", link))))


def test_voparquet_units(tmp_path):
    fields = '<TABLE><FIELD name="ra" datatype="double" unit="rad"/></TABLE>'
    rows = pa.table({"ra": [np.pi], "dec": [1.0]})
    rows = rows.replace_schema_metadata({"IVOA.VOTable-Parquet.content": votable(fields)})
    pq.write_table(rows, tmp_path / "cat.parquet")
    assert read(tmp_path / "cat.parquet")["ra"] == [180]


@pytest.mark.parametrize("form", ["ecsv", "ipac", "mrt", "votable", "binary2", "aastex"])
def test_a_file_that_is_cut_short_is_named(tmp_path, saved, form):
    galaxies().write(tmp_path / "whole", **WITH_UNITS[form])
    with pytest.raises(InputError, match=r"cut\.txt"):
        read(saved((tmp_path / "whole").read_bytes()[:150], "cut.txt"))


@pytest.mark.parametrize("form", ["ecsv with commas", "votable", "fits"])
def test_grades_come_in_the_same_formats_with_any_columns(tmp_path, form):
    table = galaxies("rad")
    table.rename_columns(["ra", "dec", "kind"], ["x", "y", "grade"])
    table["grade"] = list("ABX")
    table.write(tmp_path / "grades.csv", **WITH_UNITS[form])
    reading = Reading(grader="ann", columns={"id": "grade,id", "ra": "x", "dec": "y"})
    sheet = read_sheet(find_files([str(tmp_path)], (".csv",))[0], reading.columns)
    (_, vote), *_ = parse_votes(sheet, reading)
    assert (vote.id, vote.ra, vote.grade) == (f"A_{IDS[0]}", pytest.approx(RA[0]), "A")


def test_a_glob_names_its_own_suffix():
    assert set(suffixes_for(["a/*.DAT.gz", "b.txt", "c/*"])) - set(suffixes_for([])) == {".dat.gz"}


@pytest.mark.parametrize("has_heap", [False, True])
def test_only_the_headers_of_a_fits_catalogue_are_fetched_to_plan(monkeypatch, has_heap):
    columns = [fits.Column(name, "D", array=np.zeros(200_000)) for name in ("ra", "dec")]
    lists = [fits.Column("seen", "PJ()", array=[[1]])] * has_heap
    fits.BinTableHDU.from_columns(columns + lists).writeto(buffer := io.BytesIO())
    fsspec.filesystem("memory").pipe("/headers/cat.fits", buffer.getvalue())
    fetched, get = [], StoreStream._get
    monkeypatch.setattr(StoreStream, "_get", lambda s, a, b: fetched.append(b - a) or get(s, a, b))
    catalog = Catalog.open(["memory://headers/cat.fits"])
    assert catalog.schema.types[5:] == [pa.list_(pa.int32())] * has_heap
    assert 0 < sum(fetched) < 200_000


def test_unknown_names_are_offered_and_then_read(saved):
    file = saved("# made by hand\n# obj alpha delta\n1 2.5 3\n4 5.5 6\n")
    with pytest.raises(InputError, match=r"--ra-col \(alpha\) and --dec-col \(delta\)"):
        read(file)
    assert read(file, given={"ra": "alpha", "dec": "delta"})["ra"] == [2.5, 5.5]


def test_a_short_first_row_does_not_hide_the_header_of_a_sheet(saved):
    [file] = find_files([str(saved("id,label,note\na,lens\nb,lens,arc\nc,no,\n"))], ())
    assert read_sheet(file, {}).cells("id") == list("abc")
