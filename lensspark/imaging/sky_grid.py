"""Where a tile's pixels lie on the sky. Positions are ICRS degrees; pixels count from 0."""

import re
import warnings
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS, NoConvergence
from astropy.wcs.utils import wcs_to_celestial_frame
from numpy.typing import NDArray

from lensspark.sphere import unit_vectors

Doubles: TypeAlias = NDArray[np.float64]

_WCS_KEYWORD = re.compile(
    r"(CTYPE|CUNIT|CRVAL|CRPIX|CDELT|CROTA)[12]|(CD|PC)([12]_[12]|00[12]00[12])|PV[12]_\d+|PROJP\d"
    r"|LONPOLE|LATPOLE|RADEC?SYS|EQUINOX|EPOCH"
    r"|WAT[12]_\d+"  # IRAF's TNX and ZPX
    r"|AMD[XY]\d+|PPO\d|PLT(RA[HMS]|DEC(SN|[DMS]))|CNPIX[12]|[XY]PIXELSZ|PLATEID"  # the DSS
)
_WCS_OR_SIP_KEYWORD = re.compile(rf"{_WCS_KEYWORD.pattern}|[AB]P?_(ORDER|\d+_\d+)")
_DRIZZLE_KEYWORDS = ("NDRIZIM", "NDRIZ", "D001VER", "D001DATA", "DRIZKERN", "DRIZPIXF")
_LANDMARKS = [0, 8, 40, 72, 80]  # The corners and centre of `sample_pixels`.
_WHOLE_SKY = 2.0
_ROUND_TRIP_PIXELS = 0.05


class Footprint(NamedTuple):
    """Where an image lies, in unit vectors.

    Attributes:
        centre, radius: A ball that holds every pixel.
        landmarks: Its corners and centre, end to end. Images on one grid share them.
    """

    centre: tuple[float, float, float]
    radius: float
    landmarks: Doubles


def pack_wcs(header: fits.Header, inherited: Mapping[str, Any]) -> bytes:
    """The cards that define an image's celestial WCS, digit for digit, in a few hundred bytes.

    Args:
        inherited: Its cards together with those of the primary header.
    """
    # Drizzling removes the distortion, and some tools leave its cards behind.
    is_stale = has_stray_sip(header) and is_drizzled(inherited)
    kept = _WCS_KEYWORD if is_stale else _WCS_OR_SIP_KEYWORD
    cards = (card.image for card in header.cards if kept.fullmatch(card.keyword))
    return zlib.compress("".join(cards).encode())


def shift_wcs(packed: bytes, top: int, left: int) -> bytes:
    """That of the part of an image that starts at this row and column."""
    header = _unpack(packed)
    for axis, start in ((1, left), (2, top)):
        if f"CNPIX{axis}" in header:
            header[f"CNPIX{axis}"] += start
        header[f"CRPIX{axis}"] = header.get(f"CRPIX{axis}", 0.0) - start
    return pack_wcs(header, {})


def _unpack(packed: bytes) -> fits.Header:
    return fits.Header.fromstring(zlib.decompress(packed).decode())


def has_stray_sip(header: fits.Header) -> bool:
    """Whether it has SIP's coefficients, though its projection does not call for them."""
    return "A_ORDER" in header and not str(header.get("CTYPE1")).endswith("-SIP")


def is_drizzled(cards: Mapping[str, Any]) -> bool:
    return any(keyword in cards for keyword in _DRIZZLE_KEYWORDS)


def sample_pixels(shape: tuple[int, int]) -> tuple[Doubles, Doubles]:
    """x and y of a 9 × 9 lattice that spans an image from edge to edge."""
    y, x = np.meshgrid(*(np.linspace(-0.5, length - 0.5, 9) for length in shape))
    return x.ravel(), y.ravel()


class SkyGrid:
    """The WCS that `pack_wcs` kept. Raises ValueError unless it is equatorial or galactic."""

    def __init__(self, packed: bytes) -> None:
        header = _unpack(packed)
        if has_stray_sip(header):  # astropy applies them either way, but logs a page of advice.
            for axis in {"CTYPE1", "CTYPE2"}.intersection(header):
                header[axis] = f"{header[axis][:8]}-SIP"
        with warnings.catch_warnings(action="ignore"):
            self._wcs = WCS(header)
        if self._wcs.wcs.lngtyp not in ("RA", "GLON"):
            raise ValueError("its axes are neither equatorial nor galactic")
        self._frame = wcs_to_celestial_frame(self._wcs)
        self._axes = [self._wcs.wcs.lng, self._wcs.wcs.lat]

    def to_sky(self, x: Doubles, y: Doubles) -> tuple[Doubles, Doubles]:
        """RA and Dec of pixel positions; NaN beyond the projection's edge."""
        lon, lat = self._wcs.all_pix2world(np.column_stack([x, y]), 0).T[self._axes]
        if self._frame.name == "icrs":
            return lon, lat
        sky = SkyCoord(lon, lat, unit="deg", frame=self._frame).icrs
        return sky.ra.deg, sky.dec.deg

    def to_pixels(self, ra: Doubles, dec: Doubles, pixel_scale: float) -> tuple[Doubles, Doubles]:
        """x and y of sky positions; NaN where no pixel maps back to the position."""
        if self._frame.name != "icrs":
            sky = SkyCoord(ra, dec, unit="deg").transform_to(self._frame).spherical
            ra, dec = sky.lon.deg, sky.lat.deg
        world = np.column_stack([ra, dec])[:, self._axes]
        tolerance = _ROUND_TRIP_PIXELS * np.radians(pixel_scale / 3600)
        with warnings.catch_warnings(action="ignore"):
            pixels = self._invert(world, tolerance)
            # wcslib gives up on a whole array at the first point that it cannot undistort.
            for row in np.flatnonzero(np.isnan(pixels[:, 0])):
                pixels[row] = self._invert(world[[row]], tolerance)
        return pixels[:, 0], pixels[:, 1]

    def footprint(self, shape: tuple[int, int]) -> Footprint:
        """That of an image shaped (y, x)."""
        vectors = unit_vectors(*self.to_sky(*sample_pixels(shape)))
        landmarks = np.nan_to_num(vectors[_LANDMARKS]).ravel()
        if np.isnan(vectors).any():
            return Footprint((0.0, 0.0, 0.0), _WHOLE_SKY, landmarks)
        centre = vectors[len(vectors) // 2]
        radius = np.linalg.norm(vectors - centre, axis=1).max()
        # An edge may bulge between samples.
        return Footprint(tuple(centre.tolist()), 1.02 * float(radius), landmarks)

    def pixel_scale(self, shape: tuple[int, int]) -> float:
        """Arcseconds per pixel, in the middle of an image shaped (y, x)."""
        x, y = np.array([[0, 1, 0], [0, 0, 1]]) + np.array(shape[::-1])[:, None] / 2
        middle, right, up = unit_vectors(*self.to_sky(x, y))
        return float(
            np.degrees(np.linalg.norm(np.cross(right - middle, up - middle)) ** 0.5) * 3600
        )

    def _invert(self, world: Doubles, tolerance: float) -> Doubles:
        try:
            pixels: Doubles = self._wcs.all_world2pix(
                world, 0, tolerance=1e-8, maxiter=50, adaptive=True, quiet=True
            )
            back = self._wcs.all_pix2world(pixels, 0)
        except (NoConvergence, ValueError):
            return np.full_like(world, np.nan)
        # A solver that did not converge can land anywhere, the image included.
        miss = unit_vectors(*back.T[self._axes]) - unit_vectors(*world.T[self._axes])
        pixels[~(np.linalg.norm(miss, axis=1) < tolerance)] = np.nan
        return pixels


@lru_cache(maxsize=4096)
def sky_grid(packed: bytes) -> SkyGrid:
    return SkyGrid(packed)
