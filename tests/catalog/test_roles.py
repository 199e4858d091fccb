import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord

from lensspark.catalog.columns import file_roles
from lensspark.catalog.roles import ask_for_positions, find_roles
from lensspark.errors import InputError
from tests.catalog.test_columns import standard


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("objID raMeanErr raMean decMean", "objID raMean decMean"),
        ("object_id ira idec", "object_id ira idec"),
        ("id_1 RA_1 DEC_1 id_2", "id_1 RA_1 DEC_1"),
        ("id RA_1 DEC_1 RA_2 DEC_2", "id"),
        ("id tile_ra tile_dec", "id"),
        ("id_1 id_2 ra dec", "ra dec"),
        (
            "label bbox.ra sky_centroid.ra sky_centroid.dec",
            "sky_centroid.ra sky_centroid.dec",
        ),
        ("ls_id_dr11 release brickid objid", "ls_id_dr11"),
        ("RELEASE BRICKID BRICKNAME OBJID", "RELEASE,BRICKID,OBJID"),
        ("objid run camcol", "objid"),
        ("file_path image_id label", "image_id label"),
        ("image_id ra dec", "ra dec"),
        ("Name RAh RAm RAs DE- DEd DEm DEs", "Name RAh,RAm,RAs DE-,DEd,DEm,DEs"),
        ("RAh RAm RAs DE- DEd DEm DEs _RA _DE", "_RA _DE"),
    ],
)
def test_the_columns_of_archives(names, expected):
    assert list(find_roles(names.split(), "cat.csv").values()) == expected.split()


def test_two_positions_are_offered_and_either_can_be_chosen():
    columns = {"RA_1": [1.0], "DEC_1": [2.0], "RA_2": [3.0], "DEC_2": [4.0], "pmra": [5.0]}
    with pytest.raises(InputError, match=r"--ra-col \(RA_1 or RA_2\) and --dec-col \(DEC_1 or"):
        file_roles(pa.table(columns).schema, "cat.csv", {})
    assert standard(columns, {"ra": "RA_2", "dec": "dec_2"})["dec"].to_pylist() == [4]
    assert ask_for_positions(["id", "mag"]).endswith("with --ra-col and --dec-col")


def test_several_columns_or_the_position_can_be_the_id():
    columns = {"id": [1, 1], "tile": ["a", None], "ra": [1.0, 2.0], "dec": [0.0, 0.0]}
    assert standard(columns, {"id": "TILE, id"})["id"].to_pylist() == ["a_1", None]
    assert standard(columns, {"id": "ra,dec"})["id"][1].as_py() == "J002.000000+00.000000"
    with pytest.raises(InputError, match="no column 'tiel'"):
        standard(columns, {"id": "tiel,id"})


def test_a_running_number_names_the_objects_of_one_file_only():
    schema = pa.schema(dict.fromkeys(["NUMBER", "ALPHA_J2000", "DELTA_J2000"], pa.float64()))
    assert [file_roles(schema, "", {}, files).get("id") for files in (1, 2)] == ["NUMBER", None]
    assert file_roles(schema, "", {"id": "NUMBER"}, 2)["id"] == "NUMBER"


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"label": [1, 2]}, [None, None]),
        ({"label": [1], "xcentroid": [5.0]}, [None]),
        ({"label": [1]}, [1]),
        ({"label": [1, 0]}, [1, 0]),
    ],
)
def test_a_segment_number_is_no_label(columns, expected):
    position = dict.fromkeys(["ra", "dec"], [1.0] * len(expected))
    assert standard(columns | position)["label"].to_pylist() == expected


@pytest.mark.parametrize(
    "dec", [{"DE-": ["-", None], "DEd": [0, 12]}, {"DEd": ["-00", "+12"]}, {"DEd": [-0.0, 12]}]
)
def test_angles_in_parts_keep_the_sign_of_zero(dec):
    ra = {"RAh": [1, 23], "RAm": [2, 59], "RAs": [3.4, 0]}
    batch = standard(ra | dec | {"DEm": [30, 1], "DEs": [7, 8]})
    truth = SkyCoord(["1h2m3.4s", "23h59m"], ["-0d30m7s", "12d1m8s"])
    np.testing.assert_allclose([batch["ra"], batch["dec"]], [truth.ra.deg, truth.dec.deg])


def test_units_in_names_and_old_equinoxes():
    batch = standard({"ra_rad": [np.pi], "Dec (J2000) [arcsec]": [7200]})
    assert (batch["ra"][0].as_py(), batch["dec"][0].as_py()) == (180, 2)
    batch = standard({"ra [15 deg]": [2], "dec [10-3deg]": [500]})
    assert (batch["ra"][0].as_py(), batch["dec"][0].as_py()) == pytest.approx((30, 0.5))
    with pytest.raises(InputError, match="B1950; convert"):
        standard({"RA (B1950)": [1.0], "Dec (B1950)": [2.0]})
