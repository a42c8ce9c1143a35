"""Real AdaBoost (Schapire and Singer, 1999) over Haar features: each bin of a feature casts a vote of its own."""

import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.cascade import VOTE_UNIT, Cascade
from facesieve.kernels.haar import BINS, Ints
from facesieve.training.haar_search import Windows, WindowTable, promising_features
from facesieve.training.recipe import CascadeRecipe

Weights = NDArray[np.float64]
_SMOOTHING = 1e-3  # keeps the vote of a nearly empty bin small
_HEAVIEST = 0.995  # no window weighs more than the one at this quantile, since some labels are wrong
_SEARCHED = 5000  # windows of each class on which candidates are compared


def class_weights(margins: NDArray[np.float64]) -> Weights:
    """AdaBoost's weights for one class, summing to a half. A margin is a face's score, or minus a background's."""
    margins = margins.clip(np.quantile(margins, 1 - _HEAVIEST, method="lower"))
    weights = np.exp(margins.min() - margins)
    return np.asarray(weights / weights.sum() / 2)


def bin_votes(faces: Weights, backgrounds: Weights) -> tuple[NDArray[np.float64], float]:
    """From the classes' weights in each bin: the votes, and the factor Z by which they shrink the loss."""
    votes = np.log((faces + _SMOOTHING) / (backgrounds + _SMOOTHING)) / 2
    return votes, float(faces @ np.exp(-votes) + backgrounds @ np.exp(votes))


def survivors(windows: Windows, cascade: Cascade) -> Windows:
    """The windows that pass every stage."""
    table, scores, passed = WindowTable.of(windows), np.zeros(len(windows), np.int32), np.ones(len(windows), bool)
    for start, end, threshold in zip([0, *cascade.stage_ends], cascade.stage_ends, cascade.thresholds, strict=False):
        scores += table.scores(cascade.features[start:end], cascade.votes[start:end])
        passed &= scores >= threshold
    return windows[passed]


def with_stage(
    cascade: Cascade, faces: Windows, backgrounds: Windows, recipe: CascadeRecipe, rng: np.random.Generator
) -> Cascade:
    """The cascade with its next stage, boosted from the scores that the earlier stages give these windows."""
    classes = faces, backgrounds
    tables = [WindowTable.of(windows) for windows in classes]
    scores = [table.scores(cascade.features, cascade.votes) for table in tables]
    features, votes = list(cascade.features), list(cascade.votes)
    for _ in range(recipe.stages[len(cascade.stage_ends)]):
        weights = [class_weights(scores[0] / VOTE_UNIT), class_weights(-scores[1] / VOTE_UNIT)]
        count = min(_SEARCHED, len(faces))
        drawn = [windows[_draw(weight, count, rng)] for windows, weight in zip(classes, weights, strict=True)]
        feature, vote = best_feature(promising_features(drawn[0], drawn[1], recipe.candidates, rng), tables, weights)
        features.append(feature)
        votes.append((vote * recipe.rate * VOTE_UNIT).round().astype(np.int32))
        for table, score in zip(tables, scores, strict=True):
            score += votes[-1][table.bins(feature)]
    threshold = np.quantile(scores[0], 1 - recipe.hit_rate, method="lower")
    ends, thresholds = [*cascade.stage_ends, len(features)], [*cascade.thresholds, threshold]
    return Cascade(*(np.array(part, np.int32) for part in (features, votes, ends, thresholds)))


def best_feature(features: Ints, tables: list[WindowTable], weights: list[Weights]) -> tuple[Ints, NDArray[np.float64]]:
    """One round of AdaBoost: the feature that shrinks the loss most, and its votes. Faces come first in both lists."""
    fits = []
    for feature in features:
        histograms = [np.bincount(table.bins(feature), weights[kind], BINS) for kind, table in enumerate(tables)]
        fits.append(bin_votes(*np.array(histograms)))
    best = int(np.argmin([loss for _, loss in fits]))
    return features[best], fits[best][0]


def _draw(weights: Weights, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Indices in random order, each about as often as its weight says."""
    edges = np.cumsum(weights)
    return rng.permutation(np.searchsorted(edges[:-1], (np.arange(count) + rng.random()) / count * edges[-1]))
