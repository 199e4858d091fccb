import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import hog as skimage_hog

from lensspark.errors import InputError
from lensspark.imaging.cutouts import crop_centre
from lensspark.imaging.hog import Hog

NORMS = ["L1", "L1-sqrt", "L2", "L2-Hys"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def reference(hog, images, turns):
    def describe(image):
        groups = image[:, None] if hog.bands == "separate" else [image]
        options = hog.orientations, (hog.cell,) * 2, (hog.block,) * 2, hog.norm
        return np.concatenate([skimage_hog(group, *options, channel_axis=0) for group in groups])

    return np.array(
        [[describe(np.rot90(image, k, axes=(1, 2))) for k in range(turns)] for image in images]
    )


@st.composite
def cases(draw):
    hog = Hog(
        orientations=draw(st.integers(1, 13)),
        cell=draw(st.integers(1, 9)),
        block=draw(st.integers(1, 3)),
        norm=draw(st.sampled_from(NORMS)),
        bands=draw(st.sampled_from(["strongest", "separate"])),
    )
    leftover = st.just(0) if draw(st.booleans()) else st.integers(0, hog.cell - 1)
    sides = [
        max(2, (hog.block + draw(st.integers(0, 2))) * hog.cell + draw(leftover)) for _ in "yx"
    ]
    n, bands, seed = draw(st.integers(1, 10)), draw(st.integers(1, 3)), draw(st.integers(0, 999))
    return hog, noise(n, bands, *sides, seed=seed), draw(st.sampled_from([1, 4]))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(cases())
def test_any_settings_and_shape_equal_scikit_image(case):
    hog, images, turns = case
    features = hog.describe(images, turns)
    assert features.dtype == np.float32
    assert features.shape == (len(images), turns, hog.length(images.shape[1:]))
    assert_allclose(features, reference(hog, images, turns), atol=2e-5)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(cases())
def test_projector_is_the_mean_over_turns_of_features_times_weights(case):
    hog, images, turns = case
    weights = noise(hog.length(images.shape[1:])).astype(float)
    products = hog.projector(weights, images.shape[1:], turns)(images)
    assert products.dtype == np.float64
    assert_allclose(products, (hog.describe(images, turns) @ weights).mean(axis=1), atol=2e-5)


@pytest.mark.parametrize("size", [45, 96, 100])
def test_defaults_equal_scikit_image(size):
    images = noise(2, 1, size, size)
    assert_allclose(Hog().describe(images, 4), reference(Hog(), images, 4), atol=2e-6)


@pytest.mark.parametrize("orientations", [1, 2, 4, 6, 8, 9, 12, 18])
@pytest.mark.parametrize("bands", [1, 3])
def test_level_vertical_and_diagonal_gradients_land_as_in_scikit_image(orientations, bands):
    images = np.random.default_rng(1).integers(0, 3, (3, bands, 24, 32)).astype(np.float32)
    hog = Hog(orientations=orientations)
    assert_allclose(hog.describe(images, 4), reference(hog, images, 4), atol=2e-6)


def test_tied_bands_of_8_bit_images_are_chosen_as_in_scikit_image():
    images = np.random.default_rng(2).integers(10, 22, (4, 3, 48, 48), np.uint8) / np.float32(255)
    assert_allclose(Hog().describe(images, 4), reference(Hog(), images, 4), atol=2e-6)


@pytest.mark.parametrize("norm", NORMS)
def test_a_flat_image_has_zero_features(norm):
    assert not Hog(norm=norm).describe(np.ones((1, 2, 16, 16)), 4).any()


def test_a_stamp_does_not_depend_on_its_batch():
    images = noise(19, 1, 24, 24)
    images[4] = np.nan
    project = Hog().projector(noise(144), (1, 24, 24), 4)
    for i in (0, 5, 18):
        assert_array_equal(Hog().describe(images, 4)[i], Hog().describe(images[i : i + 1], 4)[0])
        assert project(images)[i] == project(images[i : i + 1])[0]


def test_views_and_other_dtypes_give_the_same_features():
    images = noise(3, 2, 29, 29)
    images.flags.writeable = False
    for view in crop_centre(images, 24), images[::-1, ::-1, ::-1], images[..., ::-1], images.mT:
        expected = Hog().describe(view.copy())
        assert_array_equal(Hog().describe(view), expected)
        assert_array_equal(Hog().describe(view.astype(">f8")), expected)


def test_an_empty_batch_gives_empty_results():
    images = noise(0, 1, 16, 16)
    assert Hog().describe(images, 4).shape == (0, 4, 36)
    assert Hog().projector(np.ones(36), (1, 16, 16), 4)(images).shape == (0,)


def test_crop_is_the_largest_size_that_cells_tile():
    assert [Hog().crop(size) for size in (16, 41, 96, 100)] == [16, 40, 96, 96]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (lambda: Hog(cell=50).length((1, 41, 60)), "cell=50 does not fit a stamp of 41 × 60 px"),
        (lambda: Hog(block=6).length((1, 41, 41)), "block=6 with cell=8 spans 48 px"),
        (lambda: Hog().crop(7), "cell=8"),
        (lambda: Hog().describe(noise(1, 1, 8, 8)), "block=2"),
        (lambda: Hog().describe(noise(1, 1, 16, 16), 2), "turns=2"),
        (lambda: Hog().projector(np.ones(35), (1, 16, 16), 1), "36 hog features"),
        (lambda: Hog().projector(np.ones(36), (1, 16, 16), 1)(noise(1, 1, 24, 24)), "crop them"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(request_, message):
    with pytest.raises(InputError, match=message):
        request_()
