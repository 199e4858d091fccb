"""Which stamps have too little left to be judged."""

from collections.abc import Sequence

import numpy as np

from lensspark.errors import Status, Unusable
from lensspark.imaging.cutouts import crop_centre
from lensspark.imaging.missing import Screened

BLANK = Unusable(Status.BLANK, "all its pixels are the same")

_MOST_MISSING = 0.5
_CENTRE_SHARE, _LEAST_CENTRE = 1 / 8, 8  # The centre's side: of the stamp's, and in pixels.


def find_faults(
    cutouts: Screened, bands: Sequence[int] | None = None, size: int | None = None
) -> dict[int, Unusable]:
    """By row, why a stamp is blank or of low coverage, in these bands and this central square.

    Coverage is low if any band lacks more than half of its pixels, or of those at the centre.
    """
    missing, layout = cutouts.missing, cutouts.layout
    chosen = list(range(layout.shape[0]) if bands is None else bands)
    faults = dict.fromkeys(np.flatnonzero(~missing.varies[:, chosen].any(axis=1)).tolist(), BLANK)
    holed = np.flatnonzero(missing.counts[:, chosen].any(axis=1) & ~missing.is_blank)
    if not holed.size:
        return faults
    mask = missing.mask[holed][:, chosen]
    mask = crop_centre(mask, size) if size else mask
    centre = max(int(min(mask.shape[2:]) * _CENTRE_SHARE), _LEAST_CENTRE)
    top, left = (max((side - centre) // 2, 0) for side in mask.shape[2:])
    middle = mask[:, :, top : mask.shape[2] - top, left : mask.shape[3] - left]
    for part, name in ((middle, "central pixels"), (mask, "pixels")):
        shares = part.mean(axis=(2, 3))
        for stamp in np.flatnonzero(shares.max(axis=1) > _MOST_MISSING):
            band = chosen[shares[stamp].argmax()]
            owner = f"band {layout.bands[band] if layout.bands else band}"
            owner = owner if layout.shape[0] > 1 else "it"
            detail = f"{owner} lacks {shares[stamp].max():.0%} of its {name}"
            faults[int(holed[stamp])] = Unusable(Status.LOW_COVERAGE, detail)
    return faults
