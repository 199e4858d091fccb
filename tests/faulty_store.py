"""A store on loopback that serves a folder, and fails as it is told to.

It speaks enough of S3's, Google's and Azure's protocols to describe and read a file.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from lensspark.files import File
from tests.s3 import NO_METADATA

REFUSALS = {"SlowDown": 503, "ExpiredToken": 400}
DROPPED = "dropped"


class FaultyStore(ThreadingHTTPServer):
    """`fault` is one of `REFUSALS`, or `DROPPED`. It strikes reads that pass `sound_bytes`."""

    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.fault, self.sound_bytes = folder, None, 0
        self.ranges = []

    def file(self, name):
        return File(f"s3://bucket/{name}", (self.folder / name).stat().st_size, "1")


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = self._path()
        self._answer(200 if path.exists() else 404, path.stat().st_size if path.is_file() else 0)

    def do_GET(self):
        path, is_google = self._path(), "/storage/v1/" in self.path
        if path.is_dir():  # A missing file might yet be a folder, so clients list.
            root = "EnumerationResults" if "comp=list" in self.path else "ListBucketResult"
            self._send(200, "{}" if is_google else f"<{root}><Blobs/></{root}>")
        elif not path.exists():
            self._refuse(404, "NoSuchKey")
        elif wanted := self.headers["Range"] or self.headers["x-ms-range"]:
            self._send_range(path.read_bytes(), *map(int, re.findall(r"\d+", wanted)))
        else:
            described = {"name": path.name, "size": path.stat().st_size, "etag": "1"}
            self._send(200, json.dumps(described))

    def log_message(self, *_):
        pass

    def _path(self):
        name = re.sub(r".*?/bucket(/o\b)?/?", "", urlsplit(self.path).path, count=1)
        return self.server.folder / name

    def _send_range(self, whole, first, last):
        fault = self.server.fault if last >= self.server.sound_bytes else None
        if fault in REFUSALS:
            self._refuse(REFUSALS[fault], fault)
        elif part := whole[first : last + 1]:
            self.server.ranges.append(range(first, last + 1))
            self._answer(206, len(part), f"bytes {first}-{first + len(part) - 1}/{len(whole)}")
            self.wfile.write(part[: len(part) // 2] if fault == DROPPED else part)
        else:
            self._refuse(416, "InvalidRange")

    def _refuse(self, status, code):
        self._send(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>")

    def _send(self, status, text):
        self._answer(status, len(text))
        self.wfile.write(text.encode())

    def _answer(self, status, length, content_range=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.send_header("Content-Type", "application/xml")
        self.send_header("x-ms-blob-type", "BlockBlob")
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Serves `tmp_path` as "bucket", to every client."""
    with FaultyStore(tmp_path) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        environment = {
            **NO_METADATA,
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_REGION": "us-east-1",
            "STORAGE_EMULATOR_HOST": endpoint,
            "AZURE_STORAGE_CONNECTION_STRING": (
                f"AccountName=account;AccountKey=dGVzdGluZw==;BlobEndpoint={endpoint}/account"
            ),
            "no_proxy": "127.0.0.1",
        }
        monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
