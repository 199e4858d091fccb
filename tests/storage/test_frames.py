from datetime import UTC, datetime

from pyspark.sql import functions as F

from lensspark.spark.tables import open_table
from lensspark.storage.schemas import cutout_columns


def test_times_arrive_in_utc_whatever_the_zone_of_the_session(spark):
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    table = open_table(session.range(1).select(F.timestamp_seconds(F.lit(0)).alias("seen")))
    rows = table.stream(table.schema).gather()
    assert rows["seen"].to_pylist() == [datetime(1970, 1, 1, tzinfo=UTC)]


def test_a_null_status_is_ok_for_cutouts_only(spark):
    frame = spark.range(1).select(F.lit(None).cast("string").alias("status"))
    for rows, expected in ((frame.withColumn("image", F.lit(1)), "ok"), (frame, None)):
        assert open_table(rows).stream(cutout_columns("status")).frame().first().status == expected
