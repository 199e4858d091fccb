"""Bringing cutouts of several bands to the bands, and the order, that most of their set has."""

from collections.abc import Sequence
from statistics import mode

from lensspark.errors import Status, Unusable
from lensspark.imaging.bands import band_key, plain_band
from lensspark.imaging.cutouts import Cutouts, Layout
from lensspark.imaging.described import choose_bands


def usual_bands(layouts: Sequence[Layout]) -> tuple[str, ...] | None:
    """The commonest bands in a sample, in their commonest order.

    None if most have one band, or name none: single filters may well differ from object to object.
    """
    if not layouts:
        return None
    depth = mode(layout.shape[0] for layout in layouts)
    named = [each.bands for each in layouts if each.bands and len(each.bands) == depth > 1]
    if not named:
        return None
    commonest = mode(frozenset(_keys(bands)) for bands in named)
    return mode(bands for bands in named if frozenset(_keys(bands)) == commonest)


def in_usual_bands(cutouts: Cutouts, usual: tuple[str, ...] | None, origin: str) -> Cutouts:
    """`cutouts` with their bands in the `usual` order. Raises Unusable if they lack one."""
    bands = cutouts.layout.bands
    if not usual or not bands or bands == usual or len(bands) != len(usual):
        return cutouts
    own = _keys(bands)
    if lacking := [band for band, key in zip(usual, _keys(usual), strict=True) if key not in own]:
        raise Unusable(
            Status.MISSING_BAND,
            f"{origin} has the bands {','.join(bands)}, and most others {','.join(usual)}; add its "
            f"{lacking[0]}, choose bands that all have with --bands, or give it another --out",
        )
    return choose_bands(cutouts, tuple(str(own.index(key)) for key in _keys(usual)))


def _keys(bands: tuple[str, ...]) -> list[str]:
    """`HSC-G` is `g`, unless that would make two of `bands` one."""
    plain = [plain_band(band) or band_key(band) for band in bands]
    return plain if len(set(plain)) == len(plain) else list(map(band_key, bands))
