"""Histograms of oriented gradients (Dalal & Triggs 2005), equal to scikit-image's."""

from functools import lru_cache
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lensspark.errors import InputError
from lensspark.imaging import hog_blocks
from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.descriptor import Descriptor, Projector, Shape
from lensspark.imaging.hog_blocks import Positions
from lensspark.imaging.hog_cells import cell_histograms


class Hog(Descriptor):
    """The descriptor of `skimage.feature.hog`, for batches of finite, stretched images.

    It differs from scikit-image's only for a gradient that is on a bin's edge to within rounding.

    Attributes:
        orientations: Bins between 0° and 180°.
        cell: Pixels along the side of a cell, which has one histogram.
        block: Cells along the side of a block, which is normalised as a whole.
        norm: How a block is normalised.
        bands: "strongest" takes each pixel's gradient from the band where it is largest, as
            scikit-image does; "separate" joins one vector for each band.
    """

    kind: Literal["hog"] = "hog"
    orientations: int = Field(default=9, ge=1)
    cell: int = Field(default=8, ge=1)
    block: int = Field(default=2, ge=1)
    norm: Literal["L1", "L1-sqrt", "L2", "L2-Hys"] = "L2-Hys"
    bands: Literal["strongest", "separate"] = "strongest"

    def crop(self, size: int) -> int:
        """The largest side up to `size` pixels that the cells tile."""
        return super().crop(size) - size % self.cell

    def length(self, shape: Shape) -> int:
        return prod(_feature_axes(self, shape))

    def _describe(self, images: Pixels, turns: int) -> Floats:
        parts = []
        for sweep in _plan_sweeps(self, images.shape[1:], turns):
            part = np.empty((len(images), sweep.order.size), np.float32)
            hog_blocks.describe(*sweep.blocks(images), sweep.order.ravel(), part)
            parts.append(part.reshape(len(images), *sweep.order.shape))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def symmetries(self, shape: Shape) -> NDArray[np.uintp]:
        """All four turns or, with an odd number of bins, none and the half turn.

        The images are square, and the cells tile them.
        """
        (sweep,) = _plan_sweeps(self, shape, 4)
        return sweep.order[:: 1 + self.orientations % 2]

    def _projector(self, weights: NDArray[Any], shape: Shape, turns: int) -> Projector:
        sweeps = _plan_sweeps(self, shape, turns)
        folded = [sweep.fold(weights / turns) for sweep in sweeps]

        def project(images: Pixels) -> NDArray[np.float64]:
            products = np.zeros(len(images))
            for sweep, sweep_weights in zip(sweeps, folded, strict=True):
                hog_blocks.project(*sweep.blocks(images), sweep_weights, products)
            return products

        return project


class _Sweep:
    """One pass over the gradients of images turned by `first_turn`, which serves `turns` turns.

    A quarter turn moves cells, and shifts angles by half the bins. If their number is odd, that
    ends mid-bin, so odd turns read a second binning whose edges are half a bin further on.

    Attributes:
        order: (turns, features): where each turn's features lie among the sweep's blocks.
    """

    def __init__(self, hog: Hog, shape: Shape, first_turn: int, turns: int) -> None:
        bands, *sides = shape
        height, width = sides[::-1] if first_turn % 2 else sides
        axes = groups, rows, columns, block, _, bins = _feature_axes(hog, (bands, height, width))
        binnings = 2 if turns > 1 and bins % 2 else 1
        self._hog, self._first_turn = hog, first_turn
        self._groups, self._binnings = groups, binnings

        cells = _positions(groups, height // hog.cell, width // hog.cell, binnings, bins)
        self._corners = np.moveaxis(cells[:, :rows, :columns, :, 0], -1, 0).flatten()
        self._offsets = cells[0, :block, :block, 0].flatten()

        features = _positions(binnings, *axes)
        even_and_odd = features[0], np.roll(features[-1], (bins + 1) // 2, axis=-1)
        self.order = np.stack([_turn_features(even_and_odd[k % 2], k) for k in range(turns)])

    def blocks(self, images: Pixels) -> tuple[Floats, Positions, Positions, int]:
        """The blocks of `images`, as the kernels of `hog_blocks` take them."""
        hog = self._hog
        turned = np.rot90(images, self._first_turn, axes=(2, 3)) if self._first_turn else images
        cells = cell_histograms(turned, hog.cell, hog.orientations, self._binnings, self._groups)
        packs = cells.reshape(len(cells), prod(cells.shape[1:]))
        return packs, self._corners, self._offsets, hog_blocks.NORMS.index(hog.norm)

    def fold(self, weights: NDArray[Any]) -> Floats:
        """Weights (block, item) that give the sum of features · `weights` over the turns."""
        folded = np.zeros((self._corners.size, self._offsets.size))
        for positions in self.order:
            folded.reshape(-1)[positions] += weights
        return folded.astype(np.float32)


@lru_cache(maxsize=32)
def _plan_sweeps(hog: Hog, shape: Shape, turns: int) -> list[_Sweep]:
    _, height, width = shape
    if height % hog.cell == width % hog.cell == 0:
        return [_Sweep(hog, shape, first_turn=0, turns=turns)]
    # The pixels left over at the far edges are dropped, and they are other pixels in each turn.
    return [_Sweep(hog, shape, first_turn=turn, turns=1) for turn in range(turns)]


def _feature_axes(hog: Hog, shape: Shape) -> Shape:
    """The features as an array: (band group, block y, block x, cell y, cell x, bin)."""
    bands, height, width = shape
    side, stamp = min(height, width), f"a stamp of {height} × {width} px"
    if hog.cell > side:
        raise InputError(f"cell={hog.cell} does not fit {stamp}; use a smaller cell")
    if hog.block * hog.cell > side:
        raise InputError(
            f"block={hog.block} with cell={hog.cell} spans {hog.block * hog.cell} px, which does "
            f"not fit {stamp}; use a smaller block or cell"
        )
    rows, columns = (length // hog.cell - hog.block + 1 for length in (height, width))
    groups = bands if hog.bands == "separate" else 1
    return groups, rows, columns, hog.block, hog.block, hog.orientations


def _positions(*shape: int) -> Positions:
    return np.arange(prod(shape), dtype=np.uintp).reshape(shape)


def _turn_features(features: Positions, turn: int) -> Positions:
    """Turn the grid of blocks, and the cells within each."""
    return np.rot90(np.rot90(features, turn, axes=(1, 2)), turn, axes=(3, 4)).ravel()
