"""The default stretch and HOG, as a competent user of NumPy, scikit-image or OpenCV writes them.

Each takes a batch of single-band stamps, (n, y, x). Nothing here imports lensspark, so a baseline's
workers pay for neither it nor numba.
"""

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


def _grid(side: int) -> np.ndarray:
    half = np.arange(1, 16, 2) * side // 32
    return np.concatenate([half, side - 1 - half[::-1]])
