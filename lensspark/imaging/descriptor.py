"""What a linear model needs of a descriptor: features to train on, and a fast way to score."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lensspark.errors import InputError
from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.settings import Settings

Shape: TypeAlias = tuple[int, ...]
Projector: TypeAlias = Callable[[Pixels], NDArray[np.float64]]


class Descriptor(Settings):
    """A vector of features for each of a batch of finite, stretched images.

    Attributes:
        is_invariant: Whether a quarter turn leaves the features as they are, to within rounding.
            Training on four turns then only repeats each sample.
    """

    is_invariant: ClassVar[bool] = False
    kind: str

    @abstractmethod
    def length(self, shape: Shape) -> int:
        """How many features an image shaped (band, y, x) has. Refuses settings that do not fit."""

    def crop(self, size: int) -> int:
        """The side in pixels to which a stamp of `size` pixels should be cropped."""
        self.length((1, size, size))
        return size

    def symmetries(self, shape: Shape) -> NDArray[np.uintp]:
        """The turns that only reorder the features of images (band, y, x), each as that order."""
        unchanged = np.arange(self.length(shape), dtype=np.uintp)
        return np.tile(unchanged, (4 if self.is_invariant else 1, 1))

    def describe(self, images: Pixels, turns: int = 1) -> Floats:
        """The features of images (n, band, y, x), as float32 (n, turns, features).

        `turns` is 1 or 4. Turn k describes the image after `np.rot90(image, k, axes=(-2, -1))`.
        """
        _check_turns(turns)
        self.length(images.shape[1:])
        if self.is_invariant and turns > 1:
            return np.repeat(self._describe(images, 1), turns, axis=1)
        return self._describe(images, turns)

    def projector(self, weights: NDArray[Any], shape: Shape, turns: int) -> Projector:
        """A function from images (n, *shape) to the mean over turns of features · `weights`.

        It gives float64 (n,).
        """
        _check_turns(turns)
        shape = tuple(shape)
        if weights.shape != (self.length(shape),):
            raise InputError(
                f"weights shaped {weights.shape} do not fit the {self.length(shape)} {self.kind} "
                f"features of images shaped {shape}; use the settings that they were trained with"
            )
        project = self._projector(weights, shape, 1 if self.is_invariant else turns)

        def check_and_project(images: Pixels) -> NDArray[np.float64]:
            if images.shape[1:] != shape:
                raise InputError(f"images are shaped {images.shape[1:]}; crop them to {shape}")
            return project(images)

        return check_and_project

    @abstractmethod
    def _describe(self, images: Pixels, turns: int) -> Floats:
        """`describe`, for checked arguments. An invariant descriptor is only asked for one turn."""

    def _projector(self, weights: NDArray[Any], shape: Shape, turns: int) -> Projector:
        """`projector`, likewise. A descriptor overrides it if it can do without the features."""
        return lambda images: (self._describe(images, turns) @ weights).mean(axis=1, dtype=float)


def _check_turns(turns: int) -> None:
    if turns not in (1, 4):
        raise InputError(f"turns={turns}: use 1 or 4")
