"""Reaching buckets: spellings, keys, and what is said when one cannot be used."""

import json
import os
import pickle
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import boto3
import google.auth
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from google.oauth2.credentials import Credentials

from lensspark import stores
from lensspark.errors import InputError
from lensspark.saving import output_path
from lensspark.stores import any_path, canonical, delta_options, environment_for_workers
from tests.processes import free_port
from tests.s3 import s3_bucket, s3_environment  # noqa: F401

SECRET = "c2VjcmV0LXRoYXQtaXMtbmV2ZXItc2hvd24="
AZURE = "abfss://{}@account.dfs.core.windows.net"
BUCKETS = ["s3://{}", "gs://{}", AZURE]


class Refuser(BaseHTTPRequestHandler):
    """Gives every request the server's `status` and error `code`."""

    def answer(self):
        self.server.requests.append(self.headers)
        body = f"<Error><Code>{self.server.code}</Code><Message>No</Message></Error>".encode()
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = answer

    def log_message(self, *_):
        pass


def point_at(port, monkeypatch, tmp_path):
    """Send every client to this port of loopback, with keys for S3 and Azure."""
    endpoint = f"http://127.0.0.1:{port}"
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
        if name not in ("AWS_EC2_METADATA_DISABLED", "AZURE_TOKEN_CREDENTIALS"):
            monkeypatch.delenv(name)
    variables = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "id",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_CONFIG_FILE": str(tmp_path / "absent"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "absent"),
        "STORAGE_EMULATOR_HOST": endpoint,
        "AZURE_STORAGE_CONNECTION_STRING": (
            f"AccountName=account;AccountKey={SECRET};BlobEndpoint={endpoint}/account"
        ),
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as server:
        server.status, server.code, server.requests = 503, "SlowDown", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_at(server.server_port, monkeypatch, tmp_path)
        yield server
        server.shutdown()


def refusal(uri):
    with pytest.raises(InputError) as caught:
        stores.filesystem(f"{uri.format('survey')}/tiles")
    message = str(caught.value)
    assert "\n" not in message
    assert SECRET not in message
    return message


def drop_keys(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


@pytest.mark.parametrize(
    ("given", "usual"),
    [
        ("s3a://survey/a//b/", "s3://survey/a/b"),
        ("s3:/survey/a/../b", "s3://survey/b"),
        ("S3://survey/A", "s3://survey/A"),
        ("gcs://survey/", "gs://survey"),
        ("abfs://q1@account.dfs.core.windows.net/a", f"{AZURE.format('q1')}/a"),
        ("dbfs:/a/", "dbfs:/a"),
        ("file:///no/such/../folder", "/no/folder"),
    ],
)
def test_each_place_has_one_spelling(given, usual):
    assert canonical(given) == usual


def test_a_uri_with_no_colon_is_not_taken_for_a_folder():
    with pytest.raises(InputError, match="lacks a colon"):
        canonical("s3//survey/scores")


@pytest.mark.parametrize("uri", BUCKETS)
def test_a_mistyped_bucket_is_named(uri, server):
    server.status = 404
    assert refusal(uri) == f"{uri.format('survey')}: no such bucket; check its name"


@pytest.mark.parametrize("uri", BUCKETS)
def test_an_unreachable_endpoint_is_named(uri, monkeypatch, tmp_path):
    point_at(port := free_port(), monkeypatch, tmp_path)
    assert f"127.0.0.1:{port} cannot be reached" in refusal(uri)


@pytest.mark.parametrize("uri", ["s3://{}", AZURE])
def test_wrong_keys_are_refused(uri, server):
    server.status, server.code = 403, "SignatureDoesNotMatch"
    assert "the keys do not work" in refusal(uri)


def test_keys_that_open_part_of_a_bucket_pass(server):
    server.status, server.code = 403, "AccessDenied"
    assert stores.filesystem("s3://survey/mine")[1] == "survey/mine"


@pytest.mark.parametrize("uri", ["s3://{}", "gs://{}"])
def test_a_private_bucket_asks_for_keys(uri, server, monkeypatch):
    drop_keys(monkeypatch)
    server.status = 403
    assert "not public, and no keys were found" in refusal(uri)


@pytest.mark.parametrize(
    ("name", "value", "uri", "message"),
    [
        ("AWS_PROFILE", "absent", "s3://{}", "profile (absent) could not be found"),
        ("AWS_ENDPOINT_URL", "no scheme", "s3://{}", "Invalid endpoint"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "absent.json", "gs://{}", "absent.json"),
        ("AZURE_STORAGE_CONNECTION_STRING", SECRET[:-1], AZURE, "malformed"),
        (
            "AZURE_STORAGE_CONNECTION_STRING",
            "AccountName=account;AccountKey=a;{}",
            AZURE,
            "malformed",
        ),
    ],
)
def test_a_wrong_variable_is_refused(name, value, uri, message, server, monkeypatch):
    endpoint = f"BlobEndpoint=http://127.0.0.1:{server.server_port}/account"
    monkeypatch.setenv(name, value.format(endpoint))
    assert message in refusal(uri)


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("abfss://{}", "CONTAINER@ACCOUNT"),
        ("abfss://{}@other.dfs.core.windows.net", "they are for the account account"),
        ("s3://no {}", "no such bucket"),
    ],
)
def test_a_wrong_uri_is_refused(uri, message, server):
    assert message in refusal(uri)
    assert not server.requests


@pytest.mark.parametrize(
    ("uri", "extra", "client"),
    [("s3://{}", "s3", "s3fs"), ("gs://{}", "gcs", "gcsfs.core"), (AZURE, "azure", "adlfs")],
)
def test_a_missing_extra_is_named(uri, extra, client, server, monkeypatch):
    monkeypatch.delitem(sys.modules, f"lensspark.stores.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, client, None)
    assert f'pip install ".[{extra}]"' in refusal(uri)


@pytest.mark.parametrize("uri", BUCKETS)
def test_a_busy_store_is_asked_once_and_not_refused(uri, server):
    bucket = uri.format("survey")
    filesystem, name = stores.filesystem(f"{bucket}/a/b.fits")
    assert filesystem.unstrip_protocol(name) == f"{bucket}/a/b.fits"
    assert delta_options(f"{bucket}/table")
    assert len(server.requests) == 1


@pytest.mark.parametrize("uri", BUCKETS)
def test_a_path_keeps_its_whole_uri_and_holds_no_key(uri, server):
    bucket = uri.format("survey")
    path = any_path(f"{bucket}/a/b.json")
    assert str((path.parent / "c").with_suffix(".csv").resolve()) == f"{bucket}/a/c.csv"
    assert [canonical(each) for each in path.parents] == [f"{bucket}/a", bucket]
    assert str(path.relative_to(path.parent)) == "b.json"
    assert str(pickle.loads(pickle.dumps(path))) == f"{bucket}/a/b.json"
    assert SECRET.encode() not in pickle.dumps(path)


def test_a_worker_does_not_ask_again(server, monkeypatch):
    for uri in BUCKETS:
        stores.filesystem(uri.format("survey"))
    for name, value in environment_for_workers().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(stores, "_opened", {})
    for uri in BUCKETS:
        stores.filesystem(uri.format("survey"))
    assert len(server.requests) == len(BUCKETS)


def test_both_of_googles_clients_get_the_same_token(server, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "key.json")
    monkeypatch.setattr(google.auth, "default", lambda _: (Credentials(SECRET), None))
    options, (filesystem, _) = delta_options("gs://survey"), stores.filesystem("gs://survey")
    server.status = 404
    assert not filesystem.exists("survey/a")
    assert not DeltaTable.is_deltatable("gs://survey/a", options)
    assert {each["Authorization"] for each in server.requests} == {f"Bearer {SECRET}"}


def test_a_read_only_bucket_is_refused_before_the_work(server):
    server.status, server.code = 403, "AccessDenied"
    with pytest.raises(InputError, match=r"s3://survey/list\.csv cannot be written: No; use keys"):
        output_path("s3://survey/list.csv")


def test_delta_commits_to_a_bucket_in_its_own_region(s3_bucket):  # noqa: F811
    name = uuid4().hex
    boto3.client("s3", "eu-west-2").create_bucket(
        Bucket=name, CreateBucketConfiguration={"LocationConstraint": "eu-west-2"}
    )
    table, options = canonical(f"s3a://{name}/table"), delta_options(f"s3a://{name}/table")
    for number in range(2):
        write_deltalake(table, pa.table({"n": [number]}), mode="append", storage_options=options)
    assert options["aws_region"] == "eu-west-2"
    assert len(list(any_path(table).glob("_delta_log/*.json"))) == 2


def read_as_a_worker(uri):
    """In a process that has none of our files or variables, but those sent to workers."""
    code = f"from lensspark.stores import any_path; print(any_path({uri!r}).read_text())"
    bare = {"PYTHONPATH": os.pathsep.join(sys.path), "no_proxy": "127.0.0.1"}
    variables = bare | environment_for_workers()
    return subprocess.check_output([sys.executable, "-c", code], env=variables, text=True).strip()


def test_a_public_bucket_needs_no_keys(s3_bucket, monkeypatch):  # noqa: F811
    name = s3_bucket.removeprefix("s3://")
    write_deltalake(
        s3_bucket + "/t", pa.table({"n": [1]}), storage_options=delta_options(s3_bucket)
    )
    any_path(f"{s3_bucket}/a.txt").write_text("public")
    anyone = {"Effect": "Allow", "Principal": "*", "Action": "s3:*"}
    policy = {"Statement": [anyone | {"Resource": f"arn:aws:s3:::{name}*"}]}
    boto3.client("s3").put_bucket_policy(Bucket=name, Policy=json.dumps(policy))
    drop_keys(monkeypatch)
    assert DeltaTable(f"{s3_bucket}/t", storage_options=delta_options(s3_bucket)).version() == 0
    assert read_as_a_worker(f"{s3_bucket}/a.txt") == "public"


def test_a_profile_serves_workers_that_lack_it(s3_bucket, monkeypatch, tmp_path):  # noqa: F811
    (tmp_path / "config").write_text(
        f"[profile sky]\naws_access_key_id = sky\naws_secret_access_key = {SECRET}\n"
        f"endpoint_url = {os.environ['AWS_ENDPOINT_URL']}\n"
    )
    drop_keys(monkeypatch)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "sky")
    any_path(f"{s3_bucket}/a.txt").write_text("private")
    assert delta_options(s3_bucket)["aws_secret_access_key"] == SECRET
    assert read_as_a_worker(f"{s3_bucket}/a.txt") == "private"
