"""Joins on all the columns of a table of keys, with null equal to null."""

from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F


def matching(rows: DataFrame, keys: DataFrame, how: str) -> DataFrame:
    """The rows that are among `keys` ("left_semi"), or that are not ("left_anti")."""
    return rows.join(_renamed(keys), _same(keys), how)


def flag_matches(rows: DataFrame, keys: DataFrame, flag: str) -> DataFrame:
    """`rows`, with a column `flag` that is true for those among `keys` and null for the others."""
    renamed = _renamed(keys)
    flagged = renamed.distinct().withColumn(flag, F.lit(True))
    return rows.join(flagged, _same(keys), "left").drop(*renamed.columns)


def _renamed(keys: DataFrame) -> DataFrame:
    return keys.toDF(*(f"_key_{name}" for name in keys.columns))


def _same(keys: DataFrame) -> Column:
    tests = [F.col(name).eqNullSafe(F.col(f"_key_{name}")) for name in keys.columns]
    return reduce(lambda left, right: left & right, tests)
