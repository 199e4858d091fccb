import json
import os
import subprocess
import urllib.request
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.processes import (
    BIN,
    LOOPBACK,
    QUIET,
    ROOT,
    bare_python,
    conf_options,
    free_port,
    running,
    wait_for,
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster()


@pytest.fixture(scope="module")
def start_cluster(tmp_path_factory):
    """Starts standalone clusters, which stop after the module's tests."""
    with ExitStack() as stack:

        def start(worker_settings=None, session_settings=None, workers=2, cores=1):
            """The spark-submit line, its environment, and the workers' processes."""
            folder = tmp_path_factory.mktemp("cluster")
            env = _environment(folder)
            master, page = _start_master(stack, folder, env)
            properties = folder / "worker.conf"
            properties.write_text("".join(f"{k} {v}\n" for k, v in (worker_settings or {}).items()))
            processes = []
            for number in range(workers):
                line = [BIN / "spark-class", "org.apache.spark.deploy.worker.Worker"]
                line += ["-h", "127.0.0.1", "-c", cores, "-m", "1g", "-d", folder / str(number)]
                line += ["--webui-port", 0, "--properties-file", properties, master]
                log = folder / f"{number}.log"
                processes.append(stack.enter_context(running(line, log, env=env)))
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            wait_for(lambda: json.load(opener.open(page))["aliveworkers"] == workers)
            submit = [BIN / "spark-submit", "--master", master, "--py-files", _zip_package(folder)]
            return [*submit, *QUIET, *conf_options(session_settings or {})], env, processes

        yield start


def _environment(folder):
    python = bare_python(folder / "env")
    env = os.environ | LOOPBACK | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    env |= dict.fromkeys(["PYSPARK_PYTHON", "PYSPARK_DRIVER_PYTHON"], str(python))
    env.pop("PYTHONPATH", None)
    env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{free_port()}"  # so that no fault can reach Amazon
    line = [python, "-c", "import lensspark"]
    absent = subprocess.run(line, cwd=folder, env=env, capture_output=True)
    assert b"No module named 'lensspark'" in absent.stderr
    return env


def _start_master(stack, folder, env):
    port, web = free_port(), free_port()
    line = [BIN / "spark-class", "org.apache.spark.deploy.master.Master", "-h", "127.0.0.1"]
    line += ["-p", port, "--webui-port", web]
    stack.enter_context(running(line, folder / "master.log", env=env))
    return f"spark://127.0.0.1:{port}", f"http://127.0.0.1:{web}/json/"


def _zip_package(folder):
    with zipfile.ZipFile(folder / "lensspark.zip", "w") as archive:
        for file in {*ROOT.glob("lensspark/**/*"), *ROOT.glob("lensspark/conf/**/*")}:
            if file.is_file() and "__pycache__" not in file.parts:
                archive.write(file, file.relative_to(ROOT))
    return folder / "lensspark.zip"
