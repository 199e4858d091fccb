"""The default stretch and HOG, as a competent user of NumPy, scikit-image or OpenCV writes them.

Each takes a batch of single-band stamps, (n, y, x). Nothing here imports lensspark, so a baseline's
workers pay for neither it nor numba.
"""

from collections.abc import Iterator

import numpy as np

ORIENTATIONS, CELL, BLOCK = 9, 8, 2


def numpy_stretch(pixels: np.ndarray) -> np.ndarray:
    """`Stretch().apply` for float32 stamps of 16 px or more, with no bad pixels or padding."""
    rows, columns = (_grid(side) for side in pixels.shape[1:])
    samples = np.sort(pixels[:, rows[:, None], columns].reshape(len(pixels), -1))
    low, sky = (samples[:, (samples.shape[1] - 1) * q // 100, None, None] for q in (16, 50))
    images = pixels - sky
    images *= 1 / (3 * (sky - low))
    return np.arcsinh(images, out=images)


def skimage_hog(images: np.ndarray) -> np.ndarray:
    """scikit-image's features, (n, features)."""
    from skimage.feature import hog

    return np.stack([hog(image, ORIENTATIONS, (CELL, CELL), (BLOCK, BLOCK)) for image in images])


def opencv_hog(images: np.ndarray) -> np.ndarray:
    """OpenCV's features, (n, features), on one thread. It takes only 8 bits, so floats are scaled.

    OpenCV also interpolates between bins and cells, so its features are not scikit-image's.
    """
    import cv2

    cv2.setNumThreads(1)
    height, width = (side - side % CELL for side in images.shape[1:])
    cell, block = (CELL, CELL), (BLOCK * CELL, BLOCK * CELL)
    descriptor = cv2.HOGDescriptor((width, height), block, cell, cell, ORIENTATIONS)
    features = np.empty((len(images), descriptor.getDescriptorSize()), np.float32)
    for row, image in zip(features, images[:, :height, :width], strict=True):
        if image.dtype != np.uint8:
            image = cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        row[:] = descriptor.compute(image)
    return features


def features(data: list[bytes], size: int, hog, turns: int) -> Iterator[np.ndarray]:
    """For each quarter turn, the features of stored float32 stamps, cropped as a model crops."""
    pixels = np.frombuffer(b"".join(data), np.float32).reshape(-1, size, size)
    start = size % CELL // 2
    inner = slice(start, start + size - size % CELL)
    images = numpy_stretch(pixels[:, inner, inner])
    for turn in range(turns):
        yield hog(np.ascontiguousarray(np.rot90(images, turn, axes=(1, 2))))


def logits(data: list[bytes], size: int, hog, weights: np.ndarray, turns: int) -> np.ndarray:
    """The mean logit over turns, 32 stamps at a time so that NumPy works within the cache."""
    chunks = (
        features(data[start : start + 32], size, hog, turns) for start in range(0, len(data), 32)
    )
    return np.concatenate([sum(turn @ weights for turn in chunk) / turns for chunk in chunks])


def score_row_group(file, index: int, size: int, weights: np.ndarray, turns: int):
    """One job for a multiprocessing pool: a row group of a cutout table to its scores."""
    import pyarrow.parquet as pq

    source = pq.ParquetFile(file, memory_map=True)
    rows = source.read_row_group(
        index, ["id", "ra", "dec", "image.data"], use_threads=False
    ).flatten()
    found = logits(rows["image.data"].to_pylist(), size, opencv_hog, weights, turns)
    return rows.drop_columns("image.data").append_column("logit", [found])


def _grid(side: int) -> np.ndarray:
    half = np.arange(1, 16, 2) * side // 32
    return np.concatenate([half, side - 1 - half[::-1]])
