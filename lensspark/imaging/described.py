"""Arrays of pixels, joined to what lies beside them: band names, pixel scales and masks."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lensspark.errors import Status, Unusable
from lensspark.imaging.arrow import Rows
from lensspark.imaging.bands import band_key
from lensspark.imaging.cutouts import Cutouts, Layout, Pixels

_SCALE_TOLERANCE = 1e-3


def with_mask(pixels: Pixels, is_clean: Pixels) -> Pixels:
    """`pixels` (n, band, y, x), with NaN where a mask of Multimodal Universe is false.

    A mask that is mostly false is left aside: it marks the halo of a bright star, whose pixels
    are sound, or it was written the other way round.
    """
    if pixels.dtype.kind != "f" or is_clean.shape[2:] != pixels.shape[2:]:
        return pixels
    is_bad = is_clean == 0
    is_bad &= is_bad.mean(axis=(2, 3), keepdims=True) < 0.5
    return np.where(is_bad, np.nan, pixels) if is_bad.any() else pixels


def describe_pixels(
    pixels: Pixels,
    layout: Layout,
    wanted: tuple[str, ...] | None,
    names: Pixels | None = None,
    scales: Pixels | None = None,
) -> Iterator[tuple[Rows, Cutouts | Unusable]]:
    """The rows of `pixels` (n, band, y, x), grouped by their bands and scale.

    Args:
        layout: What holds for all of them.
        wanted: The bands that will be kept, which must share a scale.
        names, scales: Shaped (n, band). Scales are arcseconds per pixel.
    """
    groups = defaultdict(list)
    unstated: list[list[object]] = [[]] * len(pixels)
    # As text, since NaN is unequal to itself, and a float32 0.262 should not be 0.26199999.
    stated = (unstated if each is None else each.astype(str).tolist() for each in (names, scales))
    for row, (bands, sizes) in enumerate(zip(*stated, strict=True)):
        groups[tuple(bands), tuple(sizes)].append(row)
    for (bands, sizes), rows in groups.items():
        named = replace(layout, bands=tuple(str(band).strip() for band in bands) or layout.bands)
        try:
            scale = _common_scale(named, wanted, [float(str(size)) for size in sizes])
        except Unusable as fault:
            yield np.array(rows), fault
        else:
            chosen = pixels if len(groups) == 1 else pixels[rows]
            yield np.array(rows), Cutouts(chosen, replace(named, pixel_scale=scale))


def choose_bands(cutouts: Cutouts, wanted: tuple[str, ...] | None) -> Cutouts:
    """The bands asked for, by name or by number. Unnamed ones take the names, if as many."""
    layout = cutouts.layout
    if not wanted or (not layout.bands and len(wanted) == layout.shape[0]):
        return Cutouts(cutouts.pixels, replace(layout, bands=wanted or layout.bands))
    chosen = _places(layout, wanted)
    layout = replace(
        layout,
        shape=(len(chosen), *layout.shape[1:]),
        bands=layout.bands and tuple(layout.bands[place] for place in chosen),
        zero_point=layout.zero_point and tuple(layout.zero_point[place] for place in chosen),
    )
    return Cutouts(cutouts.pixels[:, chosen], layout)


def _places(layout: Layout, wanted: tuple[str, ...] | None) -> list[int]:
    every = list(range(layout.shape[0]))
    if not wanted or (not layout.bands and len(wanted) == len(every)):
        return every
    keys = [band_key(name) for name in layout.bands or ()]
    endings = [key.rpartition("_")[2] for key in keys]  # `g` is `DES-G`.
    places = {str(place): place for place in every}
    places |= {end: place for place, end in enumerate(endings) if endings.count(end) == 1}
    places |= {key: place for place, key in enumerate(keys)}
    if missing := [name for name in wanted if band_key(name) not in places]:
        offered = ", ".join(layout.bands or map(str, every))
        raise Unusable(Status.MISSING_BAND, f"no band {missing[0]}; choose --bands from {offered}")
    return [places[band_key(name)] for name in wanted]


def _common_scale(
    layout: Layout, wanted: tuple[str, ...] | None, scales: list[float]
) -> float | None:
    if len(scales) == layout.shape[0]:
        scales = [scales[place] for place in _places(layout, wanted)]
    if not (known := sorted(scale for scale in scales if scale > 0)):
        return layout.pixel_scale
    if not math.isclose(known[0], known[-1], rel_tol=_SCALE_TOLERANCE):
        raise Unusable(
            Status.WRONG_SCALE,
            f"the bands are at {known[0]:g}″ and {known[-1]:g}″ per pixel; "
            "choose bands of one scale with --bands",
        )
    return float(f"{known[0]:.6g}")
