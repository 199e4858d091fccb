import pytest

from lensspark.errors import InputError
from lensspark.spark.catalogs import open_catalog
from lensspark.spark.ingestion.stack_order import image_rows


def rows_of(folder, header, *columns, id_col=None):
    lines = [",".join(map(str, [*row, 1])) for row in zip(*columns, strict=True)]
    (folder / "c.csv").write_text("\n".join([f"{header},label", *lines]))
    catalog, roles = open_catalog(folder / "c.csv", {"id": id_col} if id_col else {})
    return image_rows(catalog.gather(), roles, id_col, "a.npy").tolist()


@pytest.mark.parametrize("name", ["", "index", "idx", "Unnamed: 0"])
@pytest.mark.parametrize("numbers", [[2, 0, 1], [3, 1, 2], [2.0, 0.0, 1.0]])
def test_an_index_gives_each_row_its_image(tmp_path, name, numbers):
    assert rows_of(tmp_path, name, numbers) == [2, 0, 1]


@pytest.mark.parametrize("name", ["id", "rank"])
def test_other_row_numbers_must_be_chosen_or_removed(tmp_path, name):
    with pytest.raises(InputError, match=rf"--id-col \({name}\).*remove '{name}'"):
        rows_of(tmp_path, f"{name},mag", [2, 0, 1], [21, 20, 22])
    assert rows_of(tmp_path, f"{name},mag", [2, 0, 1], [21, 20, 22], id_col=name) == [2, 0, 1]
    assert rows_of(tmp_path, "mag", [21, 20, 22]) == [0, 1, 2]


def test_of_two_indexes_that_disagree_either_can_be_chosen(tmp_path):
    columns = (",idx", [2, 0, 1], [0, 1, 2])
    with pytest.raises(InputError, match=r"--id-col \(.+ or idx\)") as refusal:
        rows_of(tmp_path, *columns)
    unnamed = str(refusal.value).partition("--id-col (")[2].split()[0]
    assert rows_of(tmp_path, *columns, id_col=unnamed) == [2, 0, 1]
    assert rows_of(tmp_path, *columns, id_col="idx") == [0, 1, 2]
