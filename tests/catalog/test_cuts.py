"""A sieve, beside Spark's own verdict on each row."""

import random

import numpy as np
import pyarrow as pa
import pytest

from lensspark.catalog.cuts.parsing import make_sieve

NUMBERS = ["0", "1", "2", "0.1", "0.2", "2.6", "15", "100", "1e-3", "16777217", "1e38", "127"]
NUMBERS += ["0.20000000298023224", "9007199254740993", "1.00000000000000000001", "2147483647"]
DR1 = (
    "tiny = 1 AND (single > 15 AND NOT isnan(single)) AND `Double` > -2.6"
    " AND (23.9 - 2.5 * log10(other) < 23.1 OR single > pow(10, (23.9 - 22.5) / 2.5))"
)


@pytest.fixture(scope="module")
def rows():
    """Values on, and a rounding away from, the constants that conditions compare them with."""
    rng, count = np.random.default_rng(0), 600

    def column(values):
        return pa.array(rng.choice(values, count), mask=rng.random(count) < 0.08)

    def floats(kind):
        values = np.array([*map(float, NUMBERS), 1e-44], kind)
        near = [values, -values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)]
        return column(np.concatenate([*near, np.array([np.nan, np.inf, -np.inf] * 3, kind)]))

    whole = [0, 1, 2, -1, 15, 100, 127, -128]
    columns = {"single": floats("f4"), "other": floats("f4"), "double": floats("f8")}
    columns["tiny"] = column(np.int8(whole))
    columns["medium"] = column(np.int32([*whole, 2**24, 2**24 + 1, 2**31 - 1, -(2**31)]))
    columns["big"] = column(np.int64([*whole, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)]))
    columns |= {"flag": column([True, False]), "kind": column(["PSF", "psf", "DEV ", "1", "a'b"])}
    return pa.record_batch(columns)


def draw_number(rng, depth):
    if depth == 0 or rng.random() < 0.4:
        names = ["single", "OTHER", "`double`", "tiny", "medium", "big"]
        return rng.choice(rng.choice([names, names, NUMBERS]))
    forms = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "({} - {})", "({} * {})", "- {}"]
    forms += ["abs({})", "log10({})", "log({})", "log2({})", "sqrt({})", "pow(10, {})", "ln({})"]
    forms += ["(big & 6)", "pow({}, 2)", "float({})", "coalesce({}, {})", "log({}, {})", "1.5F"]
    return rng.choice(forms).format(draw_number(rng, depth - 1), draw_number(rng, depth - 1))


def draw_condition(rng, depth):
    if depth and rng.random() < 0.5:
        forms = ["{} AND {}", "{} or {}", "({} OR {})", "NOT {}", "NOT ({} AND {})", "! {}"]
        forms += ["({}) IS NULL", "({}) IS NOT TRUE", "({}) = ({})"]
        return rng.choice(forms).format(*(draw_condition(rng, depth - 1) for _ in range(2)))
    forms = [f"{{}} {sign} {{}}" for sign in ("<", "<=", ">", ">=", "=", "==", "!=", "<>") * 3]
    forms += ["{} BETWEEN {} AND {}", "{} NOT BETWEEN {} AND {}", "{} IN ({}, {})", "{} <=> {}"]
    forms += ["{} NOT IN ({}, {})", "{} NOT IN ({}, NULL)", "{} IS NULL", "{} IS NOT NULL"]
    forms += ["isnan({})", "flag", "flag = false", "flag != true", "true", "tiny & 2 = 0"]
    forms += ["kind = 'PSF'", "kind NOT IN ('psf', 'DEV')", "kind = 'a''b'", 'kind != "PSF"']
    return rng.choice(forms).format(*(draw_number(rng, rng.choice([0, 0, 1, 3])) for _ in range(3)))


def verdicts(spark, rows, conditions, ansi):
    session = spark.newSession()
    session.conf.set("spark.sql.ansi.enabled", ansi)
    frame = session.createDataFrame(pa.table(rows))
    found = frame.selectExpr(*(f"({each}) <=> true AS c{n}" for n, each in enumerate(conditions)))
    return map(np.asarray, found.toArrow().columns)


def test_no_row_that_spark_keeps_is_dropped(spark, rows):
    rng = random.Random(0)
    conditions = [draw_condition(rng, 2) for _ in range(300)] + ["-abs(sqrt(single)) > 0"]
    # In ANSI mode, which widens numbers differently, most arithmetic overflows on some row.
    safe = [each for each in conditions if not any(sign in each for sign in [*"+*/", "- ", "abs"])]
    rejected = dropped = 0
    for ansi, chosen in {"false": conditions, "true": safe}.items():
        for condition, kept in zip(chosen, verdicts(spark, rows, chosen, ansi), strict=True):
            if sieve := make_sieve([condition], rows.schema):
                passes = sieve.passes(rows.select(list(sieve.columns)))
                assert not rows.filter(kept & ~passes).to_pylist(), condition
                dropped += np.sum(~passes)
            rejected += np.sum(~kept)
    assert dropped > rejected / 3  # A sieve that drops nothing would pass the rest.


def test_usual_cuts_leave_spark_little_to_reject(spark, rows):
    exact = ["single < 0.2", "single >= 15", "NOT other > 0", "tiny IN (1, 2)", "big IS NULL"]
    exact += ["kind != 'PSF' AND flag", "(tiny & 2) = 0", "abs(single) BETWEEN 0.1 AND 2.6"]
    for condition, kept in zip(
        [*exact, DR1], verdicts(spark, rows, [*exact, DR1], "true"), strict=True
    ):
        sieve = make_sieve([condition], rows.schema)
        assert sieve.is_tight
        assert np.sum(sieve.passes(rows) != kept) <= (3 if condition == DR1 else 0), condition


@pytest.mark.parametrize("unknown", ["hash(big) > 0", "kind RLIKE '\\\\d'", "tiny + medium > 0"])
def test_what_is_not_understood_is_left_to_spark(rows, unknown):
    assert make_sieve([unknown], rows.schema) is None
    sieve = make_sieve(["flag", unknown], rows.schema)
    assert (set(sieve.columns), sieve.is_tight) == ({"flag"}, False)
    assert sieve.passes(rows).tolist() == rows["flag"].fill_null(False).to_pylist()
