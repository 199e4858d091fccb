"""A fitted ensemble: its JSON file, and its scores."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveFloat, model_validator
from scipy.special import expit
from xxhash import xxh64_hexdigest

from lensspark.catalog.matching import Objects
from lensspark.errors import InputError, Status
from lensspark.metrics.calibration import FEWEST_OF_A_CLASS, Calibration, has_enough, pattern_of
from lensspark.saving import replacing
from lensspark.settings import Settings
from lensspark.spark.measuring.members import Member
from lensspark.storage.schemas import FORMAT_VERSION, SCORES, assemble, cutout_columns
from lensspark.stores import AnyPath, PathName, any_path
from lensspark.workflows.ensembles.sample import Sample, scores_of

_MOST_PATTERNS = 32
_OBJECT = cutout_columns("id", "ra", "dec")


class FittedOn(Settings):
    id: list[str]
    ra: list[float | None]
    dec: list[float | None]


class Fit(Settings):
    """All that is needed to apply an ensemble again. `members` are their `Member.key`."""

    format_version: Literal[1] = 1
    members: tuple[str, ...]
    ratio: PositiveFloat
    calibration: Calibration
    fitted_on: FittedOn

    @classmethod
    def of(cls, sample: Sample, members: Sequence[Member], ratio: float) -> Self:
        used = ~sample.is_held_out
        scores, is_lens = sample.scores[used], sample.is_lens[used]
        for member, column in zip(members, scores.T, strict=True):
            if not has_enough(known := is_lens[~np.isnan(column)]):
                raise InputError(
                    f"{member.name} scores {known.sum():,} lenses and {(~known).sum():,} "
                    f"non-lenses that can be fitted on, and {FEWEST_OF_A_CLASS} of each are "
                    "needed. Score labelled objects that no member trained on, give --labels, "
                    "lower --holdout, or, if its ids differ, give --match position"
                )
        commonest = sorted(sample.patterns, key=lambda each: (-sample.patterns[each], each))
        is_logit = [member.is_logit for member in members]
        return cls(
            members=tuple(member.key for member in members),
            ratio=ratio,
            calibration=Calibration.fit(scores, is_lens, is_logit, commonest[:_MOST_PATTERNS]),
            fitted_on=FittedOn(**sample.objects.filter(used).select(_OBJECT.names).to_pydict()),
        )

    @classmethod
    def load(cls, file: PathName) -> Self:
        path = any_path(file)
        try:
            values = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"{file} is not the JSON that `ensemble` saves: {error}") from None
        return cls.parse(values, f"{file} is not the JSON that `ensemble` saves")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        try:
            self.calibration.evidence(np.zeros((1, len(self.members))))
            pa.table(dict(self.fitted_on), _OBJECT)
        except (IndexError, ValueError):
            raise ValueError("its parts do not fit together; restore it or fit again") from None
        return self

    def save(self, file: AnyPath) -> None:
        with replacing(file) as draft:
            draft.write_text(self.model_dump_json() + "\n")

    @property
    def fingerprint(self) -> str:
        return xxh64_hexdigest(self.model_dump_json().encode())

    def scorer(self) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
        """From joined rows to rows of `SCORES`."""
        fitted_on = Objects(pa.table(dict(self.fitted_on), _OBJECT))
        calibration, count, prior = self.calibration, len(self.members), -math.log(self.ratio)
        constants = {"model": self.fingerprint, "format_version": FORMAT_VERSION}
        missed = [f"missed by {number} of {count} members" for number in range(1, count)]

        def score(batch: pa.RecordBatch) -> pa.RecordBatch:
            scores, is_nameless = scores_of(batch, count), batch["id"].is_null()
            logits = np.where(is_nameless, np.nan, calibration.evidence(scores) + prior)
            is_scored, missing = ~np.isnan(logits), count - np.bitwise_count(pattern_of(scores))
            has_reason = pc.not_equal(batch["status"], Status.OK.value).fill_null(False)
            reason = pc.if_else(is_nameless, Status.MISSING_ID.value, Status.NO_SCORE.value)
            reason = pc.if_else(has_reason, batch["status"], reason)
            details = pa.array([None, *missed, None], pa.string()).take(missing)
            columns = {
                "status": pc.if_else(is_scored, Status.OK.value, reason),
                "detail": pc.if_else(is_scored, details, batch["detail"]),
                "logit": logits,
                "score": expit(logits),
                "trained_on": pc.or_kleene(
                    fitted_on.find(batch) >= 0, batch["trained_on"]
                ).fill_null(False),
            }
            return assemble(SCORES, batch, columns | constants)

        return score
