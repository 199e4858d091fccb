"""Our lenses and profiles in lenstronomy's terms, for the tests and the benchmark."""

import numpy as np
from lenstronomy.Data.imaging_data import ImageData
from lenstronomy.Data.psf import PSF
from lenstronomy.ImSim.image_model import ImageModel
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LightModel.light_model import LightModel
from lenstronomy.LightModel.Profiles.sersic import SersicElliptic
from lenstronomy.Util.param_util import phi_q2_ellipticity
from lenstronomy.Util.simulation_util import data_configure_simple

MASS = LensModel(["SIE", "SHEAR"])
_SERSIC = SersicElliptic()


def mass_arguments(lens):
    e1, e2 = phi_q2_ellipticity(lens.angle, lens.axis_ratio)
    centre = {"center_x": lens.x, "center_y": lens.y}
    return [
        {"theta_E": lens.einstein_radius, "e1": e1, "e2": e2, **centre},
        {"gamma1": lens.shear_1, "gamma2": lens.shear_2, "ra_0": lens.x, "dec_0": lens.y},
    ]


def light_arguments(profiles):
    arguments = []
    for flux, radius, index, axis_ratio, angle, x, y in profiles:
        e1, e2 = phi_q2_ellipticity(angle, axis_ratio)
        shape = {"R_sersic": radius, "n_sersic": index, "e1": e1, "e2": e2}
        amplitude = flux / _SERSIC.total_flux(amp=1, **shape)
        arguments.append({"amp": amplitude, "center_x": x, "center_y": y, **shape})
    return arguments


def image_model(size, scale, psf, samples, galaxy_parts, source_parts):
    return ImageModel(
        ImageData(**data_configure_simple(size, scale)),
        PSF(psf_type="PIXEL", kernel_point_source=np.asarray(psf, float) / psf.sum(dtype=float)),
        MASS,
        source_model_class=LightModel(["SERSIC_ELLIPSE"] * source_parts),
        lens_light_model_class=LightModel(["SERSIC_ELLIPSE"] * galaxy_parts),
        kwargs_numerics={"supersampling_factor": samples},
    )
