"""A lensed source that can really be seen against its galaxy and the noise."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from lensspark.imaging.cutouts import Floats
from lensspark.sim.light import magnitude, microjansky
from lensspark.sim.observing import Observation
from lensspark.sim.populations import Deflector
from lensspark.sim.sources import draw_source
from lensspark.sim.survey import MockSurvey
from lensspark.sim.truth import Row

_ATTEMPTS = 40
_LEAST_GAP = 0.1  # In redshift, behind a catalogue's lens that lies among the survey's sources.


def draw_arc(
    survey: MockSurvey,
    deflector: Deflector,
    observation: Observation,
    foreground: Floats,
    rng: Generator,
    source_ids: Sequence[int] | None = None,
) -> tuple[Floats, Row] | None:
    """Draw sources until one meets `survey.visibility`: its noiseless image and its truth.

    `foreground` is the square image of all other light, in µJy a pixel and NaN where unseen.
    The result is None if this deflector seems unable to make a visible arc.
    """
    nearest, farthest = survey.sources.redshift
    if nearest <= deflector.redshift:
        nearest = deflector.redshift + _LEAST_GAP
    if nearest > farthest:
        return None
    least = survey.visibility
    for _ in range(_ATTEMPTS):
        z_source = rng.uniform(nearest, farthest)
        lens = deflector.lens(z_source)
        source = draw_source(survey.sources, lens, rng, source_ids)
        arc = observation.see_arcs(lens, source.brightness, len(foreground))
        flux = microjansky(source.magnitude)
        magnification = max(float(arc.sum()) / flux, 1e-9)
        snr, contrast = _prominence(arc, foreground, observation)
        if magnification >= least.magnification and snr >= least.snr and contrast >= least.contrast:
            return arc, {
                "einstein_radius": lens.einstein_radius,
                "magnification": magnification,
                "arc_snr": snr,
                "arc_contrast": contrast,
                "z_source": z_source,
                "shear": deflector.shear,
                "source_magnitude": source.magnitude,
                "arc_magnitude": magnitude(magnification * flux),
                "source_radius": source.radius,
                "source_id": source.id,
            }
    return None


def _prominence(arc: Floats, foreground: Floats, observation: Observation) -> tuple[float, float]:
    """The matched-filter S/N, √Σ(arc²/variance), and the arc's share of the light where it lies."""
    seen = np.isfinite(foreground)
    if not seen.all():
        arc, foreground = arc[seen], foreground[seen]
    light = arc + np.maximum(foreground, 0)
    variance = observation.sky_noise**2 + light / observation.electrons
    power = arc * arc
    contrast = float(power.sum()) / max(float((arc * light).sum()), 1e-30)
    return math.sqrt((power / variance).sum()), contrast
