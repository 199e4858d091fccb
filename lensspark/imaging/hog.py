"""Histograms of oriented gradients (Dalal & Triggs 2005), equal to scikit-image's."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lensspark.errors import InputError
from lensspark.imaging import hog_kernels
from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.jit import as_batch
from lensspark.settings import Settings

Shape: TypeAlias = tuple[int, ...]
Projector: TypeAlias = Callable[[Pixels], NDArray[np.float64]]


class Hog(Settings):
    """The descriptor of `skimage.feature.hog`, for batches of finite, stretched images.

    It differs from scikit-image's only where rounding decides: for a gradient on a bin's edge, or
    between two bands that are equally strong.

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
        self.length((1, size, size))
        return size - size % self.cell

    def length(self, shape: Shape) -> int:
        """How many features an image shaped (band, y, x) has."""
        return int(np.prod(_feature_axes(self, shape)))

    def describe(self, images: Pixels, turns: int = 1) -> Floats:
        """The features of images (n, band, y, x), as float32 (n, turns, features).

        `turns` is 1 or 4. Turn k describes the image after `np.rot90(image, k, axes=(-2, -1))`.
        """
        parts = []
        for sweep in _plan_sweeps(self, images.shape[1:], turns):
            part = np.empty((len(images), sweep.order.size), np.float32)
            hog_kernels.describe(*sweep.inputs(images), sweep.order.ravel(), part)
            parts.append(part.reshape(len(images), *sweep.order.shape))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def projector(self, weights: NDArray[Any], shape: Shape, turns: int) -> Projector:
        """A function from images (n, *shape) to the mean over turns of features · `weights`.

        It gives float64 (n,), and never holds the features of more than eight images.
        """
        shape = tuple(shape)
        if weights.shape != (self.length(shape),):
            raise InputError(
                f"weights shaped {weights.shape} do not fit the {self.length(shape)} HOG features "
                f"of images shaped {shape}; use the settings that they were trained with"
            )
        sweeps = _plan_sweeps(self, shape, turns)
        folded = [sweep.fold(weights / turns) for sweep in sweeps]

        def project(images: Pixels) -> NDArray[np.float64]:
            if images.shape[1:] != shape:
                raise InputError(f"images are shaped {images.shape[1:]}; crop them to {shape}")
            products = np.zeros(len(images))
            for sweep, sweep_weights in zip(sweeps, folded, strict=True):
                hog_kernels.project(*sweep.inputs(images), sweep_weights, products)
            return products

        return project


class _Sweep(NamedTuple):
    """One pass over the gradients, and the turns that can be read from it.

    Attributes:
        turn: Quarter turns given to the images first.
        slopes: −cot of the bins' lower edges, one binning after another.
        order: (turns, features) positions of each turn's features among the kernel's.
    """

    turn: int
    plan: hog_kernels.Plan
    slopes: Floats
    order: NDArray[np.uintp]

    def inputs(self, images: Pixels) -> tuple[Floats, hog_kernels.Plan, Floats]:
        turned = np.rot90(images, self.turn, axes=(2, 3)) if self.turn else images
        return as_batch(turned), self.plan, self.slopes

    def fold(self, weights: NDArray[Any]) -> Floats:
        """Weights on the kernel's features that give the sum over this sweep's turns."""
        folded = np.zeros(self.plan.length)
        for positions in self.order:
            folded[positions] += weights
        return folded.astype(np.float32)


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


@lru_cache(maxsize=32)
def _plan_sweeps(hog: Hog, shape: Shape, turns: int) -> list[_Sweep]:
    if turns not in (1, 4):
        raise InputError(f"turns={turns}: use 1 or 4")
    bands, height, width = shape
    if height % hog.cell == width % hog.cell == 0:
        return [_plan_sweep(hog, shape, 0, turns)]
    # The pixels left over at the far edges are dropped, and they are other pixels in each turn.
    shapes = shape, (bands, width, height)
    return [_plan_sweep(hog, shapes[turn % 2], turn, 1) for turn in range(turns)]


def _plan_sweep(hog: Hog, shape: Shape, first_turn: int, turns: int) -> _Sweep:
    # A quarter turn moves cells, and shifts angles by half the bins. If their number is odd, that
    # ends mid-bin, so odd turns read a second binning whose edges are half a bin further on.
    bins, axes = hog.orientations, _feature_axes(hog, shape)
    binnings = 2 if turns > 1 and bins % 2 else 1
    positions = np.arange(binnings * hog.length(shape), dtype=np.uintp).reshape(binnings, *axes)
    sources = positions[0], np.roll(positions[-1], (bins + 1) // 2, axis=-1)
    order = [
        np.rot90(np.rot90(sources[turn % 2], turn, axes=(1, 2)), turn, axes=(3, 4)).ravel()
        for turn in range(turns)
    ]
    norm, group = hog_kernels.NORMS.index(hog.norm), shape[0] // axes[0]
    plan = hog_kernels.Plan(bins, hog.cell, hog.block, norm, group, binnings, positions.size)
    return _Sweep(first_turn, plan, _edge_slopes(bins, binnings), np.stack(order))


def _edge_slopes(bins: int, binnings: int) -> Floats:
    angles = np.pi / bins * (np.arange(bins) + np.arange(binnings)[:, None] / 2).ravel()
    # Rounding makes 90° exactly 0, where the vertical gradients of 8-bit images lie.
    slopes = np.r_[-np.inf, np.round(-1 / np.tan(angles[1:]), 12)]
    return np.pad(slopes, (0, -slopes.size % hog_kernels.EDGES_AT_ONCE)).astype(np.float32)
