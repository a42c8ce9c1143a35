"""Gather a job's spans, in order, and write its verdict."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
import numpy as np

from facesieve.engines.bundle import Calibration, FaceLimits
from facesieve.pipeline import limits
from facesieve.pipeline.linking import Linker
from facesieve.pipeline.options import FaceRule
from facesieve.pipeline.scoring import Judgement, judge_largest, judge_tracks
from facesieve.pipeline.sightings import SeenSpan, Sighting
from facesieve.pipeline.verdict import (
    SCHEMA_VERSION,
    Box,
    Error,
    Evidence,
    Face,
    Model,
    Reason,
    Segment,
    Status,
    Track,
    Verdict,
)

# With the limits on id, source and metadata, these keep a verdict under 512 KB.
MOST_TRACKS = 200
MOST_FACES = 2000
MOST_SEGMENTS = 400
EVIDENCE_BYTES = 72_000
_EVIDENCE_A_TRACK = 3


def blank_verdict(id: str, source: str, model: Model, metadata: dict[str, str]) -> Verdict:
    """What is known of a job before any of it is read."""
    return Verdict(
        schema_version=SCHEMA_VERSION,
        id=id,
        source=source,
        content_sha256="",
        analyzed_at="",
        status=Status.ERROR,
        complete=False,
        truncated=False,
        width=0,
        height=0,
        duration_seconds=0.0,
        frames_total=0,
        frames_analyzed=0,
        tracks=[],
        model=model,
        metadata=metadata,
    )


def failed(verdict: Verdict, error: Error) -> Verdict:
    return msgspec.structs.replace(verdict, analyzed_at=_now(), status=Status.ERROR, error=error, complete=False)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class Assembly:
    rule: FaceRule
    frames: int = 0
    width: int = 0
    height: int = 0
    intact: bool = True
    _faces: int = 0
    _linker: Linker = field(default_factory=Linker)

    def add(self, span: SeenSpan) -> None:
        if not self.frames:
            self.width, self.height = span.width, span.height
        span.show_at(self.width, self.height)
        self.frames += len(span.frames)
        self.intact &= span.intact
        for frame in span.frames:
            self._faces += len(frame.faces)
            self._linker.add(frame)
        limits.check(self._faces, limits.FACES, "faces")

    @property
    def tracks(self) -> list[list[Sighting]]:
        tracks = self._linker.tracks
        if self.rule == "largest" and tracks:
            return [sorted((face for track in tracks for face in track), key=lambda face: face.seconds)]
        return tracks

    def judge(self, calibration: Calibration, face_limits: FaceLimits) -> list[Judgement]:
        if self.rule == "largest":
            return [judge_largest(track, self.frames, calibration, face_limits) for track in self.tracks]
        return judge_tracks(self.tracks, self.frames, calibration, face_limits)

    def verdict(self, known: Verdict, judgements: list[Judgement], with_evidence: bool) -> Verdict:
        complete = known.complete and self.intact
        top = max(judgements, key=lambda judgement: judgement.suspicion, default=None)
        status, reason = (top.status, top.reason) if top else (Status.NO_FACE, None)
        if not complete and status != Status.LIKELY_FAKE:
            status, reason = Status.INCONCLUSIVE, Reason.INCOMPLETE
        tracks, truncated = _tracks(judgements, with_evidence)
        return msgspec.structs.replace(
            known,
            analyzed_at=_now(),
            status=status,
            reason=reason,
            score=_score(top.score) if top else None,
            complete=complete,
            truncated=truncated,
            width=self.width,
            height=self.height,
            frames_analyzed=self.frames,
            tracks=tracks,
        )


def _score(value: float) -> float:
    return round(float(value), 4)


def _tracks(judgements: list[Judgement], with_evidence: bool) -> tuple[list[Track], bool]:
    """The most suspect tracks with their most suspect parts, in order of appearance, and whether any was left out."""
    kept = sorted(enumerate(judgements), key=lambda pair: pair[1].suspicion, reverse=True)[:MOST_TRACKS]
    most_faces = _fair_share([len(judgement.faces) for _, judgement in kept], MOST_FACES)
    most_segments = _fair_share([len(judgement.segments) for _, judgement in kept], MOST_SEGMENTS)
    truncated = len(kept) < len(judgements)
    evidence = _evidence([judgement for _, judgement in kept], EVIDENCE_BYTES if with_evidence else 0)
    tracks = []
    for (id, judgement), crops in zip(kept, evidence, strict=True):
        truncated |= len(judgement.faces) > most_faces or len(judgement.segments) > most_segments
        suspects = np.sort(np.argsort(-judgement.face_scores, kind="stable")[:most_faces])
        segments = sorted(judgement.segments, key=lambda segment: -segment.score)[:most_segments]
        track = Track(
            id=id,
            status=judgement.status,
            reason=judgement.reason,
            score=_score(judgement.score),
            segments=[
                Segment(round(part.start_seconds, 3), round(part.end_seconds, 3), _score(part.score))
                for part in sorted(segments, key=lambda segment: segment.start_seconds)
            ],
            faces=[_face(judgement.faces[index], judgement.face_scores[index]) for index in suspects],
            evidence=crops,
        )
        tracks.append(track)
    return sorted(tracks, key=lambda track: track.id), truncated


def _face(sighting: Sighting, score: float) -> Face:
    x, y, width, height = sighting.box
    box = Box(round(x), round(y), round(x + width) - round(x), round(y + height) - round(y))
    return Face(round(sighting.seconds, 3), box, _score(score))


def _fair_share(counts: list[int], total: int) -> int:
    """The largest cap on each count under which they add up to no more than `total`."""
    for index, count in enumerate(sorted(counts)):
        share = total // (len(counts) - index)
        if count > share:
            return share
        total -= count
    return max(counts, default=0)


def _evidence(judgements: list[Judgement], room: int) -> list[list[Evidence]]:
    """Crops for each flagged track. Each gets its best before any gets a second, for as long as there is room."""
    offers = [
        (rank, owner, crop)
        for owner, judgement in enumerate(judgements)
        if judgement.status == Status.LIKELY_FAKE
        for rank, crop in enumerate(_crops(judgement))
    ]
    chosen: list[list[Evidence]] = [[] for _ in judgements]
    for _, owner, crop in sorted(offers, key=lambda offer: offer[:2]):
        if (room := room - len(crop.jpeg) - 64) >= 0:
            chosen[owner].append(crop)
    return chosen


def _crops(judgement: Judgement) -> list[Evidence]:
    pairs = zip(judgement.faces, judgement.face_scores, strict=True)
    crops = [Evidence(round(face.seconds, 3), _score(score), face.jpeg) for face, score in pairs if face.jpeg]
    return sorted(crops, key=lambda crop: -crop.score)[:_EVIDENCE_A_TRACK]
