"""An attentional cascade, run over every second window of every level of a picture's pyramid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.compiled import compiled
from facesieve.kernels.haar import (
    BINS,
    COLUMNS,
    SHIFT,
    WINDOW,
    Ints,
    Layout,
    haar_values,
    haar_values_at,
    to_bins,
    window_gains,
)
from facesieve.kernels.integral import wrapped_integral_images
from facesieve.kernels.pyramid import Grey, pyramid

STRIDE = 2
VOTE_UNIT = 1024  # a vote of one, in the integers that a cascade holds
_BLOCK = 1024  # windows that go through a feature together, in the processor's nearest cache
_SCATTERED = 3  # once only one window in this many is left, it pays to pick them out


@dataclass(frozen=True, eq=False)
class Cascade:
    """Each feature adds the vote of its bin to a window's score, which is carried from stage to stage.

    A window is rejected at the end of the first stage whose threshold its score is below.
    """

    features: Ints  # (features, COLUMNS), as `kernels.haar` describes them
    votes: Ints  # (features, BINS)
    stage_ends: Ints  # how many features have voted by the end of each stage
    thresholds: Ints  # one for each stage

    def __post_init__(self) -> None:
        count, stages = self.features.size // COLUMNS, self.stage_ends.size
        shapes = {
            "features": (count, COLUMNS),
            "votes": (count, BINS),
            "stage_ends": (stages,),
            "thresholds": (stages,),
        }
        for name, array in vars(self).items():
            if array.dtype != np.int32 or array.shape != shapes[name]:
                raise ValueError(f"expected {name} as int32 {shapes[name]}, got {array.dtype} {array.shape}")
        sizes = np.diff(self.stage_ends.astype(np.int64), prepend=0)
        if (sizes <= 0).any() or sizes.sum() != count:
            raise ValueError(f"the stages do not divide the {count} features among them")
        corners, sides = self.features[:, :8].astype(np.int64).reshape(-1, 2, 2).swapaxes(0, 1)
        if (corners < 0).any() or (sides < 1).any() or (corners + sides > WINDOW).any():
            raise ValueError(f"a feature reaches outside the window of {WINDOW}x{WINDOW} pixels")
        if ((self.features[:, SHIFT] < 0) | (self.features[:, SHIFT] > 31)).any():
            raise ValueError("a feature's shift is outside 0 to 31")

    @classmethod
    def empty(cls) -> Cascade:
        """It accepts every window."""
        return cls(*(np.empty(shape, np.int32) for shape in ((0, COLUMNS), (0, BINS), 0, 0)))


def cascade_hits(picture: NDArray[np.uint8], cascade: Cascade) -> Ints:
    """The windows of an RGB or grey picture that pass every stage, as sorted rows of level, y, x and score.

    y and x are those of the window's top left pixel in its level, border included.
    """
    levels = [level_hits(level, cascade) for level in pyramid(picture, WINDOW)]
    numbers = np.repeat(np.arange(len(levels), dtype=np.int32), [len(hits) for hits in levels])
    return np.column_stack([numbers, np.concatenate([np.empty((0, 3), np.int32), *levels])])


def level_hits(level: Grey, cascade: Cascade) -> Ints:
    """Rows of y, x and score, for one level at least as large as a window."""
    sums, squares = wrapped_integral_images(level[None])
    return _scan(sums[0], squares[0], cascade.features, cascade.votes, cascade.stage_ends, cascade.thresholds)


@compiled
def _scan(sums: Ints, squares: Ints, features: Ints, votes: Ints, stage_ends: Ints, thresholds: Ints) -> Ints:
    rows, columns = (sums.shape[0] - 1 - WINDOW) // STRIDE + 1, (sums.shape[1] - 1 - WINDOW) // STRIDE + 1
    planes = _phases(sums, STRIDE)
    layout, table, pitch = _layout(planes), planes.reshape(-1), planes.shape[3]
    # Windows are numbered along the planes' rows, so the last numbers of each row stand for no window.
    gains = window_gains(table, _phases(squares, 1).reshape(-1), layout, (rows - 1) * pitch + columns)
    windows, scores = np.empty(rows * columns, np.uint32), np.zeros(rows * columns, np.int32)
    for row in range(rows):
        for column in range(columns):
            windows[row * columns + column] = row * pitch + column
    all_scores, left, start = np.zeros(len(gains), np.int32), len(windows), 0
    for stage in range(len(stage_ends)):
        end = stage_ends[stage]
        if left * _SCATTERED > len(gains):
            add_votes(table, layout, features[start:end], votes[start:end], gains, all_scores)
            for at in range(left):
                scores[at] = all_scores[windows[at]]
        elif left:
            _add_votes_at(table, layout, features[start:end], votes[start:end], gains, windows[:left], scores[:left])
        left, start = _keep(windows[:left], scores, thresholds[stage]), end
    hits = np.empty((left, 3), np.int32)
    for at in range(left):
        hits[at, 0], hits[at, 1], hits[at, 2] = windows[at] // pitch * STRIDE, windows[at] % pitch * STRIDE, scores[at]
    return hits


@compiled
def _phases(integral: Ints, needed: int) -> Ints:
    """Point (y, x) moved to [y % STRIDE, x % STRIDE, y // STRIDE, x // STRIDE], so that neighbouring windows read
    neighbouring numbers. Only the first `needed` phases each way are made."""
    height, width = integral.shape
    planes = np.empty((needed, needed, -(-height // STRIDE), -(-width // STRIDE)), np.int32)
    for y in range(height):
        for phase in range(needed if y % STRIDE < needed else 0):
            source, target = integral[y, phase:], planes[y % STRIDE, phase, y // STRIDE]
            target[-1] = 0
            for x in range(-(-len(source) // STRIDE)):
                target[x] = source[x * STRIDE]
    return planes


@compiled
def _layout(planes: Ints) -> Layout:
    _, _, height, pitch = planes.shape
    layout = np.empty((WINDOW + 1, WINDOW + 1), np.int64)
    for y in range(WINDOW + 1):
        for x in range(WINDOW + 1):
            layout[y, x] = ((y % STRIDE * STRIDE + x % STRIDE) * height + y // STRIDE) * pitch + x // STRIDE
    return layout


@compiled
def add_votes(table: Ints, layout: Layout, features: Ints, votes: Ints, gains: Ints, scores: Ints) -> None:
    """Add these features' votes to the score of every window of a table."""
    values = np.empty(_BLOCK, np.int32)
    for first in range(0, len(gains), _BLOCK):
        block = slice(first, first + _BLOCK)
        for index in range(len(features)):
            haar_values(table[first:], layout, features[index], gains[block], values)
            _vote(features[index], votes[index], values, scores[block])


@compiled
def _add_votes_at(
    table: Ints, layout: Layout, features: Ints, votes: Ints, gains: Ints, windows: NDArray[np.uint32], scores: Ints
) -> None:
    values = np.empty(_BLOCK, np.int32)
    for first in range(0, len(windows), _BLOCK):
        block = slice(first, first + _BLOCK)
        their_gains = gains[windows[block]]
        for index in range(len(features)):
            haar_values_at(table, layout, features[index], windows[block], their_gains, values)
            _vote(features[index], votes[index], values, scores[block])


@compiled
def _vote(feature: Ints, votes: Ints, values: Ints, scores: Ints) -> None:
    to_bins(feature, values[: len(scores)])
    for n in range(len(scores)):
        scores[n] += votes[np.uint32(values[n])]


@compiled
def _keep(windows: NDArray[np.uint32], scores: Ints, threshold: int) -> int:
    """Move the windows that reach the threshold to the front, and count them."""
    kept = 0
    for at in range(len(windows)):
        score = scores[at]
        windows[np.uint32(kept)], scores[np.uint32(kept)] = windows[at], score
        kept += score >= threshold
    return kept
