"""The side of a square cutout, in pixels or as an angle."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from lensspark.errors import InputError, Status, Unusable

MAX_PIXELS = 4096
MAX_ARCSECONDS = 3600
_ARCSECONDS = {"arcsec": 1, '"': 1, "″": 1, "arcmin": 60, "'": 60, "′": 60}
_NUMBER_AND_UNIT = re.compile(r"(\d+\.?\d*|\.\d+)\s*(.*)")


@dataclass(frozen=True)
class Size:
    value: float
    unit: Literal["px", "arcsec"]

    def __post_init__(self) -> None:
        if self.value > (MAX_PIXELS if self.unit == "px" else MAX_ARCSECONDS):
            raise InputError(
                f"size {self} is over the limit of {MAX_PIXELS:,} px or {MAX_ARCSECONDS:,} arcsec; "
                "give a smaller --size"
            )

    @classmethod
    def parse(cls, size: "int | str | Size") -> Self:
        """Read 41, "41", "41px", "10arcsec", '10"' or "1arcmin"."""
        match = _NUMBER_AND_UNIT.fullmatch(str(size).strip().lower())
        value, unit = (float(match[1]), match[2]) if match else (0.0, "")
        if value > 0 and unit in _ARCSECONDS:
            return cls(value * _ARCSECONDS[unit], "arcsec")
        if value > 0 and unit in ("", "px") and value.is_integer():
            return cls(int(value), "px")
        raise InputError(
            f"size {size!r} is not a whole number of pixels or an angle above zero; "
            "write it like 41, 10arcsec or 1arcmin"
        )

    def pixels(self, pixel_scale: float | None) -> int:
        """The side in whole pixels, at `pixel_scale` arcseconds per pixel."""
        if self.unit == "px":
            return int(self.value)
        if pixel_scale is None:
            raise Unusable(
                Status.WRONG_SCALE,
                f"the image states no pixel scale to measure {self} by; give --pixel-scale, "
                "or --size in pixels",
            )
        side = max(1, round(self.value / pixel_scale))
        if side > MAX_PIXELS:
            raise Unusable(
                Status.WRONG_SHAPE,
                f"size {self} is {side:,} px at {pixel_scale}″ per pixel, over the limit of "
                f"{MAX_PIXELS:,} px; give a smaller --size",
            )
        return side

    def __str__(self) -> str:
        return f"{self.value:.12g}{self.unit}"
