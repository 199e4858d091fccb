"""Small HATS catalogues, laid out as hats-import writes them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PIXELS = (44, 45, 46)


def objects(count=30, ra=10.0):
    """`ra` and `dec` are decoys: the properties name `mer_ra` and `mer_dec`."""
    numbers = np.arange(count)
    curve = [{"mjd": [1.0 * n] * (n % 3), "band": ["g"] * (n % 3)} for n in numbers]
    columns = {"_healpix_29": numbers << 40, "object_id": numbers - 2**60}
    columns |= {"ra": np.zeros(count), "dec": np.zeros(count)}
    columns |= {"mer_ra": ra + numbers / 1e4, "mer_dec": numbers / -1e4}
    columns |= {"mer_flux_g": np.float32(numbers), "mer_flux_r": np.float32(numbers / 2)}
    return pa.table(columns | {"curve": curve, "pdf": [[0.5, n] for n in numbers]})


def write_catalog(folder, rows, kind="object", leaf=".parquet", properties="hats.properties"):
    parent = folder / "dataset/Norder=1/Dir=0"
    for pixel, part in zip(PIXELS, np.array_split(range(len(rows)), len(PIXELS)), strict=True):
        write_parquet(parent / f"Npix={pixel}{leaf}", rows.take(part))
    write_parquet(folder / "dataset/data_thumbnail.parquet", rows[:1])
    write_parquet(folder / "per_partition_statistics.parquet", pa.table({"Npix": PIXELS}))
    pq.write_metadata(rows.schema, folder / "dataset/_common_metadata")
    (folder / "partition_info.csv").write_text("Norder,Npix\n1,44\n1,45\n1,46\n")
    (folder / "point_map.fits").write_text("SIMPLE  =                    T")
    (folder / properties).write_text(
        f"#HATS catalog\ndataproduct_type={kind}\nhats_col_ra=mer_ra\nhats_col_dec=mer_dec\n"
    )
    return folder


def write_collection(folder, rows, **options):
    write_catalog(folder / "mer", rows, **options)
    write_catalog(folder / "mer_10arcsec", rows[::4], "margin", **options)
    write_parquet(folder / "by_id/dataset/index/part.0.parquet", rows.select(["object_id"]))
    (folder / "by_id/hats.properties").write_text("dataproduct_type=index\n")
    (folder / "collection.properties").write_text("hats_primary_table_url=mer\n")
    return folder


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, path, row_group_size=4)
