"""A galaxy's light profile: the baseline that shows how well one can do without seeing arcs."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from lensspark.errors import InputError
from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.descriptor import Descriptor, Shape


class RadialProfile(Descriptor):
    """Each band's median in rings around the centre, which only a nearly complete arc can move.

    Attributes:
        rings: How many rings of equal width fill the stamp's inscribed circle. Small stamps get
            fewer, so that none is narrower than a pixel.
    """

    is_invariant: ClassVar[bool] = True

    kind: Literal["radial-profile"] = "radial-profile"
    rings: int = Field(default=20, ge=1)

    def length(self, shape: Shape) -> int:
        return shape[0] * self._count_rings(*shape[1:])

    def _describe(self, images: Pixels, turns: int) -> Floats:
        n, bands, height, width = images.shape
        rings = self._count_rings(height, width)
        y, x = np.arange(height) - (height - 1) / 2, np.arange(width) - (width - 1) / 2
        ring_of_pixel = np.sqrt(y[:, None] ** 2 + x**2) * 2 * rings // min(height, width)
        medians = np.empty((n, bands, rings), np.float32)
        for ring in range(rings):
            medians[..., ring] = np.median(images[..., ring_of_pixel == ring], axis=-1)
        return medians.reshape(n, 1, bands * rings)

    def _count_rings(self, height: int, width: int) -> int:
        if min(height, width) < 2:
            raise InputError(f"a stamp of {height} × {width} px has no rings; use larger stamps")
        return min(self.rings, min(height, width) // 2)
