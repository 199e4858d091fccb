"""What is known of a survey tile from its headers alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lensspark.files import File
from lensspark.imaging.cutouts import Layout, if_all_known
from lensspark.imaging.layers import Layer
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.rows import StoredPlane
from lensspark.imaging.sky_grid import Doubles


@dataclass(frozen=True, slots=True)
class Tile:
    """One patch of sky, with all its bands on one pixel grid.

    Attributes:
        name: The path of its first file; for one CCD of several, with `[HDU number]` after it.
        layout: That of the whole tile, with the float type that its cutouts get.
        pixel_scale: Arcseconds per pixel.
        planes: Where each band is stored.
        wcs: For `sky_grid`.
        centre, radius: A ball that holds the unit vector of every pixel.
    """

    name: str
    layout: Layout
    pixel_scale: float
    planes: tuple[StoredPlane, ...]
    wcs: bytes
    centre: tuple[float, float, float]
    radius: float

    @classmethod
    def stack(
        cls, layers: Sequence[Layer], bands: Sequence[str | None], request: ImageRequest
    ) -> Self:
        """The tile whose `bands` are these layers of one grid."""
        first, planes = layers[0], tuple(layer.plane for layer in layers)
        layout = Layout(
            shape=(len(layers), *first.shape),
            # Padding is NaN, so integers become the smallest float that holds them.
            dtype=np.result_type(np.float32, *(plane.dtype for plane in planes)).name,
            bands=if_all_known(bands),
            pixel_scale=first.pixel_scale,
            zero_point=request.zero_points(bands, [layer.zero_point for layer in layers]),
        )
        ball = first.footprint.centre, first.footprint.radius
        return cls(first.name, layout, first.pixel_scale, planes, first.wcs, *ball)

    @property
    def shape(self) -> tuple[int, int]:
        """(y, x)."""
        return self.layout.shape[1:]

    @property
    def files(self) -> list[File]:
        return list(dict.fromkeys(plane.file for plane in self.planes))


def first_pixel(centre: Doubles, side: int) -> NDArray[np.int64]:
    """Where stamps of `side` pixels start along one axis, by the rule of astropy's Cutout2D."""
    return np.ceil(centre - side / 2).astype(np.int64)
