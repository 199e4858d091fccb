"""Labels from the names of classes, where those plainly say lens or non-lens."""

import re
from collections.abc import Sequence
from functools import lru_cache
from posixpath import commonpath

_NEUTRAL = re.compile(
    r"train(ing)?|test(ing)?|val(id|idation)?|images?|imgs?|stamps?|cutouts?|data|set|samples?"
    r"|examples?|class|real|mocks?|sims?|simulated|strong|known|fits|png|jpe?g|npy|[a-z]?\d+"
)
_LENS = r"(strong)?lens(es|ed|ing)?"
_LABELS = {
    1: re.compile(rf"(is|with)?{_LENS}|pos(itives?)?"),
    0: re.compile(rf"(no|non|not|nota|un|without){_LENS}|neg(atives?)?"),
}


@lru_cache(maxsize=4096)
def label_of_class(name: str) -> int | None:
    """1 for `train_lenses` or `positive`, 0 for `NonLens` or `no_lens`, None for `candidates`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)
    said = "".join(word for word in map(str.lower, words) if not _NEUTRAL.fullmatch(word))
    return next((label for label, form in _LABELS.items() if form.fullmatch(said)), None)


def labels_of_folders(paths: Sequence[str]) -> list[int | None] | None:
    """Each file's label, from the nearest folder that names a class.

    None unless both classes are there: a lone folder called `lenses` may hold a whole search.
    """
    folders = [f"/{path}".replace("//", "/").rpartition("/")[0] for path in paths]
    distinct = set(folders)
    shared = len(commonpath([f"{folder}/" for folder in distinct]))
    labels = {}
    for folder in distinct:
        names = reversed(folder[shared:].replace(".zip", "").split("/"))
        labels[folder] = next((n for n in map(label_of_class, names) if n is not None), None)
    return [labels[folder] for folder in folders] if {0, 1} <= {*labels.values()} else None
