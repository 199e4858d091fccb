"""HOG and scoring for users' own pipelines: pandas UDFs and an MLlib stage."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.ml import Transformer
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasInputCol, HasOutputCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame
from pyspark.sql.pandas.functions import pandas_udf

from lensspark.errors import Status, Unusable
from lensspark.imaging.arrays import read_column
from lensspark.imaging.arrow import IMAGE
from lensspark.imaging.hog import Hog
from lensspark.imaging.stretch import Stretch
from lensspark.models.base import check_rotations, sigmoid
from lensspark.models.inputs import default_stretch, without_holes
from lensspark.models.measuring import measure
from lensspark.models.store import ModelLike, load_model
from lensspark.spark.scoring.gpus import for_tasks

Udf = Callable[[Column | str], Column]


def hog_udf(stretch: str | dict[str, Any] | None = None, **settings: Any) -> Udf:
    """A pandas UDF from an image column to `array<float>`: scikit-image's HOG of each whole stamp.

    The column holds our `image` structs, or nested arrays of numbers. A null image gives null.
    Missing pixels are filled first.

    Args:
        stretch: A kind ("none" for raw pixels) or a dict of stretch settings. By default, what a
            model would use: arcsinh in units of the noise, and none for 8-bit pictures.
        settings: `orientations`, `cell`, `block`, `norm` and `bands`, as in conf/models/hog.yml.
    """
    hog = Hog.parse(settings, "hog_udf")
    values = {"kind": stretch} if isinstance(stretch, str) else stretch
    chosen = None if values is None else Stretch.parse(values, "stretch")

    def describe(images: pd.Series) -> pd.Series:
        features: list[Any] = [None] * len(images)
        for rows, cutouts in read_column(_to_arrow(images)):
            if isinstance(cutouts, Unusable):
                raise cutouts
            stretched = (chosen or default_stretch(cutouts.layout)).apply(without_holes(cutouts))
            for row, vector in zip(rows, hog.describe(stretched)[:, 0], strict=True):
                features[row] = vector
        return pd.Series(features, dtype=object)

    udf: Udf = pandas_udf(describe, "array<float>")  # type: ignore[call-overload]
    return udf


def score_udf(model: ModelLike, rotations: int = 4, logit: bool = False) -> Udf:
    """A pandas UDF from an image column to scores from 0 to 1, or to logits, which rank better.

    An image that is null, blank or of low coverage gives null. One that does not fit the model
    fails the job, since a UDF has no status column in which to say so.
    """
    check_rotations(rotations)
    parcel = for_tasks(load_model(model))

    def score(images: pd.Series) -> pd.Series:
        measured = measure(parcel.open(), _to_arrow(images), rotations)
        for fault in measured.faults.values():
            if fault.status not in (Status.BLANK, Status.LOW_COVERAGE, Status.NO_IMAGE):
                raise fault
        return pd.Series(measured.logit if logit else sigmoid(measured.logit))

    udf: Udf = pandas_udf(score, "double")  # type: ignore[call-overload]
    return udf


class HogTransformer(
    Transformer,
    HasInputCol,
    HasOutputCol,
    DefaultParamsReadable["HogTransformer"],
    DefaultParamsWritable,
):
    """An MLlib pipeline stage that adds `hog_udf(**settings)` as a vector column.

    Rows with no image have no features, and MLlib refuses those: keep `status = 'ok'` first.
    """

    settings: Param[dict[str, Any]] = Param(Params._dummy(), "settings", "arguments of hog_udf")

    def __init__(
        self, inputCol: str = "image", outputCol: str = "features", **settings: Any
    ) -> None:
        super().__init__()
        hog_udf(**settings)
        self._set(inputCol=inputCol, outputCol=outputCol, settings=settings)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        features = hog_udf(**self.getOrDefault(self.settings))(self.getInputCol())
        return dataset.withColumn(self.getOutputCol(), array_to_vector(features))


def _to_arrow(images: pd.Series | pd.DataFrame) -> pa.Array:
    if isinstance(images, pd.Series):
        lists = [None if each is None else list(each) for each in images]
        return pa.array(lists) if any(lists) else pa.nulls(len(lists), IMAGE)
    # A struct arrives as a frame of its fields, and a null struct as a row of nulls.
    fields = [pa.array(images[field.name], field.type, from_pandas=True) for field in IMAGE]
    return pa.StructArray.from_arrays(fields, fields=list(IMAGE), mask=fields[-1].is_null())
