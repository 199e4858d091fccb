import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.random import default_rng

import lensspark as ls
from lensspark.spark.ingestion.counters import refuse_second_ids
from lensspark.spark.tables import open_table


@pytest.mark.slow
def test_objects_stored_under_their_objid_are_not_added_again(spark, tmp_path):
    fits.writeto(tmp_path / "7.fits", default_rng(0).normal(size=(9, 9)))
    Table({"brickid": [1], "objid": [7], "ra": [2.0], "dec": [3.0]}).write(tmp_path / "t.ecsv")
    ls.ingest(tmp_path / "7.fits", catalog=tmp_path / "t.ecsv", id_col="objid", out=tmp_path / "c")

    def rerun(*row):
        objects = spark.createDataFrame([row], "id string, OBJID long, ra double, dec double")
        refuse_second_ids(objects, open_table(tmp_path / "c"))

    with pytest.raises(ls.InputError, match=r"holds 1 of these objects .* --id-col OBJID"):
        rerun("1_7", 7, 2.0, 3.0)
    rerun("7", 7, 2.0, 3.0)
    rerun("2_7", 7, 2.5, 3.0)
