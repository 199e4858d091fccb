import json

import pytest

from lensspark.storage.commits import settle


@pytest.mark.parametrize(("arrived", "left"), [("a", {"old"}), ("ab", {"a", "b"})])
def test_an_interrupted_parquet_commit_is_undone_or_finished(tmp_path, arrived, left):
    for name in ("old", *arrived):
        (tmp_path / name).touch()
    (tmp_path / "_commit.json").write_text(json.dumps([["a", "b"], ["old"]]))
    settle(str(tmp_path))
    assert {file.name for file in tmp_path.iterdir()} == left
