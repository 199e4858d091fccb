"""One process's share of cutting a tile to Parquet, with Cutana and with astropy."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

BATCH = 1000


def with_cutana(tile, objects, size, file):
    from cutana import create_cutouts_direct, get_default_config
    from loguru import logger

    logger.remove()
    config = get_default_config()
    # Raw pixels, as ours are: no resizing, stretch or change of units.
    config.update(
        target_resolution=size,
        do_only_cutout_extraction=True,
        apply_flux_conversion=False,
        normalisation_method="none",
        data_type="float32",
        fits_extensions=["PRIMARY"],
        selected_extensions=["VIS"],
        channel_weights={"VIS": [1.0]},
    )
    catalogue = objects.rename(columns={"id": "SourceID", "ra": "RA", "dec": "Dec"})
    catalogue = catalogue.assign(diameter_pixel=size, fits_file_paths=str([str(tile)]))

    def cut(rows):
        (result,) = create_cutouts_direct(catalogue.iloc[rows], config)
        return result["cutouts"]

    _write(objects, cut, size, file)


def with_astropy_wcs(tile, objects, size, file):
    """The usual loop: each stamp is asked for by its place on the sky."""
    from astropy.coordinates import SkyCoord
    from astropy.io import fits
    from astropy.nddata import Cutout2D
    from astropy.wcs import WCS

    with fits.open(tile, memmap=True) as (hdu,):
        wcs, places = WCS(hdu.header), SkyCoord(objects.ra, objects.dec, unit="deg")

        def cut(rows):
            return [Cutout2D(hdu.data, at, size, wcs, mode="partial").data for at in places[rows]]

        _write(objects, cut, size, file)


def with_astropy_pixels(tile, objects, size, file):
    from astropy.io import fits
    from astropy.nddata import Cutout2D
    from astropy.wcs import WCS

    with fits.open(tile, memmap=True) as (hdu,):
        # One WCS call for all objects, and no WCS for each stamp, which is far quicker.
        places = np.column_stack(WCS(hdu.header).world_to_pixel_values(objects.ra, objects.dec))

        def cut(rows):
            return [Cutout2D(hdu.data, place, size, mode="partial").data for place in places[rows]]

        _write(objects, cut, size, file)


def _write(objects, cut, size, file):
    schema = pa.schema({"id": pa.int64(), "pixels": pa.binary(4 * size * size)})
    plain = {"compression": None, "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(file, schema, **plain) as writer:
        for start in range(0, len(objects), BATCH):
            rows = slice(start, start + BATCH)
            pixels = np.ascontiguousarray(cut(rows), np.float32)
            data = pa.Array.from_buffers(schema[1].type, len(pixels), [None, pa.py_buffer(pixels)])
            writer.write_batch(pa.record_batch([objects.id[rows].to_numpy(), data], schema))
