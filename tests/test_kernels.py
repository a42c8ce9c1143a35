import colorsys
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from facesieve.kernels.boxes import Region, overlaps, suppress
from facesieve.kernels.integral import integral_images
from facesieve.kernels.lbp import lbp_histograms, lbp_planes
from facesieve.kernels.resample import resample

sides = st.integers(3, 12)


def plain_colours(r, g, b):
    h, s, v = colorsys.rgb_to_hsv(r / 255, g / 255, b / 255)
    y = 0.299 * r + 0.587 * g + 0.114 * b
    return [180 * h, 255 * s, 255 * v, y, 128 + 0.564 * (b - y), 128 + 0.713 * (r - y)]


def plain_codes(plane):
    """The paper's sum of s(neighbour - centre) * 2^p, clockwise from the top left."""
    around = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    return [
        [
            sum(int(plane[y + dy, x + dx] >= plane[y, x]) << (7 - p) for p, (dy, dx) in enumerate(around))
            for x in range(1, plane.shape[1] - 1)
        ]
        for y in range(1, plane.shape[0] - 1)
    ]


def palette():
    """Colours that lie clearly apart in all six planes, so that rounding cannot change a comparison."""
    chosen = []
    for colour in np.random.default_rng(0).integers(20, 236, (500, 3)):
        values = np.array(plain_colours(*colour))
        if values[0] < 178 and all(abs(values - plain_colours(*other)).min() > 2 for other in chosen):
            chosen.append(colour)
    return np.array(chosen, np.uint8)


PALETTE = palette()


@given(arrays(int, st.tuples(sides, sides), elements=st.integers(0, len(PALETTE) - 1)))
def test_lbp_follows_the_formula(indices):
    planes = np.array([plain_colours(*colour) for colour in PALETTE.tolist()])[indices].transpose(2, 0, 1)
    expected = np.array([plain_codes(plane) for plane in planes])
    assert np.array_equal(lbp_planes(PALETTE[indices]), expected)
    counts = [np.bincount(codes.ravel(), minlength=256) for codes in expected]
    assert np.array_equal(lbp_histograms(PALETTE[indices][None])[0], counts)


def test_lbp_of_a_worked_window():
    grey = np.array([[6, 5, 2], [7, 6, 1], [9, 8, 7]], np.uint8)
    assert lbp_planes(np.dstack([grey] * 3))[3, 0, 0] == 0b10001111


def test_lbp_refuses_other_input():
    with pytest.raises(ValueError, match="uint8 RGB"):
        lbp_histograms(np.zeros((1, 8, 8, 3), np.float32))


@given(arrays(np.uint8, st.tuples(st.integers(1, 2), st.integers(1, 7), st.integers(1, 7))))
def test_integral_images_follow_the_formula(grey):
    sums, squares = integral_images(grey)
    for n, y, x in product(*map(range, sums.shape)):
        above_and_left = grey[n, :y, :x].astype(int)
        assert (sums[n, y, x], squares[n, y, x]) == (above_and_left.sum(), (above_and_left**2).sum())


def test_integral_images_are_exact_at_8k():
    sums, squares = integral_images(np.full((1, 4320, 7680), 255, np.uint8))
    assert (sums[0, -1, -1], squares[0, -1, -1]) == (4320 * 7680 * 255, 4320 * 7680 * 255**2)


@given(st.floats(20, 60), st.floats(20, 60), st.floats(30, 160), st.integers(12, 64))
def test_resampling_keeps_positions(x, y, side, size):
    rows, columns = np.indices((250, 250), np.uint8)
    scaled = resample(np.dstack([columns, rows, rows]), Region(x, y, side, side), size, size)
    centres = (np.arange(size) + 0.5) * side / size - 0.5
    assert abs(scaled[0, :, 0] - (x + centres)).max() <= 1.1
    assert abs(scaled[:, 0, 1] - (y + centres)).max() <= 1.1


@given(arrays(np.float32, st.tuples(st.integers(0, 12), st.just(4)), elements=st.floats(8, 80, width=32)))
def test_suppression_keeps_the_best_and_no_twins(boxes):
    scores = np.linspace(0.4, 0.9, len(boxes), dtype=np.float32)
    kept, kept_scores = suppress(boxes, scores)
    assert kept_scores.max(initial=0) == scores.max(initial=0)
    assert (overlaps(kept, kept) - np.eye(len(kept))).max(initial=0) < 0.8
