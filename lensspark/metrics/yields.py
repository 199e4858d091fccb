"""Inspect N, find K: a test set's rates scaled to a survey (Euclid paper, Figure 3)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lensspark.errors import InputError
from lensspark.metrics import bootstrap, curves, wording
from lensspark.metrics.counts import Counts, Scores

# The objects that each search ranked, and its grade A and B lenses. DR1's are those of ECLIPSE
# (arXiv:2611.15883). The Wide Survey is Q1, scaled by area.
_Q1_OBJECTS, _Q1_LENSES = 1_086_554, 497
_WIDE_OVER_Q1 = 14_000 / 63
_PRESETS = {
    "q1": ("Euclid Q1", _Q1_OBJECTS, _Q1_LENSES),
    "dr1": ("Euclid DR1", 68_000_000, 6_073 + 8_999),
    "wide": ("the Euclid Wide Survey", _WIDE_OVER_Q1 * _Q1_OBJECTS, _WIDE_OVER_Q1 * _Q1_LENSES),
}
# A depth is resolved if it has room for this many of the test set's non-lenses, scaled up.
_NON_LENSES_TO_RESOLVE = 10
_MOST_OBJECTS = 10**12


@dataclass(frozen=True)
class Sky:
    """The objects that a search ranks, with `ratio` non-lenses for each lens."""

    name: str
    objects: int
    ratio: float

    @classmethod
    def parse(cls, survey: str | int, ratio: float | None = None) -> Self:
        """A preset or a number of objects, at `ratio`, or else at the preset's own or Q1's."""
        text = str(survey).strip().lower()
        if text in _PRESETS:
            name, objects, lenses = _PRESETS[text]
            return cls(name, round(objects), ratio or objects / lenses - 1)
        try:
            objects = float(text.replace(",", ""))
        except ValueError:
            objects = math.nan
        if not (10 <= objects <= _MOST_OBJECTS and objects.is_integer()):
            raise InputError(
                f"survey is {survey!r}; give {', '.join(_PRESETS)}, or a whole number of objects "
                f"from 10 to {_MOST_OBJECTS:.0e}"
            )
        return cls("the survey", int(objects), ratio or _Q1_OBJECTS / _Q1_LENSES - 1)

    @property
    def lenses(self) -> float:
        return self.objects / (1 + self.ratio)

    @property
    def non_lenses(self) -> float:
        return self.objects - self.lenses

    def depths(self, inspect: Sequence[int] = ()) -> list[int]:
        """`inspect`, checked. By default, the five largest powers of ten up to a tenth of all."""
        for depth in inspect:
            if not 1 <= depth <= self.objects:
                raise InputError(
                    f"inspect is {depth:,}; give from 1 to {self.objects:,}, the objects in "
                    f"{self.name}, or another --survey"
                )
        powers = range(int(math.log10(self.objects)))
        return sorted(map(int, set(inspect))) or [10**power for power in powers[-5:]]

    def __str__(self) -> str:
        ratio = wording.spell_ratio(self.ratio)
        return f"{self.name} ({self.objects:,} objects, {self.lenses:,.0f} lenses at {ratio})"


def completeness_at(counts: Counts, sky: Sky, depths: Scores) -> Scores:
    """The share of lenses among the best `depths` objects of `sky`, with ties in random order."""
    false, true = curves.roc(counts)
    return curves.along(sky.lenses * true + sky.non_lenses * false, true, depths)


class Forecast(wording.Figures):
    """The lenses to expect from inspecting the top of a ranking, for each depth in `inspect`.

    Attributes:
        resolution: The least depth that the test set has enough non-lenses to measure. At a
            lesser one, `found` is None and only the interval stands.
    """

    def __init__(
        self,
        counts: Counts,
        sky: Sky,
        inspect: Sequence[int] = (),
        left_out: Mapping[str, int] | None = None,
    ) -> None:
        self.counts, self.sky = counts, sky
        self.resolution = math.ceil(_NON_LENSES_TO_RESOLVE * sky.non_lenses / counts.non_lenses)
        depths = sky.depths(inspect)
        self._figures = {
            "survey": {"objects": sky.objects, "lenses": sky.lenses, "ratio": sky.ratio},
            "lenses": counts.lenses,
            "non_lenses": counts.non_lenses,
            "left_out": dict(left_out or {}),
            "resolution": self.resolution,
            "yields": list(map(self._yield, depths, *self.curve(np.array(depths, float)).tolist())),
        }

    def curve(self, depths: Scores) -> Scores:
        """The lenses found at each depth, and their interval's low and high end: (3, depths)."""

        def measure(counts: Counts) -> dict[str, Scores]:
            return {"share": completeness_at(counts, self.sky, depths)}

        ends = bootstrap.intervals(self.counts, measure)["share"]
        return np.minimum(
            self.sky.lenses * np.vstack([measure(self.counts)["share"], ends]), depths
        )

    def rows(self) -> list[tuple[str, ...]]:
        """A header and a row for each depth, as text."""
        rows: list[tuple[str, ...]] = [
            ("Inspect", "Find", "95% interval", "Completeness", "Purity")
        ]
        for each in self.yields:
            depth, found = each["inspect"], each["found"]
            interval = " to ".join(map(_spell_count, each["interval"]))
            if found is None:
                rows.append((f"{depth:,}", "unresolved", interval, "", ""))
            else:
                shares = (f"{share:.1%}" for share in (found / self.sky.lenses, found / depth))
                rows.append((f"{depth:,}", _spell_count(found), interval, *shares))
        return rows

    @property
    def caveat(self) -> str | None:
        """What to say if the test set is too small for some of the depths."""
        unresolved = [each for each in self.yields if each["found"] is None]
        if not unresolved:
            return None
        stands_for, deepest = _spell_count(self.sky.non_lenses / self.non_lenses), unresolved[-1]
        return (
            f"Too few non-lenses: each of the test set's {self.non_lenses:,} stands for "
            f"{stands_for} in the survey, so depths under {self.resolution:,} are unresolved. "
            f"A depth of {deepest['inspect']:,} needs {deepest['non_lenses_needed']:,} labelled "
            "non-lenses."
        )

    def _yield(self, depth: int, found: float, low: float, high: float) -> dict[str, Any]:
        return {
            "inspect": depth,
            "found": found if depth >= self.resolution else None,
            "interval": [low, high],
            "non_lenses_needed": math.ceil(_NON_LENSES_TO_RESOLVE * self.sky.non_lenses / depth),
        }

    def __repr__(self) -> str:
        lines = wording.spell_counted(self.lenses, self.non_lenses, self.left_out)
        lines += [f"Projected to {self.sky}", *wording.align(self.rows())]
        return "\n".join([*lines, self.caveat] if self.caveat else lines)


def _spell_count(count: float) -> str:
    return f"{count:,.0f}" if count >= 9.95 or count < 0.05 else f"{count:.1f}"
