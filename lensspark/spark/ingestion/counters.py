"""Tables whose ids are a count that restarts in each brick or image."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.errors import InputError
from lensspark.spark.tables import Table
from lensspark.storage.schemas import CUTOUTS

COUNTERS = ("objid", "number")
_PLACE = ["id", "ra", "dec"]


def refuse_second_ids(objects: DataFrame, stored: Table) -> None:
    """Refuse to add under a true key the objects that `stored` holds under their count."""
    for name in (name for name in objects.columns if name.lower() in COUNTERS):
        count = F.col(name).cast("string")
        as_counted = objects.where(F.col("id") != count).select(count.alias("id"), "ra", "dec")
        held = stored.stream(pa.schema(map(CUTOUTS.field, _PLACE))).frame()
        if twice := as_counted.join(held, _PLACE, "semi").count():
            raise InputError(
                f"{stored} holds {twice:,} of these objects under their {name}, which restarts in "
                f"each brick or image, so they now get other ids; give --id-col {name} to keep "
                "those, or choose another --out"
            )
