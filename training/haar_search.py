"""Windows laid out for Haar features, and the search for features that tell faces from backgrounds among them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.cascade import add_votes
from facesieve.kernels.compiled import compiled
from facesieve.kernels.haar import (
    BINS,
    COLUMNS,
    LOW,
    SHIFT,
    WEIGHT,
    WINDOW,
    Ints,
    Layout,
    haar_values,
    to_bins,
    window_gains,
)
from facesieve.kernels.integral import wrapped_integral_images

Windows = NDArray[np.uint8]  # (count, WINDOW, WINDOW)
# The white rectangle's x, y, width and height, in sides of the coloured one: edges, lines, and a spot.
_PATTERNS = np.array([(1, 0, 1, 1), (0, 1, 1, 1), (-1, 0, 3, 1), (0, -1, 1, 3), (-1, -1, 3, 3)])
_DETACHED = 0.4  # the share of features whose rectangles are drawn apart
_REFINEMENTS = 4
_FINALISTS = 8
_RANGE_WINDOWS = 256  # enough to place a feature's bins
_RANGE_DEVIATIONS = 5.0


@dataclass(frozen=True)
class WindowTable:
    table: Ints
    layout: Layout
    gains: Ints

    @classmethod
    def of(cls, windows: Windows) -> WindowTable:
        sums, squares = (_by_point(part.reshape(len(windows), -1)) for part in wrapped_integral_images(windows))
        layout = np.arange((WINDOW + 1) ** 2, dtype=np.int64).reshape(WINDOW + 1, -1) * len(windows)
        return cls(sums, layout, window_gains(sums, squares, layout, len(windows)))

    def bins(self, feature: Ints) -> Ints:
        values = np.empty_like(self.gains)
        haar_values(self.table, self.layout, feature, self.gains, values)
        to_bins(feature, values)
        return values

    def scores(self, features: Ints, votes: Ints) -> Ints:
        scores = np.zeros_like(self.gains)
        add_votes(self.table, self.layout, features, votes, self.gains, scores)
        return scores


@compiled
def _by_point(integrals: Ints) -> Ints:
    """Transposes a few windows at a time, which is many times faster than NumPy's way."""
    count, points = integrals.shape
    table = np.empty((points, count), np.int32)
    for first in range(0, count, 16):
        for point in range(points):
            for n in range(first, min(first + 16, count)):
                table[point, n] = integrals[n, point]
    return table.reshape(-1)


def promising_features(faces: Windows, backgrounds: Windows, candidates: int, rng: np.random.Generator) -> Ints:
    """The few features that best part equally many faces and backgrounds: random ones, then the best of them nudged."""
    windows = WindowTable.of(np.stack([faces, backgrounds], 1).reshape(-1, WINDOW, WINDOW))
    features = _random_features(max(candidates // 2, _FINALISTS), rng)
    for refinement in range(_REFINEMENTS + 1):
        if refinement:
            features = np.concatenate([features, _nudged(features, candidates // 2 // _REFINEMENTS, rng)])
        _, best = np.unique(_confusions(windows.table, windows.layout, windows.gains, features), return_index=True)
        features = features[best[:_FINALISTS]]
    return features


def _random_features(count: int, rng: np.random.Generator) -> Ints:
    drawn = 8 * count + 64  # most do not fit
    sides = np.exp(rng.uniform(0, np.log(WINDOW * 0.7), (drawn, 2))).round()
    patterns = _PATTERNS[rng.integers(len(_PATTERNS), size=drawn)]
    offsets = patterns[:, :2] * sides + (rng.random((drawn, 1)) < _DETACHED) * rng.integers(-8, 9, (drawn, 2))
    corners = rng.integers(WINDOW, size=(drawn, 2))
    return _fitting(corners, sides, corners + offsets, patterns[:, 2:])[:count]


def _nudged(features: Ints, count: int, rng: np.random.Generator) -> Ints:
    parents = features[rng.integers(len(features), size=count)]
    both, sides, white = rng.choice([-1, 0, 1], (3, count, 2), p=[0.18, 0.64, 0.18])
    ratios = parents[:, 6:8] // parents[:, 2:4]
    return _fitting(parents[:, :2] + both, parents[:, 2:4] + sides, parents[:, 4:6] + both + white, ratios)


def _fitting(corners: NDArray[np.int64], sides: NDArray[np.int64], white: NDArray[np.int64], ratios: Ints) -> Ints:
    """Those that fit the window, of features whose white rectangle is `ratios` times as wide and tall as the other."""
    features = np.zeros((len(corners), COLUMNS), np.int32)
    features[:, :WEIGHT], features[:, WEIGHT] = np.hstack([corners, sides, white, sides * ratios]), ratios.prod(1)
    inside = (np.minimum(corners, white) >= 0) & (np.maximum(corners + sides, white + sides * ratios) <= WINDOW)
    return np.asarray(features[(inside & (sides > 0)).all(1)])


@compiled
def _confusions(table: Ints, layout: Layout, gains: Ints, features: Ints) -> NDArray[np.float64]:
    """Place each feature's bins, and measure how much they mix faces (even windows) with backgrounds (odd ones)."""
    confusions, values = np.empty(len(features)), np.empty_like(gains)
    for index in range(len(features)):
        feature = features[index]
        haar_values(table, layout, feature, gains, values)
        few = values[:_RANGE_WINDOWS]
        feature[SHIFT] = round(np.log2(max(few.std() * _RANGE_DEVIATIONS / BINS, 1.0)))
        feature[LOW] = round(few.mean()) - (BINS // 2 << feature[SHIFT])
        to_bins(feature, values)
        faces, backgrounds = np.zeros(BINS, np.int32), np.zeros(BINS, np.int32)
        for pair in range(len(values) // 2):
            faces[np.uint32(values[2 * pair])] += 1
            backgrounds[np.uint32(values[2 * pair + 1])] += 1
        confusions[index] = np.sqrt((faces + 1.0) * (backgrounds + 1.0)).sum()
    return confusions
