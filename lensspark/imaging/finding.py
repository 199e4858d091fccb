"""The images that a user meant, among all the files that she named."""

from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter

from lensspark.errors import InputError
from lensspark.files import File, list_archive, list_source, refuse_windows_path
from lensspark.imaging.bands import FITS_SUFFIXES, SUFFIXES, stem
from lensspark.imaging.classes import label_of_class
from lensspark.imaging.containers import open_arrays
from lensspark.imaging.glance import glance
from lensspark.imaging.kinds import (
    CONTAINER_SUFFIXES,
    PARQUET_SUFFIXES,
    PICTURE_SUFFIXES,
    check_is_fits,
    unread_kind,
)
from lensspark.imaging.parquet_stacks import ParquetStack
from lensspark.imaging.reading import reading
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.science import without_science_word
from lensspark.imaging.stack_axes import image_arrays
from lensspark.imaging.stamp_files import group_stamps

_READ = (*SUFFIXES, *CONTAINER_SUFFIXES, *PARQUET_SUFFIXES)
FEW_PREVIEWS = 8


def find_image_files(source: str) -> tuple[list[File], list[File]]:
    """The files of one kind at `source`, and any of other kinds that also seem to hold images.

    Loose images come first, unless they are only a download's previews and catalogues.
    """
    files = list_source(source, (*_READ, ".zip"))
    if not files:
        refuse_windows_path(source)
        if others := list_source(source, ("",)):
            raise unread_kind(sorted(others))
        raise InputError(f"{source}: no such file or table, and no image there; check the path")
    if len(files) == 1 and not files[0].name.lower().endswith((*_READ, ".zip")):
        check_is_fits(files[0])
        return files, []
    return _choose(files)


def with_suffix(files: Sequence[File], suffixes: tuple[str, ...]) -> list[File]:
    return [file for file in files if file.path.lower().endswith(suffixes)]


def _choose(files: list[File]) -> tuple[list[File], list[File]]:
    loose, containers = with_suffix(files, SUFFIXES), with_suffix(files, CONTAINER_SUFFIXES)
    archives = [file for file in with_suffix(files, (".zip",)) if not file.member]
    tables = [file for file in with_suffix(files, PARQUET_SUFFIXES) if file.name[0] != "_"]
    if not (kinds := [kind for kind in (loose, containers, tables, archives) if kind]):
        raise unread_kind(files)
    science = with_suffix(loose, (*FITS_SUFFIXES, ".npy"))
    if len(kinds) == 1:
        chosen, passed = kinds[0], []
    elif len(loose) > FEW_PREVIEWS or any(map(glance, science)):
        chosen, passed = loose, containers + archives
    else:
        counts = [len(kind) if kind is loose else _count_images(kind) for kind in kinds]
        chosen = kinds[counts.index(max(counts))]
        passed = [
            kind[0] for kind, n in zip(kinds, counts, strict=True) if n and kind is not chosen
        ]
    if chosen is loose and (previews := _previews(loose, science)):
        return [file for file in loose if file not in previews], [*passed, min(previews)]
    if chosen is not archives:
        return chosen, passed
    if not (members := [file for archive in archives for file in list_archive(archive, _READ)]):
        raise unread_kind(list_archive(archives[0], ("",)) or archives)
    chosen, passed_within = _choose(members)
    return chosen, passed + passed_within


def _previews(loose: list[File], science: list[File]) -> set[File]:
    """The pictures that are named after an object in `science`, and are not of another class."""
    if not science or not (pictures := with_suffix(loose, PICTURE_SUFFIXES)):
        return set()

    def kind(file: File) -> int | None:
        return label_of_class(file.path.rsplit("/", 2)[-2])

    named = {
        (form, kind(file))
        for name, group in group_stamps(science, ImageRequest())
        for file in group
        for form in (name, without_science_word(name), stem(file), file.name)
    }
    return {file for file in pictures if (stem(file), kind(file)) in named}


def _count_images(files: list[File]) -> int:
    """Roughly, from the largest of `files`."""
    file = max(files, key=attrgetter("size"))
    with suppress(InputError):
        if with_suffix([file], (".zip",)):
            members = list_archive(file, _READ)
            packed = with_suffix(members, (*CONTAINER_SUFFIXES, *PARQUET_SUFFIXES))
            return max(len(members) * len(files), _count_images(packed) if packed else 0)
        if with_suffix([file], PARQUET_SUFFIXES):
            table = ParquetStack.open(file, None)
            return 0 if "format_version" in table.schema.names else table.count * len(files)
        with reading(file), open_arrays(file) as arrays:
            lengths = [arrays[name].shape[0] for name in image_arrays(arrays)]
        return max(lengths, default=0) * len(files)
    return 0
