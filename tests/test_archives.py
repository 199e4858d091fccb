import os
import shutil
import struct
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from lensspark.errors import InputError
from lensspark.files import find_files

DATA = np.random.default_rng(0).integers(9, size=300_000, dtype=np.uint8).tobytes()


def write_zip(path, names, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name in names:
            archive.writestr(name, DATA)
    return path


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_member_is_read_at_any_place_without_the_directory(tmp_path, method):
    path = write_zip(tmp_path / "a.zip", ["a.png", "b.png"], method)
    _, file = find_files([str(path)], (".png",))
    os.truncate(path, path.read_bytes().index(b"PK\x01\x02"))
    with file.open() as whole, file.open_ranges() as ranges:
        assert whole.read() == DATA
        for start in (200_000, 7, 299_990):
            ranges.seek(start)
            assert ranges.read_buffer(99).to_pybytes() == DATA[start : start + 99]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_member_that_fails_its_checksum_is_not_read(tmp_path, method):
    path = write_zip(tmp_path / "a.zip", ["a.png"], method)
    stored = bytearray(path.read_bytes())
    stored[stored.index(b"PK\x01\x02") + 16] ^= 1
    path.write_bytes(stored)
    with pytest.raises(zipfile.BadZipFile), find_files([str(path)], (".png",))[0].open() as stream:
        stream.read()


def test_an_archive_is_listed_as_its_folder_is(tmp_path):
    names = ["a/1.png", "a/b/2.PNG", "ab/3.png", "a/.4.png", "__MACOSX/a/1.png", "a/notes.txt"]
    shutil.unpack_archive(write_zip(tmp_path / "x.zip", names), tmp_path / "x")
    counts = {"": 3, "/a": 2, "/a/": 2, "/ab/3.png": 1, "/ab/*.png": 1}
    for within, count in counts.items():
        zipped, loose = (find_files([f"{tmp_path}/{x}{within}"], (".png",)) for x in ("x.zip", "x"))
        assert [file.path.replace("x.zip", "x") for file in zipped] == [f.path for f in loose]
        assert len(zipped) == count


def test_archives_that_cannot_be_read_say_why(tmp_path):
    path = write_zip(tmp_path / "a.zip", ["a.png"])
    stored = bytearray(path.read_bytes())
    struct.pack_into("<I", stored, stored.index(b"PK\x01\x02") + 24, 2**32 - 2)
    bzip = write_zip(tmp_path / "b.zip", ["a.png"], zipfile.ZIP_BZIP2).read_bytes()
    for message, content in {"200 times": stored, "whole": stored[:99], "unpack it": bzip}.items():
        path.write_bytes(content)
        with pytest.raises(InputError, match=rf"a\.zip.*{message}"):
            find_files([str(path)], (".png",))


def test_a_mount_that_cannot_map_files_is_read(tmp_path, monkeypatch):
    def refuse(path):
        raise OSError("Memory mapping file failed: No such device")

    monkeypatch.setattr(pa, "memory_map", refuse)
    (tmp_path / "a").write_bytes(DATA)
    [file] = find_files([str(tmp_path / "a")], ())
    with file.open_ranges() as stream:
        stream.seek(5)
        assert stream.read_buffer(9).to_pybytes() == DATA[5:14]
    (tmp_path / "a").unlink()
    with pytest.raises(FileNotFoundError):
        file.open_ranges()
