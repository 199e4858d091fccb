"""Other ways to read a bucket: Spark's s3a, a bare download, and astropy. Each runs in a pool."""

import os
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

S3A_STREAM_TYPES = ("classic", "analytics")
DOWNLOAD_BYTES = 16 * 2**20
_DOWNLOAD_THREADS = 8
_BATCH = 400
_STRIP_ROWS = 1000


def start_s3a_session(size, stream_type):
    """lensspark's own session and batch sizes, with Hadoop's S3 connector from Maven Central."""
    import pyspark

    from lensspark.spark.session import fit_batches, get_session

    (client,) = Path(pyspark.__file__).parent.glob("jars/hadoop-client-api-*.jar")
    s3a = {
        "endpoint": os.environ["AWS_ENDPOINT_URL"],
        "endpoint.region": os.environ["AWS_REGION"],
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": os.environ["AWS_ACCESS_KEY_ID"],
        "secret.key": os.environ["AWS_SECRET_ACCESS_KEY"],
        "input.stream.type": stream_type,
    }
    arguments = ["--packages", f"org.apache.hadoop:hadoop-aws:{client.stem.rpartition('-')[2]}"]
    arguments += [f"--conf=spark.hadoop.fs.s3a.{name}={value}" for name, value in s3a.items()]
    os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join([*arguments, "pyspark-shell"])
    get_session()
    fit_batches(4 * size**2)


def with_s3a(table, model, out):
    import lensspark as ls
    from lensspark.spark.session import get_session

    table, out = (uri.replace("s3://", "s3a://") for uri in (table, out))
    frame = get_session().read.format("delta").load(table)
    logit = ls.score_udf(model, logit=True)("image").alias("logit")
    frame.select("id", "ra", "dec", logit).write.parquet(out)


def download(ranges):
    """Fetch each (signed URL, start, length) into a buffer that is used again, and keep nothing.

    That takes less CPU than pyarrow's client, which takes less than s3fs.
    """
    own = threading.local()

    def fetch(url, start, length):
        url = urlsplit(url)
        if not hasattr(own, "connection"):
            own.connection = HTTPConnection(url.netloc)
            own.buffer = np.empty(DOWNLOAD_BYTES, np.uint8)
        wanted = {"Range": f"bytes={start}-{start + length - 1}"}
        own.connection.request("GET", f"{url.path}?{url.query}", headers=wanted)
        return own.connection.getresponse().readinto(own.buffer[:length])

    with ThreadPoolExecutor(_DOWNLOAD_THREADS) as threads:
        return sum(threads.map(fetch, *zip(*ranges, strict=True)))


def download_with_pyarrow(files):
    """Each file into memory by pyarrow's S3 client, as a script would."""
    from pyarrow.fs import S3FileSystem

    store = S3FileSystem(
        endpoint_override=os.environ["AWS_ENDPOINT_URL"],
        region=os.environ["AWS_REGION"],
        access_key=os.environ["AWS_ACCESS_KEY_ID"],
        secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
    )

    def fetch(file):
        return len(store.open_input_file(file.path.removeprefix("s3://")).read_buffer(file.size))

    with ThreadPoolExecutor(_DOWNLOAD_THREADS) as threads:
        return sum(threads.map(fetch, files))


def cut_sections(hdu, places, size):
    """As astropy's guide to cloud data does it."""
    from astropy.nddata import Cutout2D

    return (Cutout2D(hdu.section, place, size, mode="partial").data for place in places)


def cut_strips(hdu, places, size):
    """A section is read a row at a time. This reads whole rows at once, for many stamps."""
    from astropy.nddata import Cutout2D

    top = bottom = 0
    for x, y in places:
        if y + size / 2 + 1 > bottom:
            top = max(0, int(y - size / 2))
            bottom = top + _STRIP_ROWS
            strip = hdu.section[top:bottom]
        yield Cutout2D(strip, (x, y - top), size, mode="partial").data


def with_astropy(tile, objects, size, model, cut, caching):
    """The logits of `objects`, by lensspark's own scoring. `caching` is for fsspec."""
    from astropy.io import fits
    from astropy.wcs import WCS

    from lensspark.imaging.arrow import pack
    from lensspark.imaging.cutouts import Cutouts, Layout
    from lensspark.models.measuring import measure

    layout, logits = Layout((1, size, size), "float32", ("VIS",), 0.1, (24.6,)), []
    with fits.open(tile, use_fsspec=True, fsspec_kwargs=caching, lazy_load_hdus=True) as hdus:
        x, y = WCS(hdus[0].header).world_to_pixel_values(objects.ra, objects.dec)
        order = np.argsort(y)
        stamps = cut(hdus[0], np.column_stack([x, y])[order], size)
        for start in range(0, len(order), _BATCH):
            batch = [next(stamps) for _ in order[start : start + _BATCH]]
            pixels = np.array(batch, np.float32)[:, None]
            logits.append(measure(model, pack(Cutouts(pixels, layout)), 4).logit)
    return objects.iloc[order].assign(logit=np.concatenate(logits))
