"""Packs of eight stamps, one in each lane of a vector.

A kernel that works on a pack reads as if for one stamp, its vectors are full for any size of
stamp, and no stamp affects another's result.
"""

import numpy as np

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.jit import inlined
from lensspark.imaging.simd import LANES, Vectors, load, registers, transpose


def count_packs(stamps: int) -> int:
    """How many packs hold this many stamps. The last stamp fills any lanes left over."""
    return -(-stamps // LANES)


@inlined
def read_row(images: Floats, pack: int, band: int, y: int, row: Vectors) -> None:
    """Fill `row` from a pack of images (n, band, y, x). It needs `LANES` items of room to spare."""
    n, _, _, width = images.shape
    for x in range(0, width, LANES):
        tile = registers(LANES)
        for lane in range(LANES):
            tile[lane] = load(images, (min(pack * LANES + lane, n - 1), band, y, x))
        transpose(tile)
        for step in range(LANES):
            row[np.uintp(x + step)] = tile[step]
