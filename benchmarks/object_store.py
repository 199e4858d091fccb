"""A real S3 server on loopback, seaweedfs, behind a proxy that adds a network's latency.

Both share the cores with the work that is measured. Linux only.
"""

import fcntl
import multiprocessing
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import botocore.session

from lensspark import stores

LATENCY_SECONDS = 0.02
_NAME = "benchmark"
BUCKET = f"s3://{_NAME}"
_HOST = "127.0.0.1"
# seaweedfs takes these for its administrator's keys, and checks every signature against them.
_KEYS = {"AWS_ACCESS_KEY_ID": "benchmark", "AWS_SECRET_ACCESS_KEY": "benchmark"}
_PIPE_BYTES = 2**20
_STARTING_SECONDS = 60
_SPAWN = multiprocessing.get_context("spawn")


@dataclass
class Traffic:
    """The requests that the store got, and the bytes that it sent back."""

    requests: int = 0
    nbytes: int = 0


class Meter:
    """Counts that the proxy's process keeps, and that any other can read."""

    def __init__(self) -> None:
        self._counts = _SPAWN.Array("q", 2)

    def add(self, requests: int = 0, nbytes: int = 0) -> None:
        with self._counts.get_lock():
            self._counts[0] += requests
            self._counts[1] += nbytes

    @contextmanager
    def counting(self) -> Iterator[Traffic]:
        """The traffic within the block, once it has ended."""
        traffic, (requests, nbytes) = Traffic(), self._counts[:]
        yield traffic
        traffic.requests, traffic.nbytes = self._counts[0] - requests, self._counts[1] - nbytes


@contextmanager
def object_store(folder: Path) -> Iterator[Meter]:
    """Serve `BUCKET` from `folder`. Only processes that start within the block know the way."""
    with _seaweedfs(folder) as port, _proxy(port) as (endpoint, meter), patch.dict(os.environ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(
            _KEYS,
            AWS_ENDPOINT_URL=endpoint,
            AWS_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
        )
        botocore.session.get_session().create_client("s3").create_bucket(Bucket=_NAME)
        yield meter


def upload(path: Path) -> str:
    """Copy a file or a folder into the bucket, and give its URI."""
    filesystem, bucket = stores.filesystem(BUCKET)
    filesystem.put(str(path), f"{bucket}/{path.name}", recursive=True, batch_size=4)
    os.sync()
    return f"{BUCKET}/{path.name}"


@contextmanager
def _seaweedfs(folder: Path) -> Iterator[int]:
    folder.mkdir()
    services = ("master", "volume", "filer", "s3")
    ports = _free_ports([f"{name}.port{kind}" for name in services for kind in ("", ".grpc")])
    options = {
        **ports,
        "dir": folder,
        "ip": _HOST,
        "ip.bind": _HOST,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 4096,
        "volume.max": 64,
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.localSocket": folder / "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=os.environ | _KEYS, **quiet) as server:
        try:
            _wait_for(ports["s3.port"])
            yield ports["s3.port"]
        finally:
            server.kill()  # Its data is scratch, and a graceful stop takes many seconds.
            for port in ports.values():  # No option moves these.
                for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                    leftover.unlink()


def _free_ports(names: list[str]) -> dict[str, int]:
    with ExitStack() as stack:
        held = {name: stack.enter_context(socket.create_server((_HOST, 0))) for name in names}
        return {name: listener.getsockname()[1] for name, listener in held.items()}


def _wait_for(port: int) -> None:
    deadline = time.monotonic() + _STARTING_SECONDS
    while time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection((_HOST, port)):
            return
        time.sleep(0.2)
    raise SystemExit(f"seaweedfs did not start within {_STARTING_SECONDS} s")


@contextmanager
def _proxy(port: int) -> Iterator[tuple[str, Meter]]:
    meter = Meter()
    with socket.create_server((_HOST, 0), backlog=1024) as listener:
        process = _SPAWN.Process(target=_serve, args=(listener, port, meter), daemon=True)
        process.start()
        try:
            yield f"http://{_HOST}:{listener.getsockname()[1]}", meter
        finally:
            process.kill()
            process.join()


def _serve(listener: socket.socket, port: int, meter: Meter) -> None:
    while True:
        client, _ = listener.accept()
        threading.Thread(target=_relay, args=(client, port, meter), daemon=True).start()


def _relay(client: socket.socket, port: int, meter: Meter) -> None:
    """HTTP takes turns, so a request starts with the first bytes that follow an answer."""
    answered = threading.Event()
    answered.set()

    def on_request(_: int) -> None:
        if answered.is_set():
            answered.clear()
            meter.add(requests=1)
            time.sleep(LATENCY_SECONDS)

    def on_answer(count: int) -> None:
        answered.set()
        meter.add(nbytes=count)

    with client, socket.create_connection((_HOST, port)) as server:
        answers = threading.Thread(target=_pump, args=(server, client, on_answer))
        answers.start()
        _pump(client, server, on_request)
        answers.join()


def _pump(source: socket.socket, sink: socket.socket, before_sending) -> None:
    """Pass bytes on through a pipe, so that the kernel moves their pages and copies nothing."""
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    outlet, inlet = os.pipe()
    with suppress(OSError):  # A client may hang up at any time.
        fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        while count := os.splice(source.fileno(), inlet, _PIPE_BYTES):
            before_sending(count)
            while count:
                count -= os.splice(outlet, sink.fileno(), count)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
    os.close(outlet)
    os.close(inlet)
