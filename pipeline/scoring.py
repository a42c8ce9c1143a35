"""From the networks' numbers to calibrated scores and statuses of tracks."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facesieve.engines.bundle import Calibration, FaceLimits, Scale
from facesieve.pipeline.sightings import Sighting
from facesieve.pipeline.verdict import Reason, Segment, Status

WINDOW_SECONDS = 4.0  # the shortest forgery that is judged at full strength
FEWEST_FACES = 3  # in a track that can be judged, and in a window
_LOOK_SECONDS = 10.0  # calibration holds for one face seen this long; more faces or time are more looks
_HIGH_QUANTILE = 0.95
_LOUDEST = 5.0  # log-odds beyond this say no more, so one odd frame cannot carry a window


@dataclass(frozen=True)
class Judgement:
    faces: list[Sighting]
    face_scores: NDArray[np.float64]
    window_scores: NDArray[np.float64]  # of the few seconds round each face: what the thresholds are held against
    scale: Scale
    status: Status
    reason: Reason | None
    score: float
    segments: list[Segment]

    @property
    def judged(self) -> bool:
        return self.reason in (None, Reason.BETWEEN_THRESHOLDS)

    @property
    def suspicion(self) -> tuple[bool, float]:
        """What tracks are ranked by."""
        return self.judged, self.score


def probability(evidence: ArrayLike, scale: Scale, shift: float = 0.0) -> NDArray[np.float64]:
    return np.asarray(1 / (1 + np.exp(shift - scale.slope * np.asarray(evidence, float) - scale.intercept)))


def face_evidence(track: list[Sighting], reviewer_weight: float) -> NDArray[np.float64]:
    """Each face's own log-odds, weighed with the reviewer's, which are interpolated between the faces that it saw."""
    scored = np.clip([face.scored for face in track], -_LOUDEST, _LOUDEST)
    reviews = [(face.seconds, face.reviewed) for face in track if face.reviewed is not None]
    if not reviews:
        return np.asarray((1 - reviewer_weight) * scored, float)
    times, logits = np.array(reviews).T
    reviewed = np.interp([face.seconds for face in track], times, logits.clip(-_LOUDEST, _LOUDEST))
    return np.asarray((1 - reviewer_weight) * scored + reviewer_weight * reviewed)


def window_means(seconds: NDArray[np.float64], evidence: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean evidence of the window round each face. At a track's ends the window slides in and does not shrink."""
    starts = np.maximum(np.minimum(seconds - WINDOW_SECONDS / 2, seconds[-1] - WINDOW_SECONDS), seconds[0])
    first = np.minimum(np.searchsorted(seconds, starts), max(len(seconds) - FEWEST_FACES, 0))
    end = np.maximum(np.searchsorted(seconds, starts + WINDOW_SECONDS, "right"), first + FEWEST_FACES)
    end = np.minimum(end, len(seconds))
    sums = np.concatenate([[0], evidence.cumsum()])
    return np.asarray((sums[end] - sums[first]) / (end - first))


def unjudgeable(track: list[Sighting], frames_analyzed: int, face_limits: FaceLimits) -> Reason | None:
    if np.median([math.sqrt(face.box.width * face.box.height) for face in track]) < face_limits.smallest_pixels:
        return Reason.FACE_TOO_SMALL
    sharpness = [face.sharpness for face in track if face.sharpness is not None]
    if sharpness and np.median(sharpness) < face_limits.least_sharpness:
        return Reason.FACE_TOO_BLURRED
    return Reason.FACE_TOO_BRIEF if len(track) < min(FEWEST_FACES, frames_analyzed) else None


def many_looks_shift(count: float, spread: float, false_alarm_rate: float) -> float:
    """Log-odds to take off, so that the highest of `count` real scores raises no more alarms than one (Šidák)."""
    quantile, passing = NormalDist().inv_cdf, 1 - false_alarm_rate
    return spread * (quantile(passing ** (1 / max(count, 1))) - quantile(passing))


def own_spread(means: NDArray[np.float64], scale: Scale) -> float:
    """How far one track's windows stray upwards, in log-odds. A short forgery is too small a part to widen it.

    Most of `real_spread` lies between videos, in their cameras and people. More time with one face does not add that.
    """
    middle, high = np.quantile(means, [0.5, _HIGH_QUANTILE])
    return min(scale.real_spread, scale.slope * float(high - middle) / NormalDist().inv_cdf(_HIGH_QUANTILE))


def judge_tracks(
    tracks: list[list[Sighting]], frames_analyzed: int, calibration: Calibration, face_limits: FaceLimits
) -> list[Judgement]:
    """A track scores as its most suspect window or as its whole, whichever is higher after allowing for chance."""
    reasons = [unjudgeable(track, frames_analyzed, face_limits) for track in tracks]
    scale = calibration.face if frames_analyzed < FEWEST_FACES else calibration.track
    for_faces = many_looks_shift(reasons.count(None), scale.real_spread, calibration.false_alarm_rate)
    judgements = []
    for track, reason in zip(tracks, reasons, strict=True):
        seconds = np.array([face.seconds for face in track])
        evidence = face_evidence(track, calibration.reviewer_weight)
        means = window_means(seconds, evidence)
        looks = (seconds[-1] - seconds[0]) / _LOOK_SECONDS
        for_time = many_looks_shift(looks, own_spread(means, scale), calibration.false_alarm_rate)
        as_whole = probability(np.minimum(means, evidence.mean()), scale, for_faces)
        windows = np.maximum(probability(means, scale, for_faces + for_time), as_whole)
        score = float(windows.max())
        if reason is None and score < scale.fake_above <= probability(means.max(), scale):
            reason = Reason.BETWEEN_THRESHOLDS  # what would be flagged in a clip of its own is never called clean
        judgements.append(_judgement(track, evidence, windows, score, reason, scale, calibration))
    return judgements


def judge_largest(
    faces: list[Sighting], frames_analyzed: int, calibration: Calibration, face_limits: FaceLimits
) -> Judgement:
    """The papers' rule: the largest face of each frame, and the mean of their scores."""
    evidence = face_evidence(faces, calibration.reviewer_weight)
    scores = probability(evidence, calibration.face)
    windows = window_means(np.array([face.seconds for face in faces]), scores)
    reason = unjudgeable(faces, frames_analyzed, face_limits)
    return _judgement(faces, evidence, windows, float(scores.mean()), reason, calibration.face, calibration)


def _judgement(
    track: list[Sighting],
    evidence: NDArray[np.float64],
    windows: NDArray[np.float64],
    score: float,
    reason: Reason | None,
    scale: Scale,
    calibration: Calibration,
) -> Judgement:
    if reason is None and scale.clear_below <= score < scale.fake_above:
        reason = Reason.BETWEEN_THRESHOLDS
    fake = reason is None and score >= scale.fake_above
    status = Status.INCONCLUSIVE if reason else Status.LIKELY_FAKE if fake else Status.NO_MANIPULATION_FOUND
    segments = _segments(track, evidence, windows, scale.fake_above) if fake else []
    return Judgement(track, probability(evidence, calibration.face), windows, scale, status, reason, score, segments)


def _segments(
    track: list[Sighting], evidence: NDArray[np.float64], windows: NDArray[np.float64], threshold: float
) -> list[Segment]:
    """The stretches that look forged. Windows find them, and the faces' own evidence places their edges."""
    seconds = np.array([face.seconds for face in track])
    above = windows >= threshold
    edges = np.flatnonzero(np.diff(above, prepend=False, append=False))
    # Halfway between the track's usual real and usual forged evidence.
    middle = (np.median(evidence[~above]) + np.median(evidence[above])) / 2 if 0 < above.sum() < len(above) else -np.inf
    step = float(np.median(np.diff(seconds))) if len(track) > 1 else 0.0
    segments: list[Segment] = []
    for first, end in zip(edges[::2], edges[1::2], strict=True):
        peak = first + int(windows[first:end].argmax())
        low = int(np.searchsorted(seconds, seconds[first] - WINDOW_SECONDS / 2))
        high = int(np.searchsorted(seconds, seconds[end - 1] + WINDOW_SECONDS / 2, "right"))
        excess = np.clip(evidence[low:high] - middle, -2 * _LOUDEST, 2 * _LOUDEST)
        start = peak - int(excess[: peak - low + 1][::-1].cumsum().argmax())
        stop = peak + int(excess[peak - low :].cumsum().argmax())
        segment = Segment(float(seconds[start]), float(seconds[stop]) + step, float(windows[peak]))
        if segments and segment.start_seconds <= segments[-1].end_seconds:
            last = segments.pop()
            segment = Segment(
                last.start_seconds, max(last.end_seconds, segment.end_seconds), max(last.score, segment.score)
            )
        segments.append(segment)
    return segments
