"""What is known of each mock because we made it. Lengths are arcseconds and magnitudes AB."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensspark.sim.populations import Deflector

Row: TypeAlias = dict[str, Any]
Truth: TypeAlias = dict[str, NDArray[Any]]

_MEASURES = (
    "einstein_radius",
    "magnification",
    "arc_snr",
    "arc_contrast",
    "z_lens",
    "z_source",
    "axis_ratio",
    "position_angle",
    "velocity_dispersion",
    "shear",
    "galaxy_magnitude",
    "source_magnitude",
    "arc_magnitude",
    "source_radius",
    "seeing",
)
TRUTH = pa.schema(
    [
        ("label", pa.int32()),
        ("kind", pa.string()),
        *((name, pa.float64()) for name in _MEASURES),
        ("source_id", pa.int32()),
    ]
)


def describe_mass(deflector: Deflector) -> Row:
    return {
        "z_lens": deflector.redshift,
        "axis_ratio": deflector.axis_ratio,
        "position_angle": np.degrees(deflector.angle) % 180,
        "velocity_dispersion": deflector.velocity_dispersion,
    }


def truth_columns(rows: Sequence[Row]) -> Truth:
    """The columns of `TRUTH`. What does not apply is NaN, or None in `source_id`."""
    dtypes = {"label": np.int32, "kind": object, "source_id": object}
    return {
        name: np.array([row.get(name) for row in rows], dtypes.get(name, np.float64))
        for name in TRUTH.names
    }


def truth_table(truth: Mapping[str, NDArray[Any]]) -> pa.Table:
    """Truth columns as an Arrow table, with null where they do not apply."""
    columns = [pa.array(truth[field.name], field.type, from_pandas=True) for field in TRUTH]
    return pa.Table.from_arrays(columns, schema=TRUTH)
