"""Which layers lie on one pixel grid."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import isclose

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from lensspark.imaging.bands import band_in_name, band_key
from lensspark.imaging.layers import Layer
from lensspark.imaging.science import kind_words, named_paths, own_words
from lensspark.imaging.sky_grid import sample_pixels, shift_wcs, sky_grid

_ALIGNMENT_PIXELS = 0.1
_SAME_FIELD = 0.2  # How far apart the centres of one tile's bands can be, as a share of its radius.

Grid = list[Layer]


def group_by_grid(layers: Sequence[Layer]) -> list[Grid]:
    """The layers that share their pixels' places on the sky.

    A survey may give each band of a tile other edges, as KiDS does. Where they are whole pixels
    apart, the layers are cropped to the part that they share.
    """
    if not layers:
        return []
    grids = _identical(layers)
    merged, taken = [], set[int]()
    for first, others in enumerate(_concentric([grid[0] for grid in grids])):
        if first not in taken:
            field = _bands_of_one_field(grids, first, sorted(set(others) - taken))
            merged.append(_shared_part([grids[number] for number in field], list(field.values())))
            taken.update(field)
    return merged


def copies_of_a_field(layers: Sequence[Layer]) -> list[list[int]]:
    """The places of layers that show one field on different grids, and so are rivals."""
    copies = {
        tuple(sorted(n for n in near if layers[n] is layer or _is_copy(layer, layers[n])))
        for layer, near in zip(layers, _concentric(layers), strict=True)
    }
    return sorted(list(places) for places in copies if len(places) > 1)


def _is_copy(one: Layer, other: Layer) -> bool:
    """Dithered exposures share their middle too, but keep one scale and differ in a number."""
    own = own_words(named_paths([one.plane.file, other.plane.file]))
    has_extra_word = not all(own) and any(map(kind_words, own))
    return has_extra_word or (
        isclose(one.footprint.radius, other.footprint.radius, rel_tol=_SAME_FIELD)
        and not isclose(one.pixel_scale, other.pixel_scale, rel_tol=0.01)
    )


def _concentric(layers: Sequence[Layer]) -> Sequence[list[int]]:
    centres = np.reshape([layer.footprint.centre for layer in layers], (-1, 3))
    reach = [_SAME_FIELD * layer.footprint.radius for layer in layers]
    return list(KDTree(centres).query_ball_point(centres, reach))


def _identical(layers: Sequence[Layer]) -> list[Grid]:
    """Layers of one shape whose corners and centres coincide, in the order of `layers`."""
    landmarks = np.array([layer.footprint.landmarks for layer in layers])
    reach = _ALIGNMENT_PIXELS * np.radians([layer.pixel_scale / 3600 for layer in layers])
    near = KDTree(landmarks).query_ball_point(landmarks, reach, p=np.inf)
    firsts = [
        min(other for other in others if layers[other].shape == layer.shape)
        for layer, others in zip(layers, near, strict=True)
    ]
    links = coo_array((np.ones(len(layers)), (range(len(layers)), firsts)), [len(layers)] * 2)
    grids: dict[int, list[Layer]] = defaultdict(list)
    for layer, grid in zip(layers, connected_components(links, directed=False)[1], strict=True):
        grids[grid].append(layer)
    return list(grids.values())


def _bands_of_one_field(
    grids: Sequence[Grid], first: int, near: Sequence[int]
) -> dict[int, NDArray[np.int_]]:
    """The grids that go with the `first`, each with the (y, x) there of its own first pixel."""
    alone, own = {first: np.zeros(2, int)}, _bands(grids[first])
    found = {n: _offset(grids[first][0], grids[n][0]) for n in near if not own & _bands(grids[n])}
    field = alone | {number: offset for number, offset in found.items() if offset is not None}
    bands = [band for number in field for band in _bands(grids[number])]
    return field if "" not in bands and len(set(bands)) == len(bands) else alone


def _bands(grid: Grid) -> set[str]:
    return {band_key(e.band or e.asked or band_in_name(e.plane.file) or "") for e in grid}


def _offset(first: Layer, other: Layer) -> NDArray[np.int_] | None:
    x, y = sample_pixels(other.shape)
    there = sky_grid(first.wcs).to_pixels(*sky_grid(other.wcs).to_sky(x, y), first.pixel_scale)
    offsets = np.column_stack([there[1] - y, there[0] - x])
    whole = np.round(offsets[0])
    return whole.astype(int) if np.all(np.abs(offsets - whole) < _ALIGNMENT_PIXELS) else None


def _shared_part(grids: Sequence[Grid], offsets: Sequence[NDArray[np.int_]]) -> Grid:
    if len(grids) == 1:
        return grids[0]
    start = np.max(offsets, axis=0)
    height, width = (
        np.add(offsets, [grid[0].shape for grid in grids]).min(axis=0) - start
    ).tolist()
    wcs = shift_wcs(grids[0][0].wcs, *start.tolist())
    footprint = sky_grid(wcs).footprint((height, width))
    return [
        replace(
            layer,
            plane=replace(layer.plane, corner=tuple((start - offset).tolist())),
            shape=(height, width),
            wcs=wcs,
            footprint=footprint,
        )
        for grid, offset in zip(grids, offsets, strict=True)
        for layer in grid
    ]
