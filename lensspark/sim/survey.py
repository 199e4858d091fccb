"""The `simulation:` section of a survey file: the telescope, and the sky that it looks at.

Lengths are arcseconds and magnitudes AB. A range is `[low, high]`, or one number for a fixed value.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from lensspark.errors import InputError
from lensspark.imaging.cutouts import Layout
from lensspark.settings import Overrides, Settings, override, read_yaml
from lensspark.sim.cosmology import MAX_REDSHIFT
from lensspark.stores import PathName, any_path, canonical


def _as_pair(value: Any) -> Any:
    return (value, value) if isinstance(value, int | float) else value


def _in_order(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"write the range as [low, high], not {list(pair)}")
    return pair


def _existing_file(name: str) -> str:
    if not any_path(name).is_file():
        raise ValueError(f"{name}: no such file; check the path")
    return canonical(name)  # Workers do not share our working directory.


_T = TypeVar("_T")
Range: TypeAlias = Annotated[tuple[_T, _T], BeforeValidator(_as_pair), AfterValidator(_in_order)]
FileName: TypeAlias = Annotated[str, AfterValidator(_existing_file)]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
Redshift: TypeAlias = Annotated[float, Field(ge=0.01, le=MAX_REDSHIFT)]
AxisRatio: TypeAlias = Annotated[float, Field(ge=0.1, le=1)]
SersicIndex: TypeAlias = Annotated[float, Field(ge=0.5, le=8)]
Magnitude: TypeAlias = Annotated[float, Field(ge=5, le=35)]


class Psf(Settings):
    """A Gaussian, a Moffat profile if `beta` is given, or the image in a FITS file."""

    fwhm: PositiveFloat | None = None
    scatter: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    beta: Annotated[float, Field(gt=1)] | None = None
    file: FileName | None = None
    extension: str | int | None = None

    @model_validator(mode="after")
    def _needs_a_shape(self) -> Self:
        if self.fwhm is None and self.file is None:
            raise ValueError("give `fwhm` in arcseconds, or `file`, a FITS image of the PSF")
        return self


class Exposures(Settings):
    """What sets the noise. `gain` is electrons a second for a pixel value of 1."""

    count: PositiveInt = 1
    seconds: PositiveFloat
    gain: PositiveFloat = 1.0
    read_noise: NonNegativeFloat = 0.0
    sky: Magnitude
    sky_scatter: NonNegativeFloat = 0.0
    stack: Literal["alike", "best", "worst"] = "alike"
    correlation: Annotated[float, Field(ge=0, le=0.7)] = 0.0


class Deflectors(Settings):
    """The massive ellipticals, whether or not they lens anything."""

    velocity_dispersion: Range[PositiveFloat] = (200, 320)
    redshift: Range[Redshift] = (0.2, 0.7)
    axis_ratio: Range[AxisRatio] = (0.5, 1)
    sersic_index: Range[SersicIndex] = (3, 5)
    radius_kpc: PositiveFloat = 6.0
    shear: Range[Annotated[float, Field(ge=0, le=0.5)]] = (0, 0.1)
    misalignment: NonNegativeFloat = 10.0
    off_centre: NonNegativeFloat = 0.0
    light: bool = True


class Sources(Settings):
    """The galaxies that are lensed, as they would look without the lens."""

    redshift: Range[Redshift] = (1, 3)
    magnitude: Range[Magnitude] = (23, 25.5)
    radius: Range[Annotated[float, Field(ge=0.02)]] = (0.08, 0.4)
    sersic_index: Range[SersicIndex] = (0.5, 2)
    axis_ratio: Range[AxisRatio] = (0.3, 1)
    components: Range[Annotated[int, Field(ge=1, le=4)]] = (1, 4)
    images: FileName | None = None
    caustic_margin: NonNegativeFloat = 0.3
    box: PositiveFloat | None = None


class Neighbours(Settings):
    """Objects along the line of sight, `density` to a square arcminute, and satellites."""

    density: NonNegativeFloat = 100.0
    magnitude: Range[Magnitude] = (19, 26.5)
    stars: Share = 0.0
    satellites: NonNegativeFloat = 0.0


class NonLenses(Settings):
    """The relative number of each kind."""

    elliptical: NonNegativeFloat = 1.0
    spiral: NonNegativeFloat = 0.0
    ring: NonNegativeFloat = 0.0
    merger: NonNegativeFloat = 0.0
    edge_on: NonNegativeFloat = 0.0
    ordinary: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _needs_a_kind(self) -> Self:
        if not any(weight for _, weight in self):
            raise ValueError("every kind has weight 0; give one a positive weight")
        return self


class Visibility(Settings):
    """The least that an arc must reach for its cutout to be called a lens."""

    magnification: NonNegativeFloat = 3.0
    snr: NonNegativeFloat = 20.0
    contrast: Share = 0.15


class MockSurvey(Settings):
    """Everything that a mock depends on, but for its seed and index. `wavelength` is in nm."""

    band: str
    wavelength: Annotated[float, Field(ge=200, le=5000)]
    size: Annotated[int, Field(ge=8, le=2048)]
    pixel_scale: Annotated[float, Field(ge=0.005, le=2)]
    zero_point: float
    psf: Psf
    exposures: Exposures
    lens_share: Share = 0.5
    deflectors: Deflectors = Deflectors()
    sources: Sources = Sources()
    neighbours: Neighbours = Neighbours()
    non_lenses: NonLenses = NonLenses()
    visibility: Visibility = Visibility()

    @model_validator(mode="after")
    def _sources_lie_behind(self) -> Self:
        nearest, farthest = self.sources.redshift[0], self.deflectors.redshift[1]
        if nearest <= farthest:
            raise ValueError(
                f"sources.redshift starts at {nearest:g} and deflectors.redshift ends at "
                f"{farthest:g}, so a source could lie in front of its lens; part the two ranges"
            )
        return self

    @model_validator(mode="after")
    def _psf_fits(self) -> Self:
        width = self.size * self.pixel_scale
        if self.psf.fwhm and self.psf.fwhm > width:
            raise ValueError(
                f"psf.fwhm is {self.psf.fwhm:g}″, wider than the {width:g}″ cutout; "
                "give it in arcseconds, or raise size"
            )
        return self

    @classmethod
    def load(cls, name: PathName, overrides: Overrides = ()) -> Self:
        """The preset or file `name`. Overrides' keys start below `simulation:`, as `psf.fwhm`."""
        section = read_yaml(name, "surveys").get("simulation")
        if not isinstance(section, Mapping):
            raise InputError(f"{name} has no `simulation:` section; add one, or `extends: PRESET`")
        return cls.parse(override(section, overrides), str(name))

    @property
    def layout(self) -> Layout:
        shape = (1, self.size, self.size)
        return Layout(shape, "float32", (self.band,), self.pixel_scale, (self.zero_point,))
