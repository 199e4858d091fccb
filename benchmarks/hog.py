"""HOG beside scikit-image and OpenCV, and polar HOG beside HOG."""

import numpy as np

from benchmarks.baselines import numpy_stretch, opencv_hog, skimage_hog
from benchmarks.timing import Ratio, best_of
from lensspark.imaging.cutouts import crop_centre
from lensspark.imaging.descriptor import Descriptor
from lensspark.imaging.hog import Hog
from lensspark.imaging.polar_hog import PolarHog
from lensspark.imaging.stretch import Stretch

STAMPS_BY_SIZE = {45: 128, 100: 32, 300: 8}  # A batch is 1 to 3 MB.


def measure() -> list[Ratio]:
    """Seconds for each stamp on one thread."""
    return [
        ratio
        for compare in (_measure_hog, _measure_polar_hog)
        for size, n in STAMPS_BY_SIZE.items()
        for ratio in compare(size, n)
    ]


def _measure_hog(size: int, n: int) -> list[Ratio]:
    """HOG alone, and with the stretch on both sides."""
    hog, stretch = Hog(), Stretch()
    pixels = _galaxies(size, n)
    images = stretch.apply(pixels)
    eight_bit = (255 * Stretch(rescale=True).apply(pixels)).astype(np.uint8)

    def time(work, repeats):
        return best_of(work, repeats) / n

    alone, stretched = f"HOG, {size} px", f"Stretch and HOG, {size} px"
    ours = {
        alone: time(lambda: hog.describe(images), 200),
        stretched: time(lambda: hog.describe(stretch.apply(pixels)), 200),
    }
    baselines = [
        (alone, "scikit-image", 100, lambda: skimage_hog(images[:, 0])),
        (alone, "OpenCV", 5, lambda: opencv_hog(eight_bit[:, 0])),
        (stretched, "scikit-image", 100, lambda: skimage_hog(numpy_stretch(pixels[:, 0]))),
        (stretched, "OpenCV", 5, lambda: opencv_hog(numpy_stretch(pixels[:, 0]))),
    ]
    return [
        Ratio(work, beside, ours[work], time(theirs, 20), target)
        for work, beside, target, theirs in baselines
    ]


def _measure_polar_hog(size: int, n: int) -> list[Ratio]:
    """From stretched pixels to scores. Polar HOG's one turn serves for all four."""
    images = Stretch().apply(_galaxies(size, n))

    def time(descriptor: Descriptor, turns: int) -> float:
        cropped = crop_centre(images, descriptor.crop(size))
        shape = cropped.shape[1:]
        project = descriptor.projector(np.ones(descriptor.length(shape)), shape, turns)
        return best_of(lambda: project(cropped), 200) / n

    ours = time(PolarHog(), 4)
    return [
        Ratio(f"Polar HOG's scores, {size} px", beside, ours, time(Hog(), turns), target=1)
        for beside, turns in [("our HOG, one turn", 1), ("our HOG, four turns", 4)]
    ]


def _galaxies(size: int, n: int) -> np.ndarray:
    """Exponential discs in unit noise, float32 (n, 1, size, size)."""
    radius = np.hypot(*(np.indices((size, size)) - size / 2))
    noise = np.random.default_rng(0).normal(size=(n, 1, size, size))
    return (100 * np.exp(-20 * radius / size) + noise).astype(np.float32)
