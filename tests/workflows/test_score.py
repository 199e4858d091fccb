import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import functions as F
from skimage.feature import hog

import lensspark as ls
from lensspark.imaging.stretch import Stretch
from lensspark.spark.tables import FileTable, open_table
from lensspark.storage.schemas import assemble
from tests.toys import append, read, rows_of, stamps, toy_model

PIXELS = stamps(50)
PIXELS[7] = 0


@pytest.fixture(scope="module")
def cutouts(tmp_path_factory):
    rows = rows_of(PIXELS, bands=("r",), pixel_scale=0.2, zero_point=(25.0,))
    return append(tmp_path_factory.mktemp("cutouts"), rows, files=3)


def by_number(frame, column):
    return frame.set_index("id")[column][[f"obj{n}" for n in range(len(frame))]].to_numpy()


@pytest.mark.parametrize(("rotations", "partitions"), [(1, 2), (4, 1), (4, 7)])
def test_the_direct_read_the_udfs_and_predict_agree(
    spark, cutouts, model, tmp_path, rotations, partitions
):
    frame = spark.read.format("delta").load(str(cutouts)).repartition(partitions)
    expected = model.predict(PIXELS, rotations)

    direct = ls.score(cutouts, model=model, rotations=rotations, out=tmp_path / "a").toPandas()
    through = ls.score(frame, model=model, rotations=rotations, out=tmp_path / "b").toPandas()
    own = frame.select("id", ls.score_udf(model, rotations)("image").alias("score"))

    for scores in (direct, through, own.toPandas()):
        assert len(scores) == 50
        np.testing.assert_allclose(by_number(scores, "score"), expected, rtol=1e-6)
    assert own.where(F.isnull("score")).count() == 1
    np.testing.assert_array_equal(by_number(direct, "digest"), by_number(through, "digest"))


def test_a_returned_dataframe_keeps_the_direct_read_until_it_is_changed(cutouts):
    frame = open_table(cutouts).published()
    assert isinstance(open_table(frame), FileTable)
    assert not isinstance(open_table(frame.limit(3)), FileTable)


def test_the_hog_stage_gives_scikit_images_vector_and_survives_saving(spark, cutouts, tmp_path):
    frame = open_table(cutouts).frame().where("status = 'ok'")
    stage = ls.HogTransformer(outputCol="hog", orientations=6, cell=4)
    Pipeline(stages=[stage]).fit(frame).save(str(tmp_path / "pipeline"))
    row = (
        PipelineModel.load(str(tmp_path / "pipeline")).transform(frame).where("id = 'obj3'").first()
    )
    expected = hog(Stretch().apply(PIXELS[3:4])[0, 0], 6, (4, 4), (2, 2))
    np.testing.assert_allclose(row.hog.toArray(), expected, atol=1e-5)


def test_the_hog_udf_takes_plain_arrays(spark):
    frame = spark.createDataFrame([(PIXELS[0, 0].tolist(),), (None,)], "x array<array<float>>")
    found, absent = (row[0] for row in frame.select(ls.hog_udf(stretch="none")("x")).collect())
    np.testing.assert_allclose(found, hog(PIXELS[0, 0], 9, (8, 8), (2, 2)), atol=1e-5)
    assert absent is None


@pytest.mark.parametrize(
    ("expected", "message"),
    [({"size": 32}, "32 × 32"), ({"bands": ("VIS",)}, "VIS"), ({"pixel_scale": 0.1}, "0.1 arcsec")],
)
def test_a_model_that_does_not_fit_is_refused_before_any_task(
    spark, cutouts, tmp_path, expected, message
):
    jobs = spark.sparkContext.statusTracker().getJobIdsForGroup
    before = max(jobs(), default=-1)
    with pytest.raises(ls.InputError, match=message):
        ls.score(cutouts, model=toy_model(**expected), out=tmp_path / "scores")
    assert max(jobs(), default=-1) == before
    assert not (tmp_path / "scores").exists()


def test_scores_never_go_into_another_kind_of_table(cutouts, model):
    with pytest.raises(ls.InputError, match="not a score table"):
        ls.score(cutouts, model=model, out=cutouts)
    assert len(read(cutouts)) == 50


def test_a_table_of_a_later_format_is_refused(model, tmp_path):
    (batch,) = rows_of(stamps(2)).to_batches()
    table = append(tmp_path / "t", pa.table(assemble(batch.schema, batch, {"format_version": 2})))
    with pytest.raises(ls.InputError, match="upgrade lensspark"):
        ls.score(table, model=model, out=tmp_path / "scores")
