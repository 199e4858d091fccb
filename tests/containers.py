"""Files of many stamps, as other people's libraries write them."""

import json
from io import BytesIO

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

CUBES = np.random.default_rng(0).normal(size=(20, 3, 24, 24)).astype(np.float32)
PICTURES = np.random.default_rng(1).integers(256, size=(20, 24, 24, 3), dtype=np.uint8)


def write_hdf5(path, arrays, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **(options if np.ndim(values) else {}))
    return path


def png(picture):
    stream = BytesIO()
    Image.fromarray(picture).save(stream, "PNG")
    return stream.getvalue()


def write_hugging_face(path, pictures, labels, classes):
    images = [{"bytes": png(picture), "path": "same.png"} for picture in pictures]
    features = {"image": {"_type": "Image"}, "label": {"names": classes, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table({"image": images, "label": labels}, metadata=metadata)
    pq.write_table(table, path, row_group_size=4)
    return path
