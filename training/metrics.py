"""Measures of a classifier's scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

_RESAMPLES = 500


@dataclass(frozen=True)
class Scored:
    """Frames or videos. Those of one group share a source, and so are not independent."""

    fake: NDArray[np.bool_]
    scores: NDArray[np.float64]
    flagged: NDArray[np.bool_]
    groups: NDArray[np.str_]

    @classmethod
    def of(cls, rows: list[tuple[bool, float, bool, str]]) -> Scored:
        fake, scores, flagged, groups = zip(*rows, strict=True)
        return cls(np.array(fake), np.array(scores), np.array(flagged), np.array(groups))


def auc(fake: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a fake scores above a real one, with ties counted as half."""
    labels, values = np.asarray(fake, bool), np.asarray(scores)
    reals = np.sort(values[~labels])
    below = np.searchsorted(reals, values[labels], "left") + np.searchsorted(reals, values[labels], "right")
    return float(below.mean() / 2 / len(reals))


def roc(fake: NDArray[np.bool_], scores: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The shares of reals and of fakes that are flagged, as the threshold falls through every score."""
    order = np.argsort(-scores)
    last_of_tie = np.diff(scores[order], append=-np.inf) != 0
    false_alarms, caught = (np.append(0, np.cumsum(side[order])[last_of_tie] / side.sum()) for side in (~fake, fake))
    return false_alarms, caught


def measures(fake: NDArray[np.bool_], scores: NDArray[np.float64], flagged: NDArray[np.bool_]) -> dict[str, float]:
    """The eight measures of iCaps-Dfake's paper, and two more. Those that these labels leave undefined are absent."""
    hits, reals, fakes, flags = (fake & flagged).sum(), (~fake).sum(), fake.sum(), flagged.sum()
    ratios = {
        "accuracy": ((fake == flagged).sum(), len(fake)),
        "precision": (hits, fakes and flags),
        "recall": (hits, fakes),
        "specificity": ((~fake & ~flagged).sum(), reals),
        "f_measure": (2 * hits, fakes and fakes + flags),
        "false_positive_rate": (flags - hits, reals),
        "false_negative_rate": (fakes - hits, fakes),
    }
    found = {name: float(part / whole) for name, (part, whole) in ratios.items() if whole}
    if not (reals and fakes):
        return found
    false_alarms, caught = roc(fake, scores)
    at_rates = {f"caught_at_{rate}_percent": float(caught[false_alarms <= rate / 100].max()) for rate in (1, 5)}
    return {"auc": auc(fake, scores), **found, **at_rates}


def with_intervals(scored: Scored) -> dict[str, dict[str, float]]:
    """Each measure, with the 95% interval of a bootstrap that draws whole groups."""
    rng, indices = np.random.default_rng(0), np.arange(len(scored.fake))
    names, group_of = np.unique(scored.groups, return_inverse=True)
    draws = []
    for _ in range(_RESAMPLES):
        rows = indices.repeat(np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))[group_of])
        draws.append(measures(scored.fake[rows], scored.scores[rows], scored.flagged[rows]))
    results = {}
    for name, value in measures(scored.fake, scored.scores, scored.flagged).items():
        low, high = np.quantile([draw[name] for draw in draws if name in draw], [0.025, 0.975])
        results[name] = {"value": round(value, 4), "low": round(float(low), 4), "high": round(float(high), 4)}
    return results
