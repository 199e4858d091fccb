"""An S3 server on loopback that serves a folder, and fails as it is told to."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lensspark.files import File

REFUSALS = {"SlowDown": 503, "ExpiredToken": 400}
DROPPED = "dropped"


class FaultyStore(ThreadingHTTPServer):
    """`fault` is one of `REFUSALS`, or `DROPPED`. It strikes reads that pass `sound_bytes`."""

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
        if "list-type" in self.path:  # A missing file might yet be a folder, and there are none.
            return self._send(200, "<ListBucketResult><KeyCount>0</KeyCount></ListBucketResult>")
        if not self._path().is_file():
            return self._refuse(404, "NoSuchKey")
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        whole = self._path().read_bytes()
        fault = self.server.fault if last >= self.server.sound_bytes else None
        if fault in REFUSALS:
            return self._refuse(REFUSALS[fault], fault)
        if not (part := whole[first : last + 1]):
            return self._refuse(416, "InvalidRange")
        self.server.ranges.append(range(first, last + 1))
        self._answer(206, len(part), f"bytes {first}-{first + len(part) - 1}/{len(whole)}")
        return self.wfile.write(part[: len(part) // 2] if fault == DROPPED else part)

    def log_message(self, *_):
        pass

    def _path(self):
        return self.server.folder / self.path.removeprefix("/bucket").lstrip("/")

    def _refuse(self, status, code):
        self._send(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>")

    def _send(self, status, text):
        self._answer(status, len(text))
        self.wfile.write(text.encode())

    def _answer(self, status, length, content_range=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Serves `tmp_path` as s3://bucket."""
    with FaultyStore(tmp_path) as server:
        environment = {
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
