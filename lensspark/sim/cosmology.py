"""Distances in a flat ΛCDM universe with H0 = 70 km/s/Mpc and Ωm = 0.3."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

MAX_REDSHIFT = 12.0
_LIGHT_SPEED = 299_792.458  # km/s
_ARCSEC_PER_RADIAN = math.degrees(3600)
_REDSHIFTS = np.linspace(0, math.sqrt(MAX_REDSHIFT), 2000) ** 2


@cache
def _comoving_distances() -> NDArray[np.float64]:
    from astropy.cosmology import FlatLambdaCDM  # Slow to import, so only when needed.

    return np.asarray(FlatLambdaCDM(H0=70, Om0=0.3).comoving_distance(_REDSHIFTS).value)


def comoving_distance(z: float) -> float:
    """In Mpc."""
    return float(np.interp(z, _REDSHIFTS, _comoving_distances()))


def distance_modulus(z: float) -> float:
    return 5 * math.log10(comoving_distance(z) * (1 + z)) + 25


def arcsec_per_kpc(z: float) -> float:
    return _ARCSEC_PER_RADIAN * (1 + z) / (1000 * comoving_distance(z))


def einstein_radius(velocity_dispersion: float, z_lens: float, z_source: float) -> float:
    """θE = 4π (σ/c)² Dls/Ds of an isothermal lens, in arcseconds, for σ in km/s."""
    distance_ratio = 1 - comoving_distance(z_lens) / comoving_distance(z_source)
    deflection = 4 * math.pi * (velocity_dispersion / _LIGHT_SPEED) ** 2
    return deflection * distance_ratio * _ARCSEC_PER_RADIAN
