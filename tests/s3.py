"""An S3 server on loopback. Import both fixtures, or list `tests.s3` in `pytest_plugins`."""

from uuid import uuid4

import fsspec
import pytest

# Without these, a client that finds no keys asks its cloud's metadata address for some.
NO_METADATA = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "GCSFS_NO_TELEMETRY": "true",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
}


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    """Runs the server. The variables that point another process at it, with dummy credentials."""
    from moto.server import ThreadedMotoServer  # Slow to import, and most tests do without.

    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    absent = str(tmp_path_factory.mktemp("aws") / "absent")
    yield {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        **NO_METADATA,
        "AWS_CONFIG_FILE": absent,
        "AWS_SHARED_CREDENTIALS_FILE": absent,
        "AWS_ENDPOINT_URL": endpoint,
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
        "no_proxy": "127.0.0.1",
    }
    server.stop()


@pytest.fixture
def s3_bucket(s3_environment, monkeypatch):
    """The URL of a new, empty bucket, which fsspec reaches with no further options."""
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    options = {"endpoint_url": s3_environment["AWS_ENDPOINT_URL"]}
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    bucket = f"s3://{uuid4().hex}"
    fsspec.filesystem("s3").mkdir(bucket)
    return bucket
