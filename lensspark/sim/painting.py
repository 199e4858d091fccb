"""Mock arcs on real cutouts, in the two ways of the Euclid Q1 lens search.

A painted cutout is its host, plus an arc, plus that arc's photon noise. Nothing else changes, so
a model trained on painted and unpainted hosts has no other cue.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from lensspark.errors import InputError
from lensspark.imaging.cutouts import Cutouts, Floats, Layout, Pixels
from lensspark.sim.arcs import draw_arc
from lensspark.sim.hosts import (
    band_wavelength,
    mask_unseen,
    measure_noise,
    measure_shape,
    measure_sky,
)
from lensspark.sim.light import microjansky
from lensspark.sim.mocks import Stream
from lensspark.sim.observing import Observation, draw_observation
from lensspark.sim.populations import Deflector, draw_deflector
from lensspark.sim.real_sources import read_galaxies
from lensspark.sim.survey import MockSurvey
from lensspark.sim.truth import Row, Truth, describe_mass, truth_columns

Method: TypeAlias = Literal["s1", "s2"]

_SPECTRAL_SLOPES = (-0.3, 1.2)  # Of flux density against wavelength: star-forming, so blue.
_UNPAINTED: Row = {"label": 0, "kind": "host"}


def paint_arcs(
    hosts: Cutouts,
    survey: MockSurvey,
    method: Method,
    seeds: Sequence[int] | NDArray[np.integer],
    velocity_dispersion: ArrayLike | None = None,
    z_lens: ArrayLike | None = None,
    *,
    seeing: ArrayLike | None = None,
    source_ids: Sequence[ArrayLike] | None = None,
) -> tuple[Cutouts, Truth]:
    """Copies of `hosts`, in the same layout, with a source lensed around each central galaxy.

    Args:
        hosts: Square cutouts in linear units. Where they state no pixel scale, it is the survey's.
            Where they state no zero point, each is taken to be as deep as the survey.
        survey: Gives the PSF, the exposure and the populations.
        method: "s1" shapes the mass like the host's light and lenses real galaxies;
            "s2" draws the mass and lenses Sérsic profiles.
        seeds: One for each host.
        velocity_dispersion: Each host's, in km/s. Drawn where it is not positive, or NaN.
        z_lens: Each host's redshift, likewise.
        seeing: Each host's PSF FWHM in arcseconds, likewise.
        source_ids: For each host, the id or ids among `real_source_ids` that "s1" may use.

    A host that can show no visible arc, such as a dwarf or a blank, comes back unchanged with
    label 0 and kind "host".
    """
    count, layout = len(hosts.pixels), hosts.layout
    survey = survey_for_hosts(layout, survey, method)
    _require_one_each("seeds", len(seeds), count)
    dispersions = _known("velocity_dispersion", velocity_dispersion, count)
    redshifts, seeings = _known("z_lens", z_lens, count), _known("seeing", seeing, count)
    if (seeings > layout.shape[-1] * survey.pixel_scale).any():
        raise InputError(f"seeing {np.nanmax(seeings):g} is wider than the hosts; give arcseconds")
    allowed = _allowed_sources(source_ids if method == "s1" else None, survey, count)

    painted, rows = hosts.pixels.copy(), []
    for i, host in enumerate(painted):
        rng = Stream.PAINT.generator(int(seeds[i]))
        observation = draw_observation(survey, rng, float(seeings[i]))
        deflector = draw_deflector(survey, rng)
        if not math.isnan(dispersions[i]):
            deflector = replace(deflector, velocity_dispersion=float(dispersions[i]))
        if not math.isnan(redshifts[i]):
            deflector = replace(deflector, redshift=float(redshifts[i]))
        rows.append(_paint(host, layout, survey, method, deflector, observation, allowed[i], rng))
    return Cutouts(painted, layout), truth_columns(rows)


def real_source_ids(survey: MockSurvey) -> list[int]:
    """The HDU numbers of the usable galaxies in `sources.images`, to divide among folds."""
    return [] if survey.sources.images is None else list(read_galaxies(survey.sources.images))


def survey_for_hosts(layout: Layout, survey: MockSurvey, method: Method) -> MockSurvey:
    """`survey` at the hosts' pixel scale, with the method's sources. Refuses what cannot work."""
    _, height, width = layout.shape
    scale = layout.pixel_scale or survey.pixel_scale
    if method not in ("s1", "s2"):
        raise InputError(f"painting method {method!r}: choose s1 or s2")
    if layout.is_stretched:
        raise InputError(
            "the hosts are 8-bit display images, whose unknown stretch hides their fluxes; "
            "paint on cutouts from FITS images instead"
        )
    if height != width:
        raise InputError(f"the hosts are {width} × {height} pixels; ingest them with one --size")
    if method == "s1" and survey.sources.images is None:
        raise InputError(
            "painting method s1 lenses real galaxies: set sources.images to a FITS file "
            "with one to an HDU, or use s2"
        )
    if survey.psf.file and not math.isclose(scale, survey.pixel_scale, rel_tol=0.01):
        raise InputError(
            f"psf.file is sampled at {survey.pixel_scale:g}″ and the hosts at {scale:g}″; "
            "supply a PSF at the hosts' scale, and set pixel_scale to it"
        )
    sources = survey.sources.model_copy(update={"images": None} if method == "s2" else {})
    return survey.model_copy(update={"pixel_scale": scale, "sources": sources})


def _paint(
    host: Pixels,
    layout: Layout,
    survey: MockSurvey,
    method: Method,
    deflector: Deflector,
    observation: Observation,
    source_ids: list[int] | None,
    rng: Generator,
) -> Row:
    """Add an arc to `host` in place. Its visibility is judged in the band nearest the survey's."""
    bands = mask_unseen(host)
    noises = np.array([measure_noise(band, observation.correlation) for band in bands])
    if layout.zero_point is None:
        per_microjansky = noises / observation.pixel_noise
    else:
        per_microjansky = 1 / microjansky(np.array(layout.zero_point))
    wavelengths = _relative_wavelengths(layout, survey)
    main = int(np.abs(np.log(wavelengths)).argmin())
    if not per_microjansky[main]:
        return _UNPAINTED

    unit = float(per_microjansky[main])
    light: Floats = (bands[main] - measure_sky(bands[main], float(noises[main]))) / unit
    shape = measure_shape(light, observation.psf, survey.pixel_scale)
    deflector = replace(deflector, x=shape.x, y=shape.y)
    if method == "s1":
        deflector = replace(deflector, axis_ratio=shape.axis_ratio, angle=shape.angle)
    if noises[main]:
        observation = observation.with_pixel_noise(float(noises[main]) / unit)
    found = draw_arc(survey, deflector, observation, light, rng, source_ids)
    if found is None:
        return _UNPAINTED

    arc, lensing = found
    colours = (wavelengths / wavelengths[main]) ** rng.uniform(*_SPECTRAL_SLOPES)
    fluxes = arc * colours.astype(np.float32)[:, None, None]
    noisy = np.array([flux + observation.photon_noise(flux, rng) for flux in fluxes])
    _add(host, np.where(np.isnan(bands), 0, noisy * per_microjansky[:, None, None]))
    truth = {"label": 1, "kind": method, "seeing": observation.seeing}
    return truth | describe_mass(deflector) | lensing


def _add(host: Pixels, light: Pixels) -> None:
    """Whole-number pixels stay whole, or fractions would mark the painted ones."""
    total = host + light
    if host.dtype.kind != "f":
        limits = np.iinfo(host.dtype)
        total = np.clip(np.rint(total), limits.min, limits.max)
    host[:] = total


def _relative_wavelengths(layout: Layout, survey: MockSurvey) -> NDArray[np.float64]:
    """Each band's wavelength over the survey's; 1 for a band of unknown name."""
    names = layout.bands or ("",) * layout.shape[0]
    wavelengths = [None if name == survey.band else band_wavelength(name) for name in names]
    return np.array([nm / survey.wavelength if nm else 1.0 for nm in wavelengths])


def _known(name: str, values: ArrayLike | None, count: int) -> NDArray[np.float64]:
    """NaN in place of what is missing, which catalogues also write as 0 or −99."""
    if values is None:
        return np.full(count, np.nan)
    numbers = np.asarray(values, np.float64).ravel()
    _require_one_each(name, numbers.size, count)
    return np.where(np.isfinite(numbers) & (numbers > 0), numbers, np.nan)


def _allowed_sources(
    source_ids: Sequence[ArrayLike] | None, survey: MockSurvey, count: int
) -> Sequence[list[int] | None]:
    if source_ids is None:
        return [None] * count
    _require_one_each("source_ids", len(source_ids), count)
    usable, allowed = set(real_source_ids(survey)), [np.ravel(ids).tolist() for ids in source_ids]
    for ids in allowed:
        if not ids or not usable.issuperset(ids):
            raise InputError(
                f"source_ids: {ids} must be among the {len(usable)} usable galaxies of "
                f"{survey.sources.images}; real_source_ids() lists them"
            )
    return allowed


def _require_one_each(name: str, given: int, hosts: int) -> None:
    if given != hosts:
        raise InputError(f"{name} has {given} values for {hosts} hosts; give one for each")
