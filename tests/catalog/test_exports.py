"""Catalogues as R, psql, Fortran, pandas and astropy write them."""

import pytest

from lensspark.errors import InputError
from tests.catalog.test_catalog import read


@pytest.mark.parametrize(
    "text",
    [
        '"id" "ra" "dec" "flux"\n"1" "a" 359.5 2 1500\n"2" "b" 10 3 -0.25\n',
        '"id","ra","dec","flux"\n"1","a",359.5,2,1500\n"2","b",10,3,-0.25\n',
        " id | ra | dec | flux\n--+--+--+--\n a | 359.5 | 2 | 1500\n b | 10 | 3 | -.25\n(2 rows)\n",
        "id ra dec flux\na 3.595D+02 2 1.5D+03\nb 10 3 -2.5d-1\n",
        "id,ra,dec,flux\na,-0.5,2,1500\nb,10,3,-0.25\n",
    ],
    ids=["R", "R with commas", "psql", "Fortran", "RA from -180"],
)
def test_text_is_read_as_its_writer_meant(saved, text):
    rows = read(saved(text))
    expected = {"id": ["a", "b"], "ra": [359.5, 10], "dec": [2, 3], "flux": [1500, -0.25]}
    assert {name: rows[name] for name in expected} == expected


def test_a_name_with_a_d_is_no_number(saved):
    assert read(saved("id,mask\na,12D4\n"))["mask"] == ["12D4"]


@pytest.mark.parametrize("place", ["-99,-99", "-999,-999", "-99.9,2", "-181,2"])
def test_a_mark_for_a_missing_position_is_not_wrapped(saved, place):
    with pytest.raises(InputError, match="blank it"):
        read(saved(f"id,ra,dec\na,{place}\n"))
