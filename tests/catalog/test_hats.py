import json

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lensspark.catalog import hats
from lensspark.catalog.catalog import Catalog
from lensspark.catalog.cuts.parsing import make_sieve
from lensspark.catalog.formats import parquet
from lensspark.errors import InputError
from tests.catalog.hats_folders import objects, write_catalog, write_collection, write_parquet
from tests.s3 import s3_bucket, s3_environment  # noqa: F401

ROWS = objects()
LEAVES = "dataset/Norder=1/Dir=0"


def read(*sources, **options):
    catalog = Catalog.open(list(map(str, sources)), **options)
    batches = [batch for part in catalog.parts for batch in catalog.read(part)]
    return pa.Table.from_batches(batches, catalog.schema).to_pydict()


def assert_whole(found):
    assert found["id"] == [str(each) for each in ROWS["object_id"].to_pylist()]
    for ours, theirs in {"ra": "mer_ra", "dec": "mer_dec", "curve": "curve", "pdf": "pdf"}.items():
        assert found[ours] == ROWS[theirs].to_pylist()


@pytest.mark.parametrize("leaf", [".parquet", ".parq", "/part0.snappy.parquet"])
@pytest.mark.parametrize("source", ["", "dr1", "dr1/*", "dr1/mer/", "dr1/mer/dataset"])
def test_a_collection_is_its_catalogue_alone(tmp_path, leaf, source):
    write_collection(tmp_path / "dr1", ROWS, leaf=leaf)
    assert_whole(read(f"{tmp_path}/{source}"))


def test_older_properties_and_a_margin_with_no_collection(tmp_path):
    (write_collection(tmp_path, ROWS, properties="properties") / "collection.properties").unlink()
    assert_whole(read(tmp_path, tmp_path / "mer"))


def test_properties_as_an_editor_saves_them(tmp_path):
    text = "\ufeffhats_col_ra = mer_ra \r\n#hats_col_ra=ra\r\nobs_title=\rhats_col_dec: mer_dec"
    (write_catalog(tmp_path, ROWS) / "hats.properties").write_text(text)
    assert_whole(read(tmp_path))


def test_named_positions_win(tmp_path):
    found = read(write_catalog(tmp_path, ROWS), given={"ra": "ra", "dec": None})
    assert (set(found["ra"]), found["dec"]) == ({0}, ROWS["mer_dec"].to_pylist())


def test_one_leaf_keeps_its_catalogues_positions(tmp_path):
    leaf = write_catalog(tmp_path, ROWS) / LEAVES / "Npix=45.parquet"
    assert read(leaf)["ra"] == ROWS["mer_ra"][10:20].to_pylist()


def test_a_margin_is_refused(tmp_path):
    with pytest.raises(InputError, match="kind 'margin', and not a catalogue; name the folder"):
        read(write_collection(tmp_path, ROWS) / "mer_10arcsec")


def test_two_catalogues_are_refused_unless_a_collection_chooses(tmp_path):
    write_catalog(write_collection(tmp_path, ROWS) / "detections", objects(9), "source")
    assert_whole(read(tmp_path))
    (tmp_path / "collection.properties").unlink()
    with pytest.raises(InputError, match=r"several HATS catalogues \(.*detections, .*mer\); name"):
        read(tmp_path)
    assert_whole(read(tmp_path / "mer"))


def test_only_one_footer_is_read_in_opening(tmp_path):
    (write_catalog(tmp_path, ROWS) / LEAVES / "Npix=46.parquet").write_text("cut short")
    catalog = Catalog.open([str(tmp_path)])
    with pytest.raises(InputError, match=r"Npix=46\.parquet cannot be read"):
        list(catalog.read(catalog.parts[-1]))


def test_leaves_are_read_by_name_and_in_parts(tmp_path, monkeypatch):
    leaf = write_catalog(tmp_path, ROWS) / LEAVES / "Npix=46.parquet"
    write_parquet(leaf, ROWS[20:].select(ROWS.column_names[::-1]))
    monkeypatch.setattr(hats, "_PART_BYTES", 1500)
    assert len(Catalog.open([str(tmp_path)]).parts) > 9
    assert_whole(read(tmp_path))

    write_parquet(leaf, ROWS[20:].drop_columns("pdf"))
    with pytest.raises(InputError, match=r"Npix=46\.parquet lacks the column 'pdf'"):
        read(tmp_path)


def damage(path, column, groups):
    content, footer = bytearray(path.read_bytes()), pq.read_metadata(path)
    for group in groups:
        chunk = footer.row_group(group).column(footer.schema.names.index(column))
        start = chunk.dictionary_page_offset
        content[start : start + 20] = b"\xff" * 20
    path.write_bytes(content)


def test_what_is_not_needed_is_not_read(tmp_path):
    write_parquet(path := tmp_path / "objects.parquet", ROWS[:12])
    damage(path, "mer_flux_r", range(3))
    damage(path, "object_id", [0, 2])
    catalog = Catalog.open([str(path)])
    sieve, ids = make_sieve(["mer_flux_g IN (5, 6)"], catalog.schema), pa.schema({"id": "string"})
    [rows] = catalog.read(catalog.parts[0], ids, sieve)
    assert rows["id"].to_pylist() == [str(n - 2**60) for n in (5, 6)]
    with pytest.raises(InputError, match="cannot be read"):
        list(catalog.read(catalog.parts[0], ids))


def test_a_public_bucket_is_read_with_no_keys(tmp_path, s3_bucket, monkeypatch):  # noqa: F811
    client, name = boto3.client("s3"), s3_bucket.removeprefix("s3://")
    write_collection(tmp_path / "dr1", ROWS, leaf="/part0.snappy.parquet")
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        client.put_object(Bucket=name, Key=str(path.relative_to(tmp_path)), Body=path.read_bytes())
    anyone = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:HeadObject"]}
    policy = {"Statement": [anyone | {"Resource": f"arn:aws:s3:::{name}/*"}]}
    client.put_bucket_policy(Bucket=name, Policy=json.dumps(policy))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert_whole(read(f"{s3_bucket}/dr1"))


@pytest.mark.parametrize("name", ["objects.parquet", "objects.csv"])
def test_sifted_rows_keep_their_own_values(tmp_path, monkeypatch, name):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 3)
    rows = pa.table({"id": range(40), **{f"n{n}": range(n, n + 40) for n in range(20)}})
    pq.write_table(rows, tmp_path / "objects.parquet", row_group_size=25)
    rows.to_pandas().to_csv(tmp_path / "objects.csv", index=False)
    catalog = Catalog.open([str(tmp_path / name)])
    sieve = make_sieve(["n10 IN (17, 18, 29, 48)"], catalog.schema)
    found = pa.Table.from_batches(catalog.read(catalog.parts[0], sieve=sieve))
    assert found["id"].to_pylist() == ["7", "8", "19", "38"]
    assert (
        found.select(range(5, 25)).to_pydict()
        == rows.take([7, 8, 19, 38]).drop_columns("id").to_pydict()
    )
