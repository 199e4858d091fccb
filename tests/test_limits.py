"""Absurd requests are refused in one line, and a command that is stopped leaves nothing."""

import os
import signal
import stat
import sys

import psutil
import pytest

from lensspark.cli import main
from lensspark.errors import InputError
from lensspark.settings import override, read_yaml
from lensspark.workflows.export import MOST_TOP, export
from lensspark.workflows.score import run_score
from tests.processes import running, wait_for
from tests.toys import append, rows_of, stamps

# A verb that finishes one Spark job. Its second shuffles, says that it has begun, and waits.
WAITING = """
import pathlib, time
from lensspark.cli import app, main
from lensspark.spark.session import get_session

def work(batches):
    pathlib.Path("begun").touch()
    while not pathlib.Path("released").exists():
        time.sleep(0.05)
    yield from batches

@app.command()
def wait():
    get_session().range(9).mapInArrow(lambda batches: batches, "id long").count()
    get_session().range(9).repartition(2).mapInArrow(work, "id long").count()

main(["wait"])
"""


def nested(pattern):
    levels = [f"l{n + 1}: &l{n + 1} {pattern.format(', '.join([f'*l{n}'] * 9))}" for n in range(12)]
    return f"{{l0: &l0 {{a: laugh}}, {', '.join(levels)}}}"


ALIASES = {
    "lists": nested("[{}]"),
    "merges": nested("{{<<: [{}]}}"),
    "text": f"{{a: &a {'x' * 2000}, b: [{'*a, ' * 2000}]}}",
    "circle": "&a {b: *a}",
}


@pytest.mark.parametrize("kind", ALIASES)
def test_aliases_count_towards_the_size_of_settings(kind, tmp_path):
    (tmp_path / "a.yml").write_text(ALIASES[kind])
    with pytest.raises(InputError, match=r"over 1 MB, .* aliases"):
        read_yaml(tmp_path / "a.yml")
    with pytest.raises(InputError, match=r"^--set grid is over 1 MB"):
        override({}, [f"grid={ALIASES[kind]}"])


def test_a_few_aliases_work():
    values = override({}, ["grid={a: &a {x: 1}, b: {<<: *a, y: no}}"])
    assert values == {"grid": {"a": {"x": 1}, "b": {"x": 1, "y": "no"}}}


def test_export_takes_a_top_of_up_to_a_billion(tmp_path, model, capsys):
    scores, out = tmp_path / "scores", tmp_path / "a.csv"
    run_score(append(tmp_path / "cutouts", rows_of(stamps(4))), model=model, out=scores)
    assert len(export(scores, out=out, top=MOST_TOP).read_text().splitlines()) == 5
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        main(["export", str(scores), "--out", str(out), "--top", str(10**20)])
    (line,) = capsys.readouterr().err.splitlines()
    assert "1 to 1,000,000,000" in line


@pytest.mark.parametrize(
    ("end", "code", "said"), [("ctrl-c", 130, "lensspark: interrupted\n"), ("finish", 0, "")]
)
def test_spark_works_privately_in_tmpdir_and_leaves_nothing(end, code, said, tmp_path):
    (temporary := tmp_path / f"a long name{'!' * 60}").mkdir()
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(temporary)}, "process_group": 0}
    with running([sys.executable, "-c", WAITING], tmp_path / "log", **options) as command:
        wait_for(lambda: (tmp_path / "begun").exists() or command.poll() is not None)
        (scratch,) = temporary.iterdir()
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o700
        assert list(scratch.rglob("shuffle_*"))
        children = command.children(recursive=True)
        if end == "ctrl-c":
            os.killpg(command.pid, signal.SIGINT)  # as a terminal does
        else:
            (tmp_path / "released").touch()
        assert command.wait(timeout=10) == code
        wait_for(lambda: not any(map(is_alive, children)), seconds=10)
    assert (tmp_path / "log").read_text() == said
    assert not list(temporary.iterdir())


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
