"""Each .cu file against its twin: on the CPU under an emulator, and on a GPU where there is one."""

import subprocess

import numpy as np
import pytest
from emulator import SOURCES
from hypothesis import given, settings
from hypothesis import strategies as st
from web import program

from facesieve.engines.bundle import load_detector
from facesieve.engines.viola_jones import load_cascade
from facesieve.engines.yolo_grid import BOX_UNIT, cells
from facesieve.kernels.boxes import Region, decode_boxes
from facesieve.kernels.cascade import Cascade, cascade_hits
from facesieve.kernels.cascade_launch import launch_cascade
from facesieve.kernels.device import on_host, stack
from facesieve.kernels.gabor import gabor_magnitudes
from facesieve.kernels.integral import integral_images
from facesieve.kernels.lbp import lbp_histograms
from facesieve.kernels.resample import resample
from facesieve.kernels.views import Frame, Orientation, cut_views
from facesieve.pipeline.media.colour import from_bt601
from facesieve.pipeline.sample_media import portrait

few = settings(max_examples=12)
seeds = st.integers(0, 2**16)


def noise(seed, *shape):
    """Of full or low contrast, so that equal neighbours and extreme colours both occur."""
    rng = np.random.default_rng(seed)
    return rng.choice(
        rng.integers(0, 256, 3) if seed % 3 == 1 else [0, 1, 254, 255] if seed % 3 else 256, shape
    ).astype(np.uint8)


@pytest.mark.parametrize("source", sorted(path.name for path in SOURCES.glob("*.cu")))
def test_nvcc_compiles(source, tmp_path):
    options = ["--cubin", "-arch=sm_90", "--Werror=all-warnings", "-o", tmp_path / "kernel"]
    subprocess.run([program("nvcc"), *options, SOURCES / source], check=True)
    assert (tmp_path / "kernel").stat().st_size


@few
@given(seeds, st.integers(1, 3), st.integers(3, 130), st.integers(3, 130))
def test_lbp(gpu, seed, count, height, width):
    crops = noise(seed, count, height, width, 3)
    assert np.array_equal(on_host(lbp_histograms(gpu.upload(crops))), lbp_histograms(crops))


@few
@given(seeds, st.integers(1, 3), st.integers(1, 50), st.integers(1, 50), st.integers(1, 30))
def test_gabor(gpu, seed, count, height, width, dimming):
    crops = noise(seed, count, height, width, 3) // dimming
    assert np.array_equal(on_host(gabor_magnitudes(gpu.upload(crops))), gabor_magnitudes(crops))


def test_textures_of_a_photograph(gpu):
    crops = portrait()[None, 40:270, 120:351]
    for texture in (lbp_histograms, gabor_magnitudes):
        assert np.array_equal(on_host(texture(gpu.upload(crops))), texture(crops))


@few
@given(seeds, st.integers(1, 3), st.integers(1, 20), st.integers(1, 70) | st.sampled_from([64, 1056, 1101]))
def test_integral_images(gpu, seed, count, height, width):
    grey = noise(seed, count, height, width)
    for ours, twins in zip(integral_images(gpu.upload(grey)), integral_images(grey), strict=True):
        assert np.array_equal(on_host(ours), twins)


@pytest.mark.gpu
def test_integral_images_are_exact_at_8k(cuda):
    grey = noise(0, 1, 4320, 7680) | 240
    for ours, twins in zip(integral_images(cuda.upload(grey)), integral_images(grey), strict=True):
        assert np.array_equal(on_host(ours), twins)


@settings(max_examples=40)
@given(
    seeds,
    st.builds(Region, st.floats(-0.3, 0.9), st.floats(-0.3, 0.9), st.floats(0.02, 1.3), st.floats(0.02, 1.3)),
    st.builds(Orientation, st.booleans(), st.booleans(), st.booleans()),
    st.tuples(st.integers(1, 40), st.integers(1, 40)),
    st.sampled_from([0, 1]),
)
def test_views(gpu, seed, shares, orientation, size, matrix):
    """Interpolation is in floating point, so a value that lies halfway may round the other way."""
    pixels, colour = noise(seed, 203, 301, 3), from_bt601(matrix)
    ours, twins = (
        on_host(
            cut_views([(Frame(array, orientation, colour), region) for region in (shares, Region(0, 0, 1, 1))], *size)
        )
        for array in (gpu.upload(pixels), pixels)
    )
    difference = np.abs(ours.astype(int) - twins)
    assert difference.max() <= 1 + matrix and (difference > 0).sum() <= 3 + 0.05 * difference.size


@few
@given(seeds, st.sampled_from([-9.0, -4.0, -2.0]))
def test_boxes(gpu, seed, bias):
    grid = cells(160, 96)
    outputs = np.random.default_rng(seed).normal([bias, 0, 0, 0, 0], [2, 1, 1, 0.2, 0.2], (3, len(grid), 5))
    outputs = outputs.astype(np.float32)
    ours, twins = (decode_boxes(array, grid, BOX_UNIT, 0.3) for array in (gpu.upload(outputs), outputs))
    for (boxes, scores), (expected_boxes, expected_scores) in zip(ours, twins, strict=True):
        np.testing.assert_allclose(boxes, expected_boxes, atol=1e-3)
        np.testing.assert_allclose(scores, expected_scores, atol=1e-6)


@pytest.mark.parametrize("size", [(161, 150), (90, 203), (15, 40)])
def test_cascade(gpu, size):
    """With its first stages alone, it has more hits than there is room for at first."""
    whole = load_cascade(load_detector("viola-jones").folder / "cascade.safetensors")
    first = Cascade(whole.features[:8], whole.votes[:8], whole.stage_ends[:1], whole.thresholds[:1] - 2000)
    pictures = np.stack([resample(portrait(), Region(x, 0, 300, 300), *size) for x in (60, 110)])
    for cascade in (whole, first):
        twins = [cascade_hits(picture, cascade).tolist() for picture in pictures]
        assert [hits.tolist() for hits in launch_cascade(gpu.upload(pictures), cascade)] == twins
        assert all(twins) == (size != (15, 40))


@given(st.lists(st.integers(0, 11), min_size=1, max_size=9))
def test_rows_stack_in_any_order(gpu, order):
    rows = noise(0, 12, 5, 3)
    there = [*gpu.upload(rows[:6]), *gpu.upload(rows[6:])]
    assert np.array_equal(on_host(stack([there[index] for index in order])), rows[order])
