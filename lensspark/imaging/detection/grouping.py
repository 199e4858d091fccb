"""Joining sep's pieces into objects, each whole with its arms, arcs, ring or spikes."""

from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import sep
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.detection.significance import Places, sample

Pieces: TypeAlias = NDArray[Any]
"""The records of `sep.extract`, from a map in units of its noise."""
Rows: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

_ONE_SYSTEM_ARCSEC = 1.2
_LEAST_REACH_ARCSEC = 3.5
_RIPPLE_SIGMAS = 3.5
_LINE = np.linspace(0, 1, 12)
_TURN_DEGREES = 15
CIRCLE = np.exp(1j * np.radians(np.arange(0, 360, _TURN_DEGREES)))
# From 0 to 1 by a semicircle and by a flatter curve, on either side.
_BULGES = np.outer([0.5, 0.25, -0.25, -0.5], np.sin(np.pi * _LINE))
_BOWS = (1 - np.cos(np.pi * _LINE)) / 2 + 1j * _BULGES


def _peak_places(pieces: Pieces) -> Places:
    return np.asarray(pieces["xpeak"] + 1j * pieces["ypeak"])


def find_cores(sigmas: Floats, pieces: Pieces, pixel_scale: float) -> Rows:
    """For each piece, the one at the heart of its object. `pixel_scale` is in arcseconds."""
    places = _peak_places(pieces)
    near = max(_ONE_SYSTEM_ARCSEC / pixel_scale, 2)
    # The light around a galaxy ranks it above a brighter knot in the ring that circles it. The
    # peak counts a little, lest a speck between two galaxies outrank both.
    around, _, _ = sep.sum_circle(sigmas, places.real, places.imag, near, subpix=1)
    ranks = around * pieces["peak"].clip(0) ** 0.2
    reach = np.maximum(np.sqrt(pieces["npix"]), _LEAST_REACH_ARCSEC / pixel_scale)
    hosts, parts = _pairs(places, reach)
    hosts, parts = (rows[ranks[parts] < ranks[hosts]] for rows in (hosts, parts))
    distances = np.abs(places[parts] - places[hosts])
    joined = np.flatnonzero((distances < near) | _is_part(sigmas, pieces[parts], pieces[hosts]))
    nearest_last = joined[np.argsort(-distances[joined], kind="stable")]
    cores = np.arange(len(pieces))
    cores[parts[nearest_last]] = hosts[nearest_last]
    while (cores != cores[cores]).any():
        cores = cores[cores]
    return cores


def lies_on_ring(sigmas: Floats, peaks: Places, centres: Places) -> Mask:
    """Whether a ridge runs from each peak at least half way round a darker centre."""
    arms = (peaks - centres)[:, None]
    dips = sample(sigmas, centres[:, None] + arms * _LINE).min(1)
    floors = np.maximum(dips + _RIPPLE_SIGMAS, 0.25 * sample(sigmas, peaks))
    is_lit = sample(sigmas, centres[:, None] + arms * CIRCLE) > floors[:, None]
    return _unbroken_degrees(is_lit) >= 180


def _pairs(places: Places, reach: NDArray[np.float64]) -> tuple[Rows, Rows]:
    """Each place, beside each of those within its reach."""
    points = np.column_stack([places.real, places.imag])
    found = KDTree(points).query_ball_point(points, reach)
    firsts = np.repeat(np.arange(len(places)), [len(each) for each in found])
    return firsts, np.fromiter(chain.from_iterable(found), np.intp)


def _is_part(sigmas: Floats, parts: Pieces, hosts: Pieces) -> Mask:
    """Whether each piece belongs to its host. A neighbour is a round hill beyond a valley."""
    centre = _peak_places(hosts)[:, None]
    arm, peak = _peak_places(parts)[:, None] - centre, parts["peak"]
    dip = sample(sigmas, centre + arm * _LINE).min(1)
    circle = sample(sigmas, centre + arm * CIRCLE) / peak[:, None]
    ridge = _unbroken_degrees(circle > 0.5)

    is_embedded = np.median(circle, 1) > 0.4
    is_ripple = peak - dip < np.where(is_embedded, _RIPPLE_SIGMAS, _RIPPLE_SIGMAS / 2)
    # Bars, tilted rings and diffraction spikes are as bright on the host's far side.
    has_twin = (np.abs(circle[:, len(CIRCLE) // 2] - 1) < 0.4) & (dip > 0.25 * peak)
    # Two knots of one ring are joined by a curve that is brighter than the line between them.
    bows = sample(sigmas, centre[..., None] + arm[..., None] * _BOWS)
    is_bridge = bows.min(2) > np.maximum(dip + _RIPPLE_SIGMAS, 0.25 * peak)[:, None]
    is_bridge &= bows.max(2) < 1.2 * np.maximum(peak, hosts["peak"])[:, None]
    is_knot = is_bridge.any(1) & (hosts["peak"] < 3 * peak)

    is_thin = parts["b"] < 0.6 * parts["a"]
    return np.asarray(is_ripple | (ridge >= 150) | is_thin & ((ridge >= 60) | has_twin | is_knot))


def _unbroken_degrees(is_lit: Mask) -> Rows:
    """How far each circle is lit without a break, on the two sides of its start."""
    ahead, behind = (np.cumprod(side, 1).sum(1) for side in (is_lit[:, 1:], is_lit[:, :0:-1]))
    return np.asarray((ahead + behind) * _TURN_DEGREES)
