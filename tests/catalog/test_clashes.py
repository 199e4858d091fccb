"""Columns that differ only in letter case, or in their unit from file to file."""

import pyarrow as pa
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.table import Table

from lensspark.errors import InputError
from lensspark.spark.catalogs import open_catalog
from lensspark.spark.ingestion.keeping import narrow_catalog
from lensspark.spark.ingestion.options import IngestOptions
from tests.catalog.test_catalog import read

TWINS = "id,ID,R,r\na,7,1.5,20\n"


def narrowed(path, **options):
    rows, _ = narrow_catalog(*open_catalog(path, {}), IngestOptions(**options))
    return next(iter(rows.produce(iter([{"id": pa.array([0])}])))).to_pydict()


@pytest.mark.parametrize("options", [{"where": "r < 21"}, {"cuts": "`r` < 21"}, {"keep_cols": "r"}])
def test_a_name_that_spark_would_take_for_another_column_is_refused(saved, options):
    with pytest.raises(InputError, match="write r_2 for it, and R for the other"):
        narrowed(saved(TWINS), **options)


def test_the_names_in_the_remedy_reach_each_column(saved):
    rows = narrowed(saved(TWINS), where="R < 2 AND id != 'r'", keep_cols="r_2,ID")
    assert (rows["R"], rows["r_2"], rows["catalog_ID"]) == ([1.5], [20], [7])
    with pytest.raises(InputError, match="write catalog_ID for it"):
        narrowed(saved(TWINS), where="ID = 7")


def test_twins_in_another_order_are_not_merged(saved):
    with pytest.raises(InputError, match="would be one column"):
        read(saved("id,R,r\na,1,2\n", "1.csv"), saved("id,r,R\nb,2,1\n", "2.csv"))
    assert read(saved("id,R\na,1\n", "1.csv"), saved("id,r\nb,2\n", "2.csv"))["R"] == [1, 2]


def test_a_column_in_two_units_is_refused_if_it_is_read(tmp_path):
    for name, flux, size in [("1", u.uJy, "deg"), ("2", u.nJy, "degree")]:
        table = Table({"id": [name], "flux": [1.0] * flux, "size": [2.0]})
        table.write(tmp_path / f"{name}.fits")
        fits.setval(tmp_path / f"{name}.fits", "TUNIT3", value=size, ext=1)
    with pytest.raises(InputError, match=r"uJy in .*1.fits, but in nJy in .*2.fits.*--keep-cols"):
        narrowed(tmp_path)
    assert narrowed(tmp_path, keep_cols="size")["size"] == [2]
