import pyarrow as pa
import pytest
from astropy.table import Table

from lensspark.catalog.catalog import Catalog
from lensspark.catalog.writing import write_rows
from lensspark.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

SUFFIXES = [".csv", ".fits", ".parquet"]
ROWS = pa.record_batch(
    {
        "id": ["-506795428267682807", "007", None, "=1+1", "'=a", '-a, "b"'],
        "ra": [0.1, 359.99999999, None, 1e-7, 4.0, 5.0],
        "label": pa.array([1, 0, None, 1, 0, 1], pa.int32()),
        "gaia": [2**63 - 1, None, 999_999, 0, -1, 5],
    }
)


def write(path, batch=ROWS):
    assert write_rows([batch[:2], batch[:0], batch[2:]], batch.schema, path) == len(batch)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("rows", [ROWS, ROWS[:0]], ids=["some", "none"])
def test_we_read_back_what_we_wrote(tmp_path, suffix, rows):
    catalog = Catalog.open([str(write(tmp_path / "new" / f"out{suffix}", rows))])
    batches = [batch for part in catalog.parts for batch in catalog.read(part)]
    back = pa.Table.from_batches(batches, catalog.schema).select(rows.schema.names)
    assert back.to_pydict() == rows.to_pydict()


def test_csv_is_safe_in_a_spreadsheet(tmp_path):
    batch = pa.record_batch(
        {
            "id": ["-506795428267682807", "@x", "-2+3"],
            "note": ["Müller", None, "a,b"],
            "flux": [[1.5, None], None, []],
        }
    )
    assert write(tmp_path / "out.csv", batch).read_text("utf-8").splitlines() == [
        "id,note,flux",
        '-506795428267682807,Müller,"[1.5, null]"',
        "'@x,,",
        '\'-2+3,"a,b",[]',
    ]


def test_astropy_reads_our_fits(tmp_path):
    batch = pa.record_batch(
        {
            "note": ["Müller", None, "x"],
            "flux": [[1.5, 2], [3, 4], [5, 6]],
            "seen": [[1], None, [2, 3]],
            "padded": [True, None, False],
            "trained_on": [True, False, False],
        }
    )
    table = Table.read(write(tmp_path / "out.fits", batch))
    assert table["note"][0] == r"M\xfcller"
    assert table["flux"].tolist() == [[1.5, 2], [3, 4], [5, 6]]
    assert table["seen"][2] == "[2, 3]"
    assert table["padded"].tolist() == [1, None, 0]
    assert table["trained_on"].tolist() == [True, False, False]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_the_old_file(tmp_path, suffix):
    def failing():
        yield ROWS
        raise RuntimeError("a task failed")

    path = write(tmp_path / f"out{suffix}")
    before = path.read_bytes()
    with pytest.raises(RuntimeError):
        write_rows(failing(), ROWS.schema, path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"out\.xlsx: the name must end in one of \.csv"):
        write(tmp_path / "out.xlsx")
