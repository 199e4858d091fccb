import gzip
import pickle

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table

from lensspark.catalog import formats
from lensspark.catalog.catalog import Catalog
from lensspark.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

PLAIN = "id,ra,dec,label,mag\n007,10.5,-2.25,1,21.5\n2737068769676084123,0.125,3,0,\n"
EXPECTED = {
    "id": ["007", "2737068769676084123"],
    "ra": [10.5, 0.125],
    "dec": [-2.25, 3.0],
    "label": [1, 0],
    "group": [None, None],
    "mag": [21.5, None],
}


def read(*sources, **options):
    catalog = pickle.loads(pickle.dumps(Catalog.open(list(map(str, sources)), **options)))
    batches = [batch for part in catalog.parts for batch in catalog.read(part)]
    return pa.Table.from_batches(batches, catalog.schema).to_pydict()


SAVED_AS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "utf-16": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian utf-16": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 2),
    "capitals": PLAIN.replace("id,ra,dec,label", "ID,RA,Dec,Label"),
    "quoted title": '"Candidates,\nby hand"\n' + PLAIN,
    "row of dashes": PLAIN.replace("\n", "\n-,-,-,-,-\n", 1),
    "blank rows": PLAIN.replace("\n", "\n\n,,,,\n  \n"),
    "title": "Candidates, by RA\n\n" + PLAIN,
    "padded title": "Candidates,,,,\n,,,,\n" + PLAIN,
    "comments": "# made today, by hand\n# " + PLAIN + "# the end\n",
    "row of units": PLAIN.replace("\n", "\n,[deg],[deg],,mag\n", 1),
    "title of known words": "ra dec id label name of lenses\n" + PLAIN,
    "title of two lines": "Lens candidates\nMarch 2026\n" + PLAIN,
    "spaces": PLAIN.replace(",", " , "),
    "missing marks": PLAIN.replace("0,\n", "0,NaN\n"),
    "sexagesimal": PLAIN.replace("10.5,-2.25", "00:42:00,-02:15:00"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it(saved, form):
    assert read(saved(SAVED_AS[form])) == {**EXPECTED, "ra": pytest.approx(EXPECTED["ra"])}


@pytest.mark.parametrize(
    "text",
    [
        'id,flux\na,"1,234.5"\nb,-0.125\n',
        'id,flux\na,"21,500"\n',
        "id\tflux\na\t21,500\n",
        "id;flux\na;1.234,5\nb;-0,125\n",
        "id;flux\na;1\u00a0234,5\nb;\u22120,125\n",
        "id;flux\na;1'234.5\n",
        "id;flux;z\na;1.200;0,5\n",
        "id;flux;z\na;1,200;0.5\n",
    ],
)
def test_what_may_be_thousands_is_refused_unless_left_out(saved, text):
    with pytest.raises(InputError, match=r"cat\.csv, column 'flux': .* thousands separator"):
        read(saved(text))
    assert read(saved(text), only=["z"])["id"][0] == "a"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("id,mag\na,21.500\n", 21.5),
        ("id;mag\na;21,500\n", 21.5),
        ("id;ra;mag\na;10.25;21.500\n", 21.5),
        ("id;ra;mag\na;10,25;21,500\n", 21.5),
        ("id\tmag\tflags\na\t21.345\t1,2\n", 21.345),
        ("id\tra\tmag\na\t10,25\t21,345\n", 21.345),
        ("id;z;mag\na;0,5;21.25\n", 21.25),
        ('id,refs,mag\na,"3,4",21.500\n', 21.5),
        ("id;mag\na;20.5\nb;1,5\n", "20.5"),
        ('id,ra,mag\na,10.25,"3,4"\n', "3,4"),
    ],
)
def test_a_lone_separator_follows_the_file_or_stays_text(saved, text, value):
    assert read(saved(text))["mag"][0] == value


def test_text_beyond_the_limits_is_refused(saved):
    with pytest.raises(InputError, match=r"over 2,000 columns"):
        read(saved("id" + ",x" * 2000 + "\n"))
    assert len(read(saved("id" + ",x" * 1999 + "\n" + ("a" + ",1" * 1999 + "\n") * 3))) == 2004
    with pytest.raises(InputError, match="line 1 is longer than the limit"):
        read(saved("x" * 3_000_000))
    with pytest.raises(InputError, match=r"cat\.csv: line 3 is longer than the limit"):
        read(saved("id,note\n1,a\n2," + "x" * 20_000_000))


def test_a_header_alone_is_an_empty_catalogue(saved):
    assert read(saved("id,ra,dec,mag\n"))["id"] == []


def test_zipped_remote_and_oddly_named_files(saved):
    assert read(saved(gzip.compress(PLAIN.encode()), "cat.CSV.gz")) == EXPECTED
    saved("id\nother\n", "cat1.csv")
    assert read(saved(PLAIN, "cat[1].csv")) == EXPECTED
    fsspec.filesystem("memory").pipe("/catalogs/cat.csv", PLAIN.encode())
    assert read("memory://catalogs/") == EXPECTED


def test_commas_in_cells_do_not_hide_the_delimiter(saved):
    rows = read(saved("id;refs\n" + "a;b, c, d, e\n" * 5))
    assert (rows["id"], rows["refs"]) == (["a"] * 5, ["b, c, d, e"] * 5)


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_quoted_cells_hold_anything(saved, delimiter):
    note = 'a,b,c;d;e|f|g\th\ti\n"j"'
    row = f'"1"{delimiter}"{note.replace(chr(34), chr(34) * 2)}"\n'
    assert read(saved(f'"id"{delimiter}"note"\n' + row * 3))["note"] == [note] * 3


def test_a_row_of_data_is_not_taken_for_the_header(saved):
    assert read(saved("name,kind,z\na,b,1\nlens,label,2\n"))["id"] == ["a", "lens"]


def test_a_row_that_starts_with_a_hash_is_a_row(saved):
    assert read(saved("id,ra\n#1,2\n3,4\n"))["id"] == ["#1", "3"]


def test_types_of_text_columns_lose_nothing(saved):
    rows = read(saved("id,gaia,code,huge,flag\na,2737068769676084123,01,1" + "0" * 19 + ",true\n"))
    assert list(rows.values())[5:] == [[2737068769676084123], ["01"], ["1" + "0" * 19], [True]]


def test_rows_beyond_the_sample_are_kept_or_named(saved):
    head = "id,count,note\n" + "a,1,\n" * 70_000
    assert read(saved(head + "b,2,late\n"))["note"][-1] == "late"
    with pytest.raises(InputError, match=r"column 'count'.*'2\.5'"):
        read(saved(head + "b,2.5,\n"))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("id,ra,dec\n1,2,3\n4,5,6,7\n", "cat.csv", "4,5,6,7"),
        ("id,ra,dec\n1,2,3\n4,5\n6,7,8\n", "cat.csv", "line 3: '4,5' has 2 cells"),
        ('id,note\n1,"open\n2,b\n3,c\n', "cat.csv", "quote"),
        ('id,note\n1,a\n"2,b\n3,c\n', "cat.csv", "quote"),
        ('id\n1\n"2\n3\n', "cat.csv", "quote"),
        ("1,2,3\n4,5,6\n", "cat.csv", "needs a header"),
        ("", "cat.csv", "is empty"),
        ("\n\n", "cat.csv", "header"),
        ("id\nMüller\n".encode("latin-1"), "cat.csv", "UTF-8"),
        (gzip.compress(PLAIN.encode())[:-20], "cat.csv.gz", "cannot be read"),
        ("SIMPLE  = but no more", "cat.fits", "cannot be read"),
        (PLAIN, "cat.parquet", "cannot be read"),
        (b"PK\3\4\x14\0", "cat.xlsx", "is a spreadsheet.*save it as CSV"),
    ],
)
def test_bad_files_are_named(saved, content, name, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(saved(content, name))


def test_several_files_share_one_schema(saved, tmp_path):
    saved("ID,mag,z,note\na,20,,x\n", "1.csv")
    saved("name,MAG,z,is_lens\nb,20.5,0.5,yes\n", "2.csv")
    saved("not a catalogue", "README.txt")
    rows = read(tmp_path)
    assert (rows["id"], rows["label"], rows["mag"]) == (["a", "b"], [None, 1], [20, 20.5])
    assert (rows["z"], rows["note"]) == ([None, 0.5], ["x", None])
    assert list(read(tmp_path, only=["Z"]))[5:] == ["z"]
    assert list(read(tmp_path, only=())) == ["id", "ra", "dec", "label", "group"]


@pytest.mark.parametrize("name", ["cat.fits", "cat.fits.gz"])
def test_fits_columns(tmp_path, name):
    table = Table(
        {
            "OBJECT_ID": MaskedColumn([-506795428267682807, 0], mask=[False, True]),
            "coord_ra": MaskedColumn([np.pi, np.nan], unit="rad"),
            "big": np.uint64([2**64 - 1, 0]),
            "flux": np.float32([[1, 2], [3, np.nan]]),
            "flag": [True, False],
            "note": ["arc ", ""],
        }
    )
    table.write(tmp_path / name)
    rows = read(tmp_path / name)
    assert (rows["id"], rows["ra"]) == (["-506795428267682807", None], [180, None])
    assert list(rows.values())[5:] == [
        *[[2**64 - 1, 0], [[1, 2], [3, None]]],
        *[[True, False], ["arc", None]],
    ]


def test_fits_layouts(tmp_path):
    def table(kind, *columns):
        return kind.from_columns([fits.Column(n, form, array=cells) for n, form, cells in columns])

    notes = table(fits.BinTableHDU, ("card", "8A", ["x"]))
    first = table(fits.BinTableHDU, ("id", "J", [1, 2]), ("seen", "PJ()", [[1], [2, 3]]))
    second = table(fits.BinTableHDU, ("id", "J", [3]), ("seen", "PJ()", [[4, 5, 6]]))
    fits.HDUList([fits.PrimaryHDU(), notes, first, notes.copy(), second]).writeto(
        tmp_path / "a.fits"
    )
    assert read(tmp_path / "a.fits")["seen"] == [[1], [2, 3], [4, 5, 6]]
    table(fits.TableHDU, ("id", "I5", [1, 2]), ("ra", "F8.3", [1.5, 2])).writeto(
        tmp_path / "b.fits"
    )
    assert read(tmp_path / "b.fits")["ra"] == [1.5, 2]
    table(fits.BinTableHDU, ("id", "4A", [])).writeto(tmp_path / "c.fits")
    assert read(tmp_path / "c.fits")["id"] == []


def test_a_truncated_fits_table_or_an_image_is_named(tmp_path, saved):
    Table({"id": np.arange(1000)}).write(tmp_path / "whole.fits")
    with pytest.raises(InputError, match=r"cut\.fits is cut short"):
        read(saved((tmp_path / "whole.fits").read_bytes()[:8000], "cut.fits"))
    fits.writeto(tmp_path / "image.fits", np.ones((3, 3)))
    with pytest.raises(InputError, match=r"image\.fits holds no table"):
        read(tmp_path / "image.fits")


@pytest.mark.parametrize("name", ["cat.fits", "cat.parquet"])
def test_parts_hold_each_row_once(tmp_path, monkeypatch, name):
    monkeypatch.setattr(formats.fits, "PART_ROWS", 30)
    monkeypatch.setattr(formats.fits, "_BATCH_BYTES", 64)
    monkeypatch.setattr(formats.parquet, "PART_ROWS", 30)
    Table({"id": np.arange(100)}).write(tmp_path / "cat.fits")
    pq.write_table(pa.table({"id": np.arange(100)}), tmp_path / "cat.parquet", row_group_size=10)
    assert len(Catalog.open([str(tmp_path / name)]).parts) == 4
    assert read(tmp_path / name)["id"] == [str(number) for number in range(100)]


def test_the_euclid_catalogue(real_data):
    rows = read(real_data / "euclid" / "EUC_MER_FINAL-CAT*")
    assert (len(rows), len(rows["id"]), rows["id"][0]) == (471, 465, "-583656337512585913")
    assert None in rows["GAIA_ID"]
    assert 2**63 - 1 not in rows["GAIA_ID"]


def test_published_tables(real_data):
    known = read(real_data / "tables" / "known_lenses.csv")
    assert (len(known["id"]), known["ra"][0], known["zlens"][0]) == (32_838, 2.83435, None)
    graded = read(real_data / "tables" / "stein2022_candidates.tsv")
    assert (len(graded["id"]), graded["id"][0]) == (1_192, "J079.979720-31.818330")
    scores = read(real_data / "tables" / "bologna_scores.csv", given={"score": None}, only=())
    assert (scores["score"][0], scores["label"][:2]) == (0.9999890327453613, [0, 1])


def test_a_title_above_one_column(saved):
    assert read(saved("Our lens candidates\nobject id\nSDSS J1\n"))["id"] == ["SDSS J1"]
