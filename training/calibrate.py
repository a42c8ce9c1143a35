"""Turn the networks' numbers into probabilities, and set thresholds for a stated false-alarm rate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from facesieve.engines.bundle import Calibration, FaceLimits, Scale
from facesieve.pipeline.scoring import FEWEST_FACES, face_evidence, judge_tracks, probability, unjudgeable, window_means
from facesieve.pipeline.sightings import Sighting
from facesieve.training.observe import Observed

_FOLDS = 5
_REVIEWER_WEIGHTS = (0.5, 0.6, 0.7, 0.8, 0.9)  # never all: the reviewer sees too few faces to place a segment
_FEWEST_FAKES = 5  # with fewer, only the thresholds are set
_UNCALIBRATED = Scale(slope=1.0, intercept=0.0, real_spread=0.0, fake_above=1.0, clear_below=0.5)


@dataclass(frozen=True)
class Goal:
    false_alarm_rate: float
    fake_share: float  # that the probabilities assume
    face_limits: FaceLimits
    description: str
    earlier: Calibration | None  # gives the probabilities, when there are no fakes to fit them to


@dataclass(frozen=True)
class _Points:
    evidence: NDArray[np.float64]
    fake: NDArray[np.bool_]
    weights: NDArray[np.float64]  # each file's add up to one


def without_reviews(files: list[Observed]) -> list[Observed]:
    return [replace(f, tracks=[[replace(face, reviewed=None) for face in t] for t in f.tracks]) for f in files]


def calibrate(files: list[Observed], goal: Goal) -> Calibration:
    files = [file for file in files if _judgeable(file, goal)]
    reals = sum(not file.item.fake for file in files)
    if reals < (needed := math.ceil(1 / goal.false_alarm_rate) - 1):
        raise ValueError(
            f"a false-alarm rate of {goal.false_alarm_rate:g} needs {needed} real files with a face to judge, "
            f"and there are {reals}: bring more, or raise --false-alarm-rate"
        )
    earlier = goal.earlier
    reviewed = any(face.reviewed is not None for file in files for track in file.tracks for face in track)
    if len(files) - reals >= _FEWEST_FAKES:
        weight = min(_REVIEWER_WEIGHTS if reviewed else (0.0,), key=lambda w: _fit(_points(files, w, goal)[1], goal)[1])
        face, track = (_fit(points, goal)[0] for points in _points(files, weight, goal))
        fake_share = goal.fake_share
    elif earlier:
        weight, face, track, fake_share = (
            earlier.reviewer_weight,
            earlier.face,
            earlier.track,
            earlier.assumed_fake_share,
        )
    else:
        weight, face, track, fake_share = _REVIEWER_WEIGHTS[2] if reviewed else 0.0, _UNCALIBRATED, _UNCALIBRATED, 0.5
    faces, tracks = _points(files, weight, goal)
    face, track = _with_spread(face, faces), _with_spread(track, tracks)
    description = f"{goal.description}: {reals} real and {len(files) - reals} fake files"
    draft = Calibration(face, track, weight, goal.false_alarm_rate, fake_share, description)

    # One scale serves videos and the other stills. Where no real file of a kind was given, faces stand in for it.
    def threshold(scale: Scale, points: _Points, still: bool) -> Scale:
        own = [f for f in files if not f.item.fake and (f.frames < FEWEST_FACES) == still]
        if len(own) >= needed:
            scores, weights = np.array([top_score(file, draft, goal) for file in own]), np.ones(len(own))
        else:
            scores, weights = probability(points.evidence[~points.fake], scale), points.weights[~points.fake]
        above = _conformal_threshold(scores, weights, goal.false_alarm_rate)
        return msgspec.structs.replace(scale, fake_above=above, clear_below=min(fake_share, above))

    return msgspec.structs.replace(draft, face=threshold(face, faces, True), track=threshold(track, tracks, False))


def top_score(file: Observed, calibration: Calibration, goal: Goal) -> float:
    judgements = judge_tracks(file.tracks, file.frames, calibration, goal.face_limits)
    return max((judgement.score for judgement in judgements if judgement.judged), default=0.0)


def cross_validated(files: list[Observed], goal: Goal) -> Iterator[tuple[Observed, Calibration]]:
    """Each file, with a calibration made without its group. Raises `ValueError` if there are too few files for that."""
    fold_of = {group: index % _FOLDS for index, group in enumerate(sorted({file.group for file in files}))}
    for fold in range(_FOLDS):
        calibration = calibrate([file for file in files if fold_of[file.group] != fold], goal)
        yield from ((file, calibration) for file in files if fold_of[file.group] == fold)


def _judgeable(file: Observed, goal: Goal) -> list[list[Sighting]]:
    return [track for track in file.tracks if unjudgeable(track, file.frames, goal.face_limits) is None]


def _points(files: list[Observed], weight: float, goal: Goal) -> tuple[_Points, _Points]:
    """The evidence of single faces and of whole tracks. Each file is taken by its most suspect track."""
    faces, tracks = [], []
    for file in files:
        candidates = [(track, face_evidence(track, weight)) for track in _judgeable(file, goal)]
        peaks = [window_means(np.array([face.seconds for face in t]), evidence).max() for t, evidence in candidates]
        track, evidence = candidates[int(np.argmax(peaks))]
        # A still's face is always reviewed, so reviewed faces stand for it.
        seen = [e for face, e in zip(track, evidence, strict=True) if face.reviewed is not None] or list(evidence)
        faces += [(value, file.item.fake, 1 / len(seen)) for value in seen]
        tracks.append((max(peaks), file.item.fake, 1.0))
    first, second = (_Points(*(np.array(column) for column in zip(*rows, strict=True))) for rows in (faces, tracks))
    return first, second


def _fit(points: _Points, goal: Goal) -> tuple[Scale, float]:
    """Platt's scaling, with the classes weighed equally and then moved to the assumed share. Also gives its loss."""
    fakes, reals = points.weights[points.fake].sum(), points.weights[~points.fake].sum()
    weights = points.weights / np.where(points.fake, fakes, reals)
    targets = np.where(points.fake, (fakes + 1) / (fakes + 2), 1 / (reals + 2))
    inputs, line = np.column_stack([points.evidence, np.ones(len(targets))]), np.zeros(2)
    for _ in range(50):  # Newton's method
        chances = 1 / (1 + np.exp(-inputs @ line))
        curvature = inputs.T * (weights * chances * (1 - chances)) @ inputs + 1e-6 * np.eye(2)
        line -= np.linalg.solve(curvature, inputs.T @ (weights * (chances - targets)))
    if line[0] <= 0:
        raise ValueError("the model scores these fakes no higher than the real files: check the labels, or train it")
    loss = weights @ (np.logaddexp(0, inputs @ line) - targets * (inputs @ line))
    intercept = line[1] + math.log(goal.fake_share / (1 - goal.fake_share))
    return msgspec.structs.replace(_UNCALIBRATED, slope=float(line[0]), intercept=float(intercept)), float(loss)


def _with_spread(scale: Scale, points: _Points) -> Scale:
    variance = np.cov(points.evidence[~points.fake], aweights=points.weights[~points.fake], ddof=0)
    return msgspec.structs.replace(scale, real_spread=scale.slope * float(np.sqrt(variance)))


def _conformal_threshold(scores: NDArray[np.float64], weights: NDArray[np.float64], rate: float) -> float:
    """Just above so many of these real scores that a new one passes it with a chance of at most `rate`."""
    order = np.argsort(scores)
    rank = np.searchsorted(weights[order].cumsum(), (weights.sum() + 1) * (1 - rate) - 1e-9)
    return float(scores[order][min(int(rank), len(scores) - 1)]) + 1e-4
