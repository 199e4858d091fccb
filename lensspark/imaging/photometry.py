"""From a FITS header to linear flux and its AB zero point."""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from astropy import units

from lensspark.imaging.bands import plain_band
from lensspark.imaging.cutouts import Pixels

Cards = Any  # A ChainMap of an image's header and its primary one.

# MAGZPT is not among them: it is for a second of exposure, and most often Vega.
_ZERO_POINT_KEYWORDS = ("MAGZERO", "MAGZP", "PHOTZP", "ZEROPT", "ZEROPNT", "ZPAB", "ZP")
_NO_ZERO_POINT = 90  # Pipelines write 99 or -99 where the fit failed.
_JANSKY_ZERO_POINT = 8.9
_NANOMAGGY_ZERO_POINT = 22.5
_NANOMAGGY = re.compile(r"nanomagg(y|ie|ies)|nmgy|nmgypp", re.IGNORECASE)
_JANSKY = re.compile(r"(nano|micro|milli|mega|[numµ]?)(jy|janskys?)", re.IGNORECASE)
_PREFIXES = {"nano": "n", "micro": "u", "µ": "u", "milli": "m", "mega": "M", "n": "n", "u": "u"}
_WHOLE_EXPOSURE_UNITS = ("electrons", "counts", "dn")
_TWO_MASS_BANDS = ("J", "H", "K", "KS")
_WISE_BANDS = ("W1", "W2", "W3", "W4")


class Softening(NamedTuple):
    """Pan-STARRS stores its stacks as asinh magnitudes, with these two cards."""

    bsoften: float
    boffset: float

    @classmethod
    def stated(cls, cards: Cards) -> "Softening | None":
        bsoften = _number(cards, "BSOFTEN")
        return cls(bsoften, _number(cards, "BOFFSET") or 0.0) if bsoften else None

    def to_flux(self, stored: Pixels) -> Pixels:
        with np.errstate(over="ignore"):
            sinh = np.sinh(np.asarray(stored, np.float32) * (0.4 * math.log(10)))
            return np.asarray(self.boffset + 2 * self.bsoften * sinh)


def zero_point(cards: Cards, band: str | None, pixel_scale: float | None) -> float | None:
    """The AB magnitude of a source whose pixels sum to 1; None unless the header settles it.

    Args:
        pixel_scale: Arcseconds per pixel, by which a surface brightness becomes a flux.
    """
    if _is_vega(cards, plain_band(band or "")):
        return None
    # The unit comes first: tools that convert pixels to Jy leave the old keyword behind.
    unit = str(cards.get("BUNIT") or "").strip()
    if _NANOMAGGY.fullmatch(unit.partition("/pix")[0]):
        return _NANOMAGGY_ZERO_POINT
    if _JANSKY.search(unit) and "beam" not in unit.lower():
        steradians = _number(cards, "PIXAR_SR") or math.radians((pixel_scale or 0) / 3600) ** 2
        return _zero_point_of_unit(unit, steradians)
    for keyword in _ZERO_POINT_KEYWORDS:
        if (stated := _number(cards, keyword)) is not None and abs(stated) < _NO_ZERO_POINT:
            comment = next(header.comments[keyword] for header in cards.maps if keyword in header)
            return None if "vega" in comment.lower() else stated
    return _from_pipeline(cards, unit.lower())


def _from_pipeline(cards: Cards, unit: str) -> float | None:
    """By the conventions of the HSC and Rubin pipelines, of HST, and of Pan-STARRS."""
    if flux := _positive(cards, "FLUXMAG0"):
        return round(2.5 * math.log10(flux), 6)
    seconds = _positive(cards, "EXPTIME")
    density, pivot = _positive(cards, "PHOTFLAM"), _positive(cards, "PHOTPLAM")
    if density and pivot:
        for_a_second = -2.5 * math.log10(density * pivot**2) - 2.408
        if unit not in _WHOLE_EXPOSURE_UNITS:
            return for_a_second
    elif (for_a_second := _number(cards, "FPA.ZP") or 0) == 0:
        return None
    return seconds and for_a_second + 2.5 * math.log10(seconds)


def _is_vega(cards: Cards, band: str | None) -> bool:
    system = str(cards.get("PHOTSYS") or cards.get("MAGSYS") or "").upper()
    if system:
        return "VEGA" in system
    is_wise = band in _WISE_BANDS or cards.get("TELESCOP") == "WISE"
    return is_wise or ("MAGZP" in cards and band in _TWO_MASS_BANDS)


@lru_cache(maxsize=64)
def _zero_point_of_unit(unit: str, steradians: float) -> float | None:
    """Of `10.0*nanoJansky`, `uJy/pixel` or `MJy/sr`, with pixels of this solid angle."""
    spelled = _JANSKY.sub(lambda jansky: f"{_PREFIXES.get(jansky[1].lower(), jansky[1])}Jy", unit)
    spelled = re.sub(r"(?i)/\s*pix(els?)?", "", re.sub(r"(?i)\b(sr|ster)\b", "sr", spelled))
    parsed = units.Unit(spelled, parse_strict="silent")
    if isinstance(parsed, units.UnrecognizedUnit):
        return None
    for flux in (1 * parsed, steradians * units.sr * parsed):
        if flux.unit.is_equivalent(units.Jy) and flux.value:
            return round(_JANSKY_ZERO_POINT - 2.5 * math.log10(flux.to_value(units.Jy)), 6)
    return None


def _number(cards: Cards, keyword: str) -> float | None:
    try:
        value = float(str(cards.get(keyword)))  # Some pipelines write their numbers as text.
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _positive(cards: Cards, keyword: str) -> float | None:
    return max(_number(cards, keyword) or 0, 0) or None
