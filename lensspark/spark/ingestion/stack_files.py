"""Which files are stacks, and which go together as one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from lensspark.errors import InputError
from lensspark.files import File
from lensspark.imaging.bands import COMMON_BANDS, FITS_SUFFIXES, band_key, stem
from lensspark.imaging.finding import FEW_PREVIEWS, with_suffix
from lensspark.imaging.glance import Glance, glance
from lensspark.imaging.kinds import CONTAINER_SUFFIXES, PARQUET_SUFFIXES, PICTURE_SUFFIXES
from lensspark.imaging.parquet_stacks import ParquetStack
from lensspark.imaging.science import is_auxiliary
from lensspark.imaging.siblings import words_of
from lensspark.imaging.stack_axes import Holds
from lensspark.imaging.stacks import ArrayStack, Stack
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.stream import distribute

Sources = dict[str, File]

_PACKED = (*CONTAINER_SUFFIXES, *PARQUET_SUFFIXES)


def are_stacks(files: list[File], sample: Sequence[Glance], options: IngestOptions) -> bool:
    """Whether `files` are read as stacks. One stack among many stamps does not make them so."""
    if with_suffix(files, _PACKED):
        return True
    if len(with_suffix(files, PICTURE_SUFFIXES)) <= FEW_PREVIEWS:
        sample = [each for each in sample if not with_suffix([each.file], PICTURE_SUFFIXES)]
    stacks = sum(each.is_stack(options.request) for each in sample)
    return bool(stacks) and 2 * stacks >= sum(
        len(each.shape) > 2 or _is_square(each) for each in sample
    )


def open_stacks(files: list[File], options: IngestOptions) -> tuple[list[Stack], list[str]]:
    """Read every stack's headers. Also gives the reason for each file that is of no use."""
    groups, skipped = _group_loose(files, options)
    groups += [{"": file} for file in with_suffix(files, _PACKED)]
    opened = distribute(partial(_open, options=options), groups)
    # The last shard of a set may be as short as a cube of bands.
    arrays = [each for each in opened if isinstance(each, ArrayStack)]
    planes = {each.shape[1:] for each in arrays if each.holds == Holds.OBJECTS}
    stacks: list[Stack] = []
    for each in opened:
        if isinstance(each, ArrayStack) and each.holds == Holds.EITHER:
            if each.shape[1:] in planes or (len(opened) == 1 and options.bands):
                each = ArrayStack.open(
                    each.sources, options.image_col, options.bands, Holds.OBJECTS
                )
            elif len(opened) == 1:
                raise InputError(
                    f"{each.files[0].path} holds {each.shape[0]} planes, which could be objects or "
                    f"the bands of one; give --bands one name for objects, or {each.shape[0]} names"
                )
        if isinstance(each, str):
            skipped.append(each)
        elif each.count:
            stacks.append(each)
            skipped += _unused(each) if isinstance(each, ArrayStack) else []
    if not stacks:
        raise InputError(skipped[-1] if skipped else f"{files[0].path} has no rows; leave it out")
    return stacks, skipped


def stack_name(file: File) -> str:
    return file.name.rpartition(".")[0] if with_suffix([file], _PACKED) else stem(file)


def _unused(stack: ArrayStack) -> list[str]:
    used = {
        "",
        *COMMON_BANDS,
        *(band_key(n.split("/")[0]) for n in (*stack.images, *stack.siblings)),
    }
    return [
        f"{file.path} is not numbers or text with a short row for each of the {stack.count:,} "
        f"images in {stack.files[0].name}; save it so, or leave it out"
        for key, file in stack.sources.items()
        if band_key(key) not in used and not is_auxiliary(key)
    ]


def _open(sources: Sources, options: IngestOptions) -> Stack | str:
    file = next(iter(sources.values()))
    try:
        if with_suffix([file], PARQUET_SUFFIXES):
            return ParquetStack.open(file, options.image_col)
        stack = ArrayStack.open(sources, options.image_col, options.bands)
        image = Glance(file, stack.shape)
        if stack.holds != Holds.OBJECTS and options.match != "name" and image.is_mosaic(None):
            raise image.refusal()
        return stack
    except InputError as fault:
        return str(fault)


def _group_loose(files: list[File], options: IngestOptions) -> tuple[list[Sources], list[str]]:
    """The .npy and FITS stacks, each with its other bands and its .npy files of labels or ids."""
    loose = [file for file in files if not with_suffix([file], _PACKED)]
    seen = [each for each in distribute(glance, loose) if each]
    seen = [each for each in seen if not is_auxiliary(stem(each.file))] or seen
    planes = {each.shape[1:] for each in seen if each.is_stack(options.request)}
    images = [e.file for e in seen if e.is_stack(options.request) or e.shape[1:] in planes]
    stamps = {each.file for each in seen if len(each.shape) > 2 or _is_square(each)}
    others = sorted(set(loose).difference(images))
    groups = _group_bands(images, options.bands)
    skipped = []
    for file in others:
        if file.name.lower().endswith(".npy") and file not in stamps:
            if owner := _owner(file, groups):
                owner[stem(file)] = file
                continue
        elif is_auxiliary(stem(file)) or (
            with_suffix([file], FITS_SUFFIXES) and file not in stamps
        ):
            continue
        skipped.append(f"{file.path} is neither a stack nor part of one; give it a run of its own")
    return groups, skipped


def _group_bands(files: list[File], wanted: tuple[str, ...] | None) -> list[Sources]:
    """Stacks whose names differ only in a band are one."""
    bands = {band_key(band) for band in (*COMMON_BANDS, *(wanted or ()))}
    alike: dict[tuple[str, ...], dict[str, File]] = defaultdict(dict)
    for file in files:
        words = re.split(r"[-_. ]", stem(file))
        band = next((word for word in reversed(words) if band_key(word) in bands), "")
        folder, suffix = file.path.removesuffix(file.name), file.name.removeprefix(stem(file))
        alike[folder, suffix, *(word for word in words if word != band)][band or stem(file)] = file
    return [
        group if len(group) > 1 else {_key(file): file for file in group.values()}
        for group in alike.values()
    ]


def _key(file: File) -> str:
    """A FITS file's arrays have names of their own."""
    return "" if with_suffix([file], FITS_SUFFIXES) else stem(file)


def _owner(file: File, groups: list[Sources]) -> Sources | None:
    """The stack in its folder with which a file shares the most of its name: `x_val`, `y_val`."""
    folder, words = file.path.removesuffix(file.name), set(words_of(stem(file)))
    shared = defaultdict(list)
    for group in groups:
        first = next(iter(group.values()))
        if first.path.removesuffix(first.name) == folder:
            shared[len(words.intersection(words_of(stem(first))))].append(group)
    closest = shared[max(shared, default=0)]
    return closest[0] if len(closest) == 1 else None


def _is_square(image: Glance) -> bool:
    return max(image.shape) <= 2 * min(image.shape)
