"""The whole search with everything in a bucket: on one machine, and on a cluster."""

import io
import json
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from lensspark.models.store import load_model, save_model
from lensspark.stores import any_path, filesystem
from tests.processes import ROOT, running, wait_for
from tests.s3 import NO_METADATA, s3_bucket, s3_environment  # noqa: F401
from tests.toys import append, command, pixels_of, read, rows_of, stamps, write_tile

SEARCH = """
import sys
import lensspark as ls

at = sys.argv[1]
cutouts = ls.ingest(f"{at}/tiles", catalog=f"{at}/objects.csv", size=24, out=f"{at}/cutouts")
ls.train(cutouts, out=f"{at}/model", set={"C": 0.01})
ls.run(f"{at}/search.yml")
ls.evaluate(f"{at}/scores", model=f"{at}/model", report=f"{at}/report.html")
ls.candidates(f"{at}/scores", top=10, out=[f"{at}/round.html", f"{at}/round.csv"])
ls.grades(f"{at}/round.csv", grade="X", out=f"{at}/labels", consensus=f"{at}/agreed.csv")
ls.ingest(f"{at}/tiles", catalog=f"{at}/agreed.csv", size=24, out=f"{at}/cutouts")
assert ls.score(f"{at}/cutouts", model=f"{at}/model", out=f"{at}/scores").count() == 200
ls.export(f"{at}/scores", out=f"{at}/ranked.csv")
"""


@pytest.fixture
def bucket(s3_bucket, tmp_path):  # noqa: F811
    """Twenty tiles, so that workers read the headers too, with ten labelled objects on each."""
    for number in range(20):
        write_tile(tmp_path / f"in/tiles/{number}.fits", ra=10 + number, side=800, seed=number)
    numbers = np.arange(200)
    objects = {"id": numbers, "ra": 10 + numbers // 10, "dec": (numbers % 10 - 5) / 300}
    pd.DataFrame(objects | {"label": numbers % 2}).to_csv(tmp_path / "in/objects.csv", index=False)
    names = {"images": "tiles", "catalog": "objects.csv", "summary": "summary.json"}
    names |= {name: name for name in ("cutouts", "model", "scores")}
    search = {key: f"{s3_bucket}/{name}" for key, name in names.items()} | {"ingest": {"size": 24}}
    (tmp_path / "in/search.yml").write_text(json.dumps(search))
    store, root = filesystem(s3_bucket)
    store.put(f"{tmp_path}/in/", f"{root}/", recursive=True)
    shutil.rmtree(tmp_path / "in")
    return s3_bucket


@pytest.fixture
def submit(cluster, s3_environment, tmp_path):  # noqa: F811
    """Runs a job. Only its driver has the keys, and no executor can see the driver's folder."""
    line, env, _ = cluster
    assert "AWS_ACCESS_KEY_ID" not in env
    can_hide = not subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode

    def start(name, *arguments):
        (home := tmp_path / name).mkdir()
        job = [*line, *arguments]
        if can_hide:
            hidden = f'mount -t tmpfs tmpfs {shlex.quote(str(home))} && cd "$TMPDIR" && exec "$@"'
            job = ["unshare", "-m", "sh", "-c", hidden, "sh", *job]
        own = env | s3_environment | {"TMPDIR": str(home)}
        return running(job, tmp_path / f"{name}.log", env=own, cwd=home)

    return start


def assert_searched(bucket):
    cutouts, scores, folder = read(f"{bucket}/cutouts"), read(f"{bucket}/scores"), any_path(bucket)
    expected = load_model(f"{bucket}/model").predict([pixels_of(each) for each in cutouts.image])
    np.testing.assert_allclose(scores.score, expected, rtol=1e-5)
    ranked = pd.read_csv(io.BytesIO((folder / "ranked.csv").read_bytes()), dtype={"id": str})
    assert ranked.label[:10].tolist() == [0] * 10
    assert sorted(ranked.id[:10]) == read(f"{bucket}/labels").id.tolist()
    summary = json.loads((folder / "summary.json").read_bytes())
    assert summary["rows"]["cutouts"] == {"added": 0, "replaced": 0, "removed": 0}
    assert summary["top"]["ids"][:10] == ranked.id[:10].tolist()
    assert all("base64" in (folder / name).read_text() for name in ("round.html", "report.html"))


def assert_scored_once(scores, model, count):
    rows = read(scores)
    numbers = rows.id.str.removeprefix("obj").astype(int)
    assert sorted(numbers) == list(range(count))
    np.testing.assert_allclose(rows.score, model.predict(stamps(count))[numbers], rtol=1e-6)


def test_the_search_on_one_machine(bucket, tmp_path):
    line = [sys.executable, "-c", SEARCH, bucket.replace("s3://", "s3a://")]
    subprocess.run(line, cwd=tmp_path, check=True, timeout=600)
    assert not list(tmp_path.iterdir())
    assert_searched(bucket)


def test_the_search_on_a_cluster(submit, bucket, tmp_path):
    (tmp_path / "search.py").write_text(SEARCH)
    with submit("driver", tmp_path / "search.py", bucket) as job:
        assert job.wait(600) == 0, (tmp_path / "driver.log").read_text()[-5000:]
    assert_searched(bucket)


def test_racing_and_killed_writers_on_a_cluster(cluster, submit, s3_bucket, model, tmp_path):  # noqa: F811
    append(f"{s3_bucket}/cutouts", rows_of(stamps(3000)), files=20)
    save_model(model, any_path(f"{s3_bucket}/model"))
    job = ["--total-executor-cores=1", ROOT / "jobs/score.py", f"{s3_bucket}/cutouts"]
    job += [f"--model={s3_bucket}/model", f"--out={s3_bucket}/scores", "--piece-gb=2e-4"]
    store, log = filesystem(f"{s3_bucket}/scores/_delta_log")

    def commits():
        return len(store.glob(f"{log}/*.json"))

    with submit("killed", *job):
        wait_for(lambda: commits() >= 2)
    assert 0 < len(read(f"{s3_bucket}/scores")) < 3000
    before = commits()
    with submit("first", *job) as first, submit("second", *job) as second:
        wait_for(lambda: commits() >= before + 2)
        next(each for worker in cluster[2] for each in worker.children()).kill()
        assert [first.wait(600), second.wait(600)] == [0, 0], (tmp_path / "first.log").read_text()

    logs = "".join((tmp_path / f"{name}.log").read_text() for name in ("first", "second"))
    assert "Lost executor" in logs
    assert "Another writer changed" in logs
    assert_scored_once(f"{s3_bucket}/scores", model, 3000)


def test_a_public_bucket_needs_no_keys_on_the_executors(s3_bucket, model, tmp_path):  # noqa: F811
    store, root = filesystem(s3_bucket)
    append(f"{s3_bucket}/cutouts", rows_of(stamps(8)), files=2)
    for path in (root, *store.find(root)):
        store.chmod(path, "public-read")
    save_model(model, tmp_path / "model")
    env = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    script = "import sys, lensspark as ls; from lensspark.spark.session import get_session as s; "
    script += "s(); ls.score(sys.argv[1], model='model', out='scores')"
    line = [sys.executable, "-c", script, f"{s3_bucket}/cutouts"]
    subprocess.run(line, env=env | NO_METADATA, cwd=tmp_path, check=True, timeout=600)
    assert_scored_once(tmp_path / "scores", model, 8)

    refused = command("score", "s3://absent/t", "--model=model", "--out=new", cwd=tmp_path)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
