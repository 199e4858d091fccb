from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lensspark.errors import UnreadableFile
from lensspark.files import File
from lensspark.models.scoring import INPUT
from lensspark.storage.reading import Span, divide, read_spans
from lensspark.storage.snapshot import read_snapshot
from tests.toys import append, rows_of, stamps


@pytest.mark.parametrize("shares", [1, 2, 7, 100])
@pytest.mark.parametrize(("files", "row_groups"), [(1, 1), (1, 7), (2, 2), (7, 1)])
def test_each_row_is_read_once(tmp_path, files, row_groups, shares):
    for number in range(files):
        rows = rows_of(stamps(14), 14 * number)
        pq.write_table(rows, tmp_path / f"{number}.parquet", row_group_size=14 // row_groups)
    tasks = divide(read_snapshot(str(tmp_path)).files, shares)
    ids = [
        i for task in tasks for batch in read_spans(task, INPUT) for i in batch["id"].to_pylist()
    ]
    assert ids == [f"obj{number}" for number in range(14 * files)]


def test_planning_100_000_files_opens_none_and_balances_the_tasks():
    files = [File(f"/absent/{n}.parquet", 10**6 * (1 + n % 500), "") for n in range(100_000)]
    tasks = divide(files, 4000)
    costs = [sum(span.file.size * (span.stop - span.start) for span in task) for task in tasks]
    assert sum(costs) == pytest.approx(sum(file.size for file in files))
    assert max(costs) < 1.05 * min(costs)


def test_one_flipped_pixel_bit_is_noticed(tmp_path):
    pixels = stamps(10)
    (file,) = read_snapshot(str(append(tmp_path, rows_of(pixels)))).files
    content = bytearray(Path(file.path).read_bytes())
    content[content.index(pixels[5].tobytes())] ^= 1
    Path(file.path).write_bytes(content)
    with pytest.raises(UnreadableFile, match="digests"):
        list(read_spans([Span(file)], INPUT))


def test_one_row_group_is_shared_between_tasks(tmp_path):
    pq.write_table(rows_of(stamps(40)), tmp_path / "all.parquet")
    tasks = divide(read_snapshot(str(tmp_path)).files, 4)
    assert [sum(map(len, read_spans(task, INPUT))) for task in tasks] == [10] * 4


@pytest.mark.parametrize(("dropped", "expected"), [([], "ok"), (["image"], None)])
def test_a_null_status_is_ok_for_cutouts_only(tmp_path, dropped, expected):
    rows = rows_of(stamps(1)).drop_columns(["status", *dropped])
    pq.write_table(rows.append_column("status", pa.nulls(1, pa.string())), tmp_path / "a.parquet")
    (batch,) = read_spans([Span(*read_snapshot(str(tmp_path)).files)], INPUT)
    assert batch["status"].to_pylist() == [expected]
