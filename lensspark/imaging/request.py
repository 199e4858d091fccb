"""What a user asks of her images, and what she states where their headers do not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lensspark.imaging.bands import band_key, plain_band
from lensspark.imaging.cutouts import Layout, if_all_known


@dataclass(frozen=True)
class ImageRequest:
    """Which planes to read, and how they are calibrated.

    Attributes:
        bands: Band names, extension names or 0-based plane numbers. None takes all there are.
        science: A word of the science images' file or extension names.
        pixel_scale: Arcseconds per pixel, for images that state none.
        zero_point: The AB magnitude of unit flux, for all bands or by band. It beats a header's.
        usual_zero_points: The same, for images that state none.
    """

    bands: tuple[str, ...] | None = None
    science: str | None = None
    pixel_scale: float | None = None
    zero_point: float | Mapping[str, float] | None = None
    usual_zero_points: float | Mapping[str, float] | None = None

    def zero_points(
        self, bands: Sequence[str | None], stated: Sequence[float | None]
    ) -> tuple[float, ...] | None:
        """Those of `bands`, whose files state `stated`; None unless all are known."""
        return if_all_known(list(map(self._zero_point, bands, stated)))

    def calibrate(self, layout: Layout) -> Layout:
        """`layout`, with the pixel scale and the zero points that this request gives it."""
        unknown = (None,) * layout.shape[0]
        return replace(
            layout,
            pixel_scale=layout.pixel_scale or self.pixel_scale,
            zero_point=self.zero_points(layout.bands or unknown, layout.zero_point or unknown),
        )

    def _zero_point(self, band: str | None, stated: float | None) -> float | None:
        given, usual = (_of_band(each, band) for each in (self.zero_point, self.usual_zero_points))
        return next((value for value in (given, stated, usual) if value is not None), None)


def _of_band(values: float | Mapping[str, float] | None, band: str | None) -> float | None:
    if not isinstance(values, Mapping):
        return values
    key, by_key = band_key(band or ""), {band_key(name): value for name, value in values.items()}
    # `r` is OCAM_r_SDSS's, and NIR-Y is `Y`'s; but DES-Y is not NIR-Y.
    alike = [name for name in by_key if key == plain_band(name) or name == plain_band(key)]
    return by_key.get(key, by_key[alike[0]] if len(alike) == 1 else None)
