"""The side of a square cutout, in pixels or as an angle."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from lensspark.errors import InputError, Status, Unusable

_ARCSECONDS = {"arcsec": 1, '"': 1, "″": 1, "arcmin": 60, "'": 60, "′": 60}
_NUMBER_AND_UNIT = re.compile(r"(\d+\.?\d*|\.\d+)\s*(.*)")


@dataclass(frozen=True)
class Size:
    value: float
    unit: Literal["px", "arcsec"]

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
                f"the image states no pixel scale to measure {self} by; give --size in pixels",
            )
        return max(1, round(self.value / pixel_scale))

    def __str__(self) -> str:
        return f"{self.value:.12g}{self.unit}"
