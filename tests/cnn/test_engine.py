import copy
import threading

import numpy as np
import pytest
import timm
import torch
from torch.nn import functional as F

from lensspark import InputError
from lensspark.imaging.cutouts import Cutouts, Layout
from lensspark.imaging.stretch import Stretch
from lensspark.models.base import within
from lensspark.models.cnn.devices import stretch_on
from lensspark.models.cnn.fusing import FusedBlock
from lensspark.models.cnn.int16 import Layer, mix_channels
from lensspark.overlap import map_ahead
from tests.cnn.nets import random_cnn
from tests.toys import stamps

CPU = torch.device("cpu")


def logits(model, pixels, rotations=4):
    return model.logits(Cutouts(pixels, Layout(pixels.shape[1:], "float32")), rotations)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kind": "log", "clip_percentile": 50},
        {"kind": "linear", "clip_percentile": 100, "rescale": True},
        {"kind": "none"},
        {"flux_softening": 0.2, "clip_negative": True, "clip_percentile": 99.85, "rescale": True},
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "uint8"])
def test_the_device_stretches_as_the_host_does(settings, dtype):
    pixels = np.abs(stamps(6)).reshape(2, 3, 24, 24).astype(dtype)[..., 1:-2, 1:-2]
    pixels[1, 1] = 7
    if dtype.startswith("float"):
        pixels[0, 0, 0, :3] = np.nan, np.inf, -np.inf
    stretch = Stretch(**settings)
    on_device = stretch_on(CPU, stretch, pixels)
    np.testing.assert_allclose(on_device, stretch.apply(pixels), rtol=1e-5, atol=1e-5)


def test_float32_is_stock_timm_averaged_over_turns():
    model, pixels = random_cnn().on(precision="float32"), stamps(9)
    options = model.card.architecture["options"]
    stock = timm.create_model("convnext_atto", in_chans=1, num_classes=1, **options).eval()
    state = within(model.tensors, "network.encoder.")
    state |= {f"head.fc.{k}": v for k, v in within(model.tensors, "network.head.").items()}
    stock.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
    images = F.interpolate(
        torch.tensor(model.card.input.stretch.apply(pixels)), 32, mode="bilinear"
    )
    images = (images - np.mean([0.485, 0.456, 0.406])) / np.mean([0.229, 0.224, 0.225])
    with torch.no_grad():
        turns = np.array([stock(images.rot90(k, (2, 3)))[:, 0].numpy() for k in range(4)])

    np.testing.assert_allclose(logits(model, pixels), turns.mean(0), atol=1e-5)
    np.testing.assert_allclose(logits(model, pixels, 1), turns[0], atol=1e-5)
    assert logits(model, pixels[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("settings", "blocks"),
    [
        ({"backbone": "convnext_nano", "options": {"ls_init_value": 0.5}, "input_size": 72}, 14),
        ({"options": {"conv_mlp": False, "ls_init_value": None}, "input_size": 41}, 12),
        ({"backbone": "convnextv2_atto", "options": {}}, 0),
    ],
)
def test_the_int16_path_stays_within_a_hundredth_of_the_logits_scatter(settings, blocks):
    model, pixels = random_cnn(**settings), stamps(24)
    exact, fast = logits(model.on(precision="float32"), pixels, 1), logits(model, pixels, 1)
    network = model.engine.forward.__self__
    assert sum(isinstance(each, FusedBlock) for each in network.modules()) == blocks
    assert np.abs(fast - exact).max() < 0.01 * exact.std()


def test_the_worst_case_does_not_overflow_int32():
    # Every hidden value is equal, and lines up with every weight of the second layer.
    x = np.tile(np.float32([1, -1]), (7, 320))
    first = Layer.of(np.tile(x[0] / 64, (2560, 1)), np.zeros(2560, np.float32))
    second = Layer.of(np.ones((640, 2560), np.float32), np.zeros(640, np.float32))
    mix_channels(x, np.zeros_like(x), 0.0, first, second)
    np.testing.assert_allclose(x, 10 * 2560, rtol=2e-3)


def test_half_precision_is_close_and_its_overflows_are_redone():
    model, pixels = random_cnn().on(precision="float32"), stamps(24)
    exact = logits(model, pixels)
    half = copy.deepcopy(model.engine.forward.__self__)
    half.encoder.half()
    model.engine.forward = half.embed
    assert 0 < np.abs(logits(model, pixels) - exact).max() < 0.05 * exact.std()
    half.encoder.stem[1].weight.data *= 1e6
    np.testing.assert_allclose(logits(model, pixels), exact, atol=1e-5)


def test_the_batch_halves_until_it_fits():
    model, pixels = random_cnn(), stamps(30)
    expected, forward, limit = logits(model, pixels), model.engine.forward, 13

    def cramped(images):
        if len(images) > limit:
            raise torch.OutOfMemoryError
        return forward(images)

    model.engine.forward = cramped
    np.testing.assert_allclose(logits(model, pixels), expected, atol=1e-3)
    assert 6 <= model.engine.images_at_once <= 13
    limit = 3
    with pytest.raises(InputError, match="no memory for even one stamp"):
        logits(model, pixels)


def test_scoring_leaves_torchs_threads_and_random_state_alone():
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    random_cnn().predict(stamps(3))
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_work_ahead_overlaps_keeps_order_and_is_bounded():
    together, taken = threading.Barrier(2, timeout=30), []

    def work(number):
        together.wait()
        return -number

    results = map_ahead(work, (taken.append(n) or n for n in range(20)), 2)
    assert (next(results), len(taken)) == (0, 3)
    assert list(results) == [-n for n in range(1, 20)]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_agrees_with_the_cpu_before_and_after_compiling():
    model, pixels = random_cnn().on(device="gpu"), stamps(500)
    exact = logits(model.on(device="cpu", precision="float32"), pixels)
    assert np.abs(logits(model, pixels) - exact).max() < 0.05 * exact.std()
    model.engine.compile(pixels.shape[1:])
    assert np.abs(logits(model, pixels) - exact).max() < 0.05 * exact.std()


@pytest.mark.slow
def test_compiling_changes_no_logit():
    model, pixels = random_cnn().on(precision="float32"), stamps(9)
    before, eager = logits(model, pixels), model.engine.forward
    model.engine.compile(pixels.shape[1:])
    assert model.engine.forward != eager
    np.testing.assert_allclose(logits(model, pixels), before, atol=1e-4)
