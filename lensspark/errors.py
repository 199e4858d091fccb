"""What can go wrong: with a whole request, or with one object."""

from enum import StrEnum


class InputError(ValueError):
    """A request that cannot be served. The message names the file, the value and the remedy."""


class Status(StrEnum):
    """Whether an object has pixels and a score, or why not."""

    OK = "ok"
    BLANK = "blank"
    UNREADABLE = "unreadable"
    WRONG_SHAPE = "wrong_shape"
    MISSING_BAND = "missing_band"
    LOW_COVERAGE = "low_coverage"
    MISSING_ID = "missing_id"
    DUPLICATE_ID = "duplicate_id"
    NO_IMAGE = "no_image"
    NO_POSITION = "no_position"
    OFF_TILES = "off_tiles"
    WRONG_SCALE = "wrong_scale"
    NO_ARC = "no_arc"
    NO_SCORE = "no_score"


# A model may need only the bands, or the middle, that a stamp with low coverage has.
WITH_PIXELS = (Status.OK, Status.LOW_COVERAGE)


class Unusable(InputError):
    """Pixels that cannot be used. A run records the status and goes on with the other objects."""

    def __init__(self, status: Status, detail: str) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class UnreadableFile(InputError):
    """One file of a table is damaged or gone. Scoring names it and goes on with the others."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, " ".join(reason.split()))
        self.path, self.reason = self.args

    def __str__(self) -> str:
        return f"{self.path} cannot be read: {self.reason}"
