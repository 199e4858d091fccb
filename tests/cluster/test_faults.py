"""Each test breaks a real run, and checks that the next one ends as a clean run would."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import lensspark as ls
from lensspark.models.store import save_model
from lensspark.spark.outputs.opening import open_output
from lensspark.storage.schemas import SCORES
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from tests.toys import append, command, read, rows_of, stamps, write_tile

COUNT = 2400

# Runs a command, and is killed as one function is called for the nth time.
DOOMED_RUN = """
import os, pkgutil, signal, sys
from lensspark.cli import main

owner, _, name = sys.argv[1].rpartition(".")
owner, calls = pkgutil.resolve_name(owner), []
original = getattr(owner, name)

def doomed(*args, **kwargs):
    calls.append(None)
    if len(calls) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*args, **kwargs)

setattr(owner, name, doomed)
main(sys.argv[3:])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("faults")
    append(folder / "cutouts", rows_of(stamps(COUNT)), files=12)
    save_model(model, folder / "model")
    return folder


def score_command(folder, out):
    return ["score", folder / "cutouts", "--model", folder / "model", "--out", out]


def assert_as_clean_run(out, model):
    scores = read(out)
    numbers = scores.id.str.removeprefix("obj").astype(int)
    assert sorted(numbers) == list(range(COUNT))
    np.testing.assert_allclose(scores.score, model.predict(stamps(COUNT))[numbers], rtol=1e-6)


def killed_at(function, call, arguments):
    line = [sys.executable, "-c", DOOMED_RUN, function, call, *arguments]
    assert subprocess.run(list(map(str, line)), timeout=600).returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    ("function", "call", "has_kept_work"),
    [
        ("lensspark.storage.commits.commit", 1, False),
        ("lensspark.storage.commits.commit", 3, True),
        ("lensspark.spark.outputs.base.find_table", 2, True),
    ],
    ids=["first files written", "later files written", "just committed"],
)
def test_a_killed_driver_resumes(spark, folder, model, tmp_path, function, call, has_kept_work):
    out = tmp_path / "scores"
    killed_at(function, call, [*score_command(folder, out), "--piece-gb", 0.0004])

    summary = run_score(folder / "cutouts", model=model, out=out)

    assert (summary.up_to_date > 0, summary.up_to_date + summary.tally.total) == (
        has_kept_work,
        COUNT,
    )
    assert_as_clean_run(out, model)


def test_a_killed_ingest_resumes(spark, tmp_path):
    for number in range(4):
        write_tile(tmp_path / f"tiles/{number}.fits", ra=10 + number, seed=number)
    (tmp_path / "objects.csv").write_text("id,ra,dec\na,10,0\nb,11,0\nc,12,0\nd,13,0\n")
    options = {"catalog": tmp_path / "objects.csv", "size": 24, "out": tmp_path / "cutouts"}
    arguments = [f"--{name}={value}" for name, value in options.items()]
    killed_at(
        "lensspark.storage.commits.commit",
        3,
        ["ingest", tmp_path / "tiles", *arguments, "--piece-gb=1e-6"],
    )

    summary = run_ingest(tmp_path / "tiles", **options)

    assert (summary.up_to_date, summary.tally.usable) == (2, 2)
    assert read(tmp_path / "cutouts").id.tolist() == list("abcd")


def test_a_killed_python_worker_does_not_end_the_run(spark, folder, model, tmp_path):
    marker = tmp_path / "killed"

    def die_once(batches):
        for batch in batches:
            yield batch
            if not marker.exists():
                marker.touch()
                time.sleep(1)  # for the writer downstream to take the batch
                os.kill(os.getpid(), signal.SIGKILL)

    frame = spark.read.format("delta").load(str(folder / "cutouts"))
    ls.score(frame.mapInArrow(die_once, frame.schema), model=model, out=tmp_path / "first")
    assert marker.exists()
    assert_as_clean_run(tmp_path / "first", model)

    killed = 0
    for process in psutil.Process().children(True):
        with suppress(psutil.NoSuchProcess):  # The first victim may linger as a zombie.
            if all("pyspark.daemon" in each.cmdline() for each in (process, process.parent())):
                process.kill()
                killed += 1
    assert killed
    run_score(folder / "cutouts", model=model, out=tmp_path / "second")
    assert_as_clean_run(tmp_path / "second", model)


def test_a_second_writer_exits_with_a_message(folder, model, tmp_path):
    out = tmp_path / "scores"
    with open_output(out, SCORES):
        second = command(*score_command(folder, out))
    assert (second.returncode, "another run is writing" in second.stderr) == (2, True)
    assert command(*score_command(folder, out)).returncode == 0
    assert_as_clean_run(out, model)


def test_a_write_that_runs_out_of_room_leaves_no_table(folder, model, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    model.predict(stamps(1))  # so that the kernels need not be cached under the limit
    result = command(*score_command(folder, tmp_path / "new"), preexec_fn=limit_files)

    assert (result.returncode, "free some space" in result.stderr) == (2, True)
    assert not (tmp_path / "new").exists()


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_keeps_finished_pieces(spark, folder, model, small_disk):
    out, ballast = small_disk / "scores", small_disk / "ballast"
    ballast.write_bytes(bytes(880 << 10))
    with pytest.raises(ls.InputError, match="No space left"):
        run_score(folder / "cutouts", model=model, out=out, piece_gb=0.0004)
    assert 0 < len(read(out)) < COUNT

    ballast.unlink()

    assert run_score(folder / "cutouts", model=model, out=out).up_to_date > 0
    assert_as_clean_run(out, model)
