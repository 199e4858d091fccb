from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from lensspark.catalog.columns import standard_schema, standardise
from lensspark.catalog.roles import find_roles
from lensspark.errors import InputError


def standard(columns, given=None):
    batch = pa.record_batch(columns)
    roles = find_roles(batch.schema.names, "cat.csv", given or {})
    result = standardise(batch, roles, "cat.csv")
    assert result.schema == standard_schema(batch.schema, roles)
    return result


@pytest.mark.parametrize(
    "names",
    [
        ["OBJECT_ID", "RIGHT_ASCENSION", "DECLINATION"],
        ["objectId", "coord_ra", "coord_dec"],
        ["NUMBER", "ALPHA_J2000", "DELTA_J2000"],
        ["name", "RA [deg]", "DEC [deg]"],
        ["# ID", "R.A. (J2000)", "_DEJ2000"],
    ],
)
def test_usual_spellings(names):
    assert find_roles(names, "cat.csv") == dict(zip(["id", "ra", "dec"], names, strict=True))


def test_preferred_names_and_roles_that_must_be_asked_for():
    names = ["object_id", "id_str", "score", "logit", "field"]
    assert find_roles(names, "cat.csv") == {"id": "id_str"}
    asked = find_roles(names, "cat.csv", {"score": None, "group": None})
    assert asked == {"id": "id_str", "group": "field", "score": "logit"}
    assert find_roles(["id", "Group"], "cat.csv")["group"] == "Group"


def test_an_absent_or_repeated_column_is_named():
    with pytest.raises(InputError, match=r"cat\.csv has no column 'feild'; did you mean 'field'"):
        find_roles(["id", "field"], "cat.csv", {"group": "feild"})
    with pytest.raises(InputError, match="two columns are named 'label'"):
        find_roles(["id", "label", "label"], "cat.csv")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([" 007 ", "", None], ["007", None, None]),
        ([-506795428267682807, None], ["-506795428267682807", None]),
        (pa.array([2**64 - 1], pa.uint64()), ["18446744073709551615"]),
        ([116000.0, np.nan, 1e15], ["116000", None, "1000000000000000"]),
        (pa.array(["a", "b"]).dictionary_encode(), ["a", "b"]),
    ],
)
def test_ids_are_exact_text(column, expected):
    assert standard({"id": column})["id"].to_pylist() == expected


@pytest.mark.parametrize(
    "column",
    [[2.737068769676084e18], [1.5], ["2.73707E+18"], ["-5,06795E+17"], np.float32([2**24])],
)
def test_rounded_ids_are_refused(column):
    with pytest.raises(InputError, match=r"cat\.csv, column 'id': .*(lost digits|spreadsheet)"):
        standard({"id": column})


def test_positions_name_objects_that_have_no_id():
    batch = standard({"ra": [79.97972, 0.5, None], "dec": [-31.81833, 0.25, 1.0]})
    assert batch["id"].to_pylist() == ["J079.979720-31.818330", "J000.500000+00.250000", None]


def test_positions_become_degrees():
    batch = standard(
        {
            "ra": ["12:30:00", "01h00m00s", "1 30 00,0", "10,5", "350", "-"],
            "dec": ["-00:30:00", "+10d15m00s", "−5 30 00", "−2.5", "90", ""],
        }
    )
    assert batch["ra"].to_pylist() == pytest.approx([187.5, 15, 22.5, 10.5, 350, None])
    assert batch["dec"].to_pylist() == pytest.approx([-0.5, 10.25, -5.5, -2.5, 90, None])
    batch = standard({"RA [h]": [2.0], "Dec (rad)": [np.pi / 4]})
    assert (batch["ra"][0].as_py(), batch["dec"][0].as_py()) == pytest.approx((30, 45))


@pytest.mark.parametrize(
    ("name", "value"),
    [("dec", -99.0), ("ra", 361), ("ra", -99.0), ("ra", "25:00:00"), ("dec", "north")],
)
def test_impossible_positions_are_named(name, value):
    with pytest.raises(InputError, match=f"cat.csv, column '{name}': {value!r} is not"):
        standard({"id": ["a"], name: [value]})


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([1, 0, None], [1, 0, None]),
        ([1.0, 0.0, np.nan], [1, 0, None]),
        ([True, False], [1, 0]),
        (["1.0", "FALSE", " Yes", "Non-Lens", "not lens", "lens", ""], [1, 0, 1, 0, 0, 1, None]),
        (["A", "b", "C", "X"], [1, 1, None, 0]),
    ],
)
def test_labels(column, expected):
    assert standard({"label": column})["label"].to_pylist() == expected


@pytest.mark.parametrize("value", ["maybe", "-1", "2", "0.5", "10", "1-0"])
def test_other_labels_are_refused(value):
    with pytest.raises(InputError, match=f"column 'grade': '{value}' is not a label; write 1 or 0"):
        standard({"grade": ["A", value]})


def test_other_columns_get_names_that_delta_takes():
    names = ["ID", "grade", "field", "probs", "z [AB]", "Z_ab", "Status", "a=b;c", ""]
    batch = standard({name: ["1"] for name in names}, {"group": "field", "score": None})
    assert batch.schema.names == [
        *["id", "ra", "dec", "label", "group", "score"],
        *["grade", "field", "probs", "z_AB", "Z_ab_2", "catalog_Status", "a_b_c", "column"],
    ]


def test_other_columns_get_types_that_spark_holds():
    batch = standard(
        {
            "big": pa.array([2**64 - 1], pa.uint64()),
            "byte": pa.array([255], pa.uint8()),
            "half": np.float16([1.5]),
            "nothing": pa.nulls(1),
            "seen": pa.array([1_001], pa.timestamp("ns")),
            "clock": pa.array([61], pa.time32("s")),
            "vector": pa.array([[1, 2]], pa.list_(pa.uint16(), 2)),
        }
    )
    assert batch.schema.types[5:] == [
        *[pa.decimal128(20, 0), pa.int16(), pa.float32(), pa.string()],
        *[pa.timestamp("us", "UTC"), pa.string(), pa.list_(pa.int32())],
    ]
    assert batch["big"][0].as_py() == Decimal(2**64 - 1)
    assert batch["clock"][0].as_py() == "00:01:01"
