"""Ids for files: from their names, from their folders where names repeat, or from a catalogue."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensspark.batches import Batches, Lookup
from lensspark.files import File
from lensspark.imaging.classes import label_of_class
from lensspark.imaging.science import without_science_word
from lensspark.imaging.stamps import stem
from lensspark.spark.locations import locate
from lensspark.spark.stream import LIGHT_EFFORT, Stream
from lensspark.spark.tables import find_table
from lensspark.storage.pending import has_value
from lensspark.storage.schemas import cutout_columns

Stamp = tuple[str, tuple[File, ...]]

_SLASH = re.compile(r"[/\\]")


def distinct_names(
    names: Sequence[str], paths: Sequence[str], out: str, endings: Sequence[str] | None = None
) -> list[str]:
    """`names`, each under as many of its folders as tell them all apart: `lenses/1`.

    A file that the table `out` already holds keeps its name, whatever has come or gone beside it.
    `endings` are what follows each name in an id.
    """
    is_repeated = len(set(names)) < len(names)
    parents = {path.rsplit("/", 2)[-2].removesuffix(".zip") for path in paths}
    if not is_repeated and all(label_of_class(parent) is None for parent in parents):
        return list(names)
    folders = list(map(_folders, paths))

    def under(depth: int) -> list[str]:
        pairs = zip(folders, names, strict=True)
        return ["/".join([*folder[max(len(folder) - depth, 0) :], name]) for folder, name in pairs]

    forms, most = [under(0)], len(set(zip(folders, names, strict=True)))
    while len(set(forms[-1])) < most:
        forms.append(under(len(forms)))
    chosen, depth = list(forms[-1]), len(forms) - 1
    forms += [under(depth + 1), under(depth + 2)]
    ends = endings or [""] * len(names)
    stored = _stored_files(
        [n + end for form in forms for n, end in zip(form, ends, strict=True)], out
    )
    for form_depth, form in enumerate(forms if stored else ()):
        copies = Counter(form)
        for row, name in enumerate(form):
            if (key := name + ends[row]) not in stored:
                continue
            # Scores that were made from a cutout table have no file.
            file, parts = stored[key], max(depth, form_depth, 1)
            if (copies[name] == 1 and (not file or depth == 0)) or (
                file and _folders(file)[-parts:] == folders[row][-parts:]
            ):
                chosen[row] = name
    return chosen


def _stored_files(ids: list[str], out: str) -> dict[str, str | None]:
    """For those of `ids` that have pixels or a score in `out`, the file that they came from."""
    if not out or (table := find_table(locate(out))) is None:
        return {}
    schema = cutout_columns("id", "file", "status")
    rows = table.look_up(Lookup(pa.table({"id": ids})), schema, LIGHT_EFFORT).gather()
    rows = rows.filter(has_value(rows))
    return dict(zip(rows["id"].to_pylist(), rows["file"].to_pylist(), strict=True))


def name_by_catalog(
    stamps: Sequence[Stamp], catalog: Stream, out: str
) -> tuple[list[Stamp], float]:
    """Stamps under the form of their name that most ids have, and the share of ids that do."""
    groups = [group for _, group in stamps]
    forms = [
        [name for name, _ in stamps],
        [stem(group[0]) for group in groups],
        [group[0].name for group in groups],
        [without_science_word(name) for name, _ in stamps],
    ]
    names = [pa.array(form) for form in forms]
    known = pa.concat_arrays(names).unique()

    def count(batches: Batches) -> tuple[NDArray[np.int64], list[str]]:
        totals, paths = np.zeros(1 + len(names), np.int64), []
        for batch in batches:
            ids = batch["id"]
            totals += [len(ids), *(pc.is_in(ids, form).true_count for form in names)]
            ids = ids.filter(pc.match_substring_regex(ids, _SLASH.pattern))
            ends = pc.replace_substring_regex(ids, f"^.*{_SLASH.pattern}", "")
            paths += ids.filter(pc.is_in(ends, known)).to_pylist()
        return totals, paths

    counted = catalog.scan(["id"]).reduce(count)
    rows, *matches = sum((totals for totals, _ in counted), count([])[0])
    best = int(np.argmax(matches))
    chosen, matched = forms[best], matches[best]
    files = [group[0].path for group in groups]
    if by_path := _match_paths([path for _, paths in counted for path in paths], files, forms):
        others = distinct_names(chosen, files, out)
        chosen = [by_path.get(row, name) for row, name in enumerate(others)]
        matched += len(by_path)
    return list(zip(chosen, groups, strict=True)), min(matched / max(rows, 1), 1)


def _match_paths(ids: list[str], paths: Sequence[str], forms: list[list[str]]) -> dict[int, str]:
    """For each stamp, the longest of `ids` that its path ends in."""
    listed = {(*_folders(name), _SLASH.split(name)[-1]): name for name in ids}
    lengths = sorted(set(map(len, listed)), reverse=True)
    matched = {}
    for row, path in enumerate(paths if listed else ()):
        folders = _folders(path)
        ends = ((*folders, form[row])[-length:] for length in lengths for form in forms)
        if name := next(filter(None, map(listed.get, ends)), None):
            matched[row] = name
    return matched


def _folders(path: str) -> tuple[str, ...]:
    """A zip archive counts as the folder that it unpacks to."""
    parts = _SLASH.split(path)[:-1]
    return tuple(part.removesuffix(".zip") for part in parts if part not in ("", ".", ".."))
