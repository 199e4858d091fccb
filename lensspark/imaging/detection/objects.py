"""The objects in one image, and their measurements."""

from typing import Any, TypeAlias

import numpy as np
import sep
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.detection.edges import STEPS, measure_clearance, rises_to_edge
from lensspark.imaging.detection.grouping import CIRCLE, Pieces, Rows, find_cores, lies_on_ring
from lensspark.imaging.detection.significance import Places, Significance, sample
from lensspark.imaging.detection.stars import find_stars
from lensspark.imaging.sky_grid import Doubles

Columns: TypeAlias = dict[str, NDArray[Any]]

_THRESHOLD_SIGMAS = 4.0
_LEAST_SNR = 6.0
# Low enough to part a galaxy from a bright star. What it splits too finely is joined again.
_DEBLEND_CONTRAST = 1e-6
# sep slices a blend at levels that are even in the logarithm. Lifting the map moves levels from
# the wide outskirts, where they cost most and find only noise, to where galaxies meet.
_LIFT_SIGMAS = 30
_LEVELS = 24
_MOST_BRANCHES = 1 << 14  # Of one blend. sep numbers them in 16 bits.
_SPECK_RADIUS = 0.55  # A hot pixel holds half of its light within 0.5 px.


def find_objects(pixels: Floats, pixel_scale: float, rows: range, columns: range) -> Columns:
    """Detect and measure what `pixels` (band, y, x) show, overwriting them.

    Args:
        pixel_scale: Arcseconds.
        rows, columns: Where an object's centre must lie.

    Returns:
        Arrays with a row for each object, and lengths in pixels: its centre `x`, `y`; its peak
        pixel `x_peak`, `y_peak`; `flux`, shaped (n, band); the half-light `radius`; `axis_ratio`;
        `snr`; `is_star`; and `clearance`, about how far the data reach on all sides, up to 48.
    """
    image = Significance.of(pixels)
    pieces, numbers = _extract(image.sigmas)
    cores = find_cores(image.sigmas, pieces, pixel_scale)
    found = _join(pieces, cores)
    found["snr"] = _measure_snr(image, found)
    found = take(found, found["snr"] >= _LEAST_SNR)

    found["x"], found["y"] = _find_centres(image, found)
    found = take(found, _is_in(found["x"], columns) & _is_in(found["y"], rows))
    found["clearance"] = measure_clearance(image, _places(found, "peak"))
    found = take(found, ~_is_wing(image, found))
    found |= _measure_light(image, found, np.append(0, cores + 1).astype(np.int32)[numbers])
    found = take(found, found["radius"] > _SPECK_RADIUS)
    found["axis_ratio"] = found["b"] / found["a"]
    found["is_star"] = find_stars(
        image.sharp, *(found[name] for name in ("x", "y", "radius", "axis_ratio", "snr"))
    )
    return found


def take(columns: Columns, rows: NDArray[Any]) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _is_in(positions: Doubles, span: range) -> NDArray[np.bool_]:
    return (positions >= span.start) & (positions < span.stop)


def _places(found: Columns, kind: str) -> Places:
    return np.asarray(found[f"x_{kind}"] + 1j * found[f"y_{kind}"])


def _extract(sigmas: Floats) -> tuple[Pieces, NDArray[np.int32]]:
    """sep's pieces, and a map of their numbers, from 1."""
    sep.set_extract_pixstack(np.count_nonzero(sigmas > 0.99 * _THRESHOLD_SIGMAS) + 1000)
    sep.set_sub_object_limit(_MOST_BRANCHES)
    pieces, numbers = sep.extract(
        sigmas + np.float32(_LIFT_SIGMAS),
        _THRESHOLD_SIGMAS + _LIFT_SIGMAS,
        deblend_nthresh=_LEVELS,
        filter_kernel=None,
        deblend_cont=_DEBLEND_CONTRAST,
        clean=False,
        segmentation_map=True,
    )
    pieces["flux"] -= _LIFT_SIGMAS * pieces["npix"]
    # sep deals a blend's outskirts out among its pieces, so the brightest pixel that a piece gets
    # can lie on another's slope. Its centre of light is measured before that.
    peaks, means = pieces["xpeak"] + 1j * pieces["ypeak"], pieces["x"] + 1j * pieces["y"]
    is_astray = _climb(sigmas, peaks) != peaks
    peaks[is_astray] = _climb(sigmas, _climb(sigmas, means[is_astray].round()))
    pieces["xpeak"], pieces["ypeak"], pieces["peak"] = peaks.real, peaks.imag, sample(sigmas, peaks)
    return pieces, numbers


def _climb(sigmas: Floats, places: Places) -> Places:
    """One step from each pixel to the brightest that touches it, if that is brighter."""
    return np.asarray(places + STEPS[sample(sigmas, places[:, None] + STEPS).argmax(1)])


def _join(pieces: Pieces, cores: Rows) -> Columns:
    """Each object's peak, and the sums and the ellipse of all its pieces."""
    own, objects = np.unique(cores, return_inverse=True)
    total = np.bincount(objects, pieces["flux"])

    def mean(values: Doubles) -> Doubles:
        return np.asarray(np.bincount(objects, values * pieces["flux"]) / total)

    x, y = mean(pieces["x"]), mean(pieces["y"])
    dx, dy = pieces["x"] - x[objects], pieces["y"] - y[objects]
    xx, yy = mean(pieces["x2"] + dx * dx), mean(pieces["y2"] + dy * dy)
    xy = mean(pieces["xy"] + dx * dy)
    variances = (xx + yy) / 2 + np.outer([1, -1], np.hypot((xx - yy) / 2, xy))
    a, b = np.sqrt(variances.clip(1 / 12))  # No less than those of one pixel.
    return {
        "number": (own + 1).astype(np.int32),
        "x_peak": pieces["xpeak"][own],
        "y_peak": pieces["ypeak"][own],
        "peak": pieces["peak"][own],
        "sum": total,
        "area": np.bincount(objects, pieces["npix"]),
        "x_mean": x,
        "y_mean": y,
        "a": a,
        "b": b,
        "theta": (np.arctan2(2 * xy, xx - yy) / 2).clip(-1.57, 1.57),  # sep refuses ±π/2.
    }


def _measure_snr(image: Significance, found: Columns) -> Doubles:
    """That of the peak, or of all the pixels if higher, above the light that surrounds them."""
    peaks, reach = _places(found, "peak"), np.maximum(4 * found["a"], 12)
    surroundings = sample(image.sigmas, peaks[:, None] + reach[:, None] * CIRCLE)
    pedestal = np.median(surroundings, 1).clip(0)
    total = (found["sum"] - pedestal * found["area"]) / np.sqrt(found["area"] * image.beam())
    return np.asarray(np.maximum(found["peak"] - pedestal, total) / image.noise_near(peaks))


def _find_centres(image: Significance, found: Columns) -> tuple[Doubles, Doubles]:
    """The peak, to a fraction of a pixel; or the centre of light, where a ring outshines it."""
    peaks, means = _places(found, "peak"), _places(found, "mean")
    window = np.clip(found["b"] / 3, 1.2, 2.5)
    x, y, _ = sep.winpos(image.sharp, peaks.real, peaks.imag, window, subpix=1)
    has_stayed = np.abs(x + 1j * y - peaks) < 2 * window  # Else a neighbour drew the window away.
    centres = np.select(
        [lies_on_ring(image.sigmas, peaks, means), has_stayed], [means, x + 1j * y], peaks
    )
    height, width = image.sigmas.shape
    return centres.real.clip(0, width - 1), centres.imag.clip(0, height - 1)


def _is_wing(image: Significance, found: Columns) -> NDArray[np.bool_]:
    """Whether each is the outskirts of something beyond the coverage."""
    peaks = _places(found, "peak")
    # The rim of a masked core rises to an edge too, but its centre is in the hole.
    is_rim = sample(image.sigmas, found["x"] + 1j * found["y"]) < found["peak"] / 4
    is_wing = (found["clearance"] == 0) & ~is_rim
    is_wing[is_wing] = rises_to_edge(image, peaks[is_wing])
    return np.asarray(is_wing)


def _measure_light(image: Significance, found: Columns, numbers: NDArray[np.int32]) -> Columns:
    """Fluxes in Kron's ellipse, as for SExtractor's MAG_AUTO, and the radius that holds half."""
    alone = {"segmap": numbers, "seg_id": found["number"]}
    ellipse = [found[name] for name in ("x_mean", "y_mean", "a", "b", "theta")]
    kron, _ = sep.kron_radius(image.sharp, *ellipse, 6.0, **alone)
    reach = np.clip(2.5 * np.nan_to_num(kron), 3.5, 10)
    fluxes = [
        sep.sum_ellipse(band, *ellipse, reach, mask=gaps & (band == 0), subpix=1, **alone)[0]
        for band, gaps in zip(image.bands, image.is_missing, strict=True)
    ]
    total = fluxes[0]
    if len(fluxes) > 1:
        total, _, _ = sep.sum_ellipse(image.sharp, *ellipse, reach, subpix=1, **alone)
    furthest = 0.7 * reach * np.sqrt(found["a"] * found["b"])
    radius, _ = sep.flux_radius(
        image.sharp, found["x"], found["y"], furthest, 0.5, normflux=total, subpix=1, **alone
    )
    return {"flux": np.column_stack(fluxes), "radius": radius}
