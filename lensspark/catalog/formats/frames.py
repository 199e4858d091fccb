"""The SkyCoords that astropy saves in FITS and Parquet, whose frame is only in its metadata."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lensspark.catalog.formats.table import Piece, Table
from lensspark.catalog.formats.units import astropy_header
from lensspark.errors import InputError
from lensspark.files import File

# Others, such as GCRS, need an observer or tables of the Earth's rotation.
_CONVERTED = ("fk4", "fk4noeterms", "fk5")


@dataclass(frozen=True)
class IcrsRows:
    """`piece` with the degrees at the places `ra` and `dec` turned from `frame` to ICRS."""

    piece: Piece
    ra: int
    dec: int
    frame: Mapping[str, Any]

    @property
    def file(self) -> File:
        return self.piece.file

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        from astropy.coordinates import SkyCoord

        if not {self.ra, self.dec}.intersection(columns):
            yield from self.piece.read(columns)
            return
        # A time for each row is saved as a column, and here is only a dict that names it.
        has_times = any(isinstance(each, dict) for each in self.frame.values())
        if has_times or self.frame["frame"] not in _CONVERTED:
            raise InputError(
                f"{self.file.path} has a SkyCoord in the frame {self.frame['frame']}, which is "
                "not converted; save its .icrs instead"
            )
        places = sorted({*columns, self.ra, self.dec})
        axes = [places.index(self.ra), places.index(self.dec)]
        for batch in self.piece.read(places):
            angles = (batch[at].to_numpy(zero_copy_only=False).astype(float) for at in axes)
            icrs = SkyCoord(*angles, unit="deg", **self.frame).icrs
            for at, angle in zip(axes, (icrs.ra.deg, icrs.dec.deg), strict=True):
                field = batch.field(at).with_type(pa.float64())
                batch = batch.set_column(at, field, pa.array(angle, from_pandas=True))
            yield batch.select(list(map(places.index, columns)))


def with_icrs(table: Table) -> Table:
    schema, pieces = table
    saved = astropy_header(schema).get("meta", {}).get("__serialized_columns__", {})
    for name, coord in saved.items():
        axes = [schema.get_field_index(f"{name}.{axis}") for axis in ("ra", "dec")]
        if -1 in axes or _is_icrs(coord):
            continue
        frame = {key: coord[key] for key in ("frame", "equinox", "obstime") if key in coord}
        if frame["frame"] == "fk5":
            frame.pop("obstime", None)  # It moves nothing in that frame.
        pieces = [IcrsRows(piece, axes[0], axes[1], frame) for piece in pieces]
    return schema, pieces


def _is_icrs(coord: Mapping[str, Any]) -> bool:
    """J2000 counts as ICRS, here as in any other catalogue."""
    frame = coord.get("frame", "icrs")
    return frame == "icrs" or (frame == "fk5" and getattr(coord["equinox"], "jyear", 0) == 2000)
