"""A worker's job on one span: detect, crop, score, and review a few faces of each track."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from facesieve.engines.bundle import Bundle, ClassifierManifest, DetectorManifest
from facesieve.engines.classifier import Classifier
from facesieve.engines.detector import Detections, Detector
from facesieve.engines.picture import Picture
from facesieve.engines.runtime import Runtime
from facesieve.kernels.boxes import Region, areas
from facesieve.kernels.device import Array, on_host, stack
from facesieve.kernels.jpeg import to_jpeg
from facesieve.kernels.sharpness import sharpness
from facesieve.kernels.views import WHOLE, Frame, cut_views
from facesieve.pipeline.linking import THUMBNAIL_SIDE, Linker
from facesieve.pipeline.media.decode import SpanDecoder
from facesieve.pipeline.options import Options
from facesieve.pipeline.scoring import FEWEST_FACES
from facesieve.pipeline.sightings import SeenFrame, SeenSpan, Sighting
from facesieve.pipeline.stopwatch import Stopwatch

REVIEW_ONE_IN = 8
_BRIEF_TRACKS_REVIEWED = 4
# Crops wait to be scored for at most this many frames or faces, so memory does not depend on a span's length.
_HELD_FRAMES = 64
_HELD_FACES = 384


@dataclass(slots=True)
class _Held:
    sure: bool
    crop: Array
    review_crop: Array


class SpanAnalyst:
    def __init__(
        self, detector: Bundle[DetectorManifest], classifier: Bundle[ClassifierManifest], runtime: Runtime
    ) -> None:
        folder, reviewer = classifier.folder, classifier.manifest.reviewer
        self._reviewer = reviewer and Classifier(folder, reviewer, runtime)  # first: compiling takes the most memory
        self._scorer = Classifier(folder, classifier.manifest.scorer, runtime)
        self._detector = Detector.load(detector, runtime)
        self.precisions = "+".join(c.engine.precision for c in (self._scorer, self._reviewer) if c)
        # A GPU wants large batches. A core wants one frame in its cache, and must give signs of life between faces.
        self._frames_at_once, self._faces_at_once = (_HELD_FRAMES // 2, _HELD_FACES) if runtime.gpu else (1, 32)

    def __call__(self, decoder: SpanDecoder, options: Options) -> SeenSpan:
        seen, scored, clock = SeenSpan(), 0, Stopwatch()
        held: dict[int, _Held] = {}
        for times, pictures in _runs(decoder, self._frames_at_once):
            clock.lap("decode")
            found = self._detector.many(pictures)
            clock.lap("detect")
            for frame in self._cut(times, pictures, found, options, held):
                seen.add(frame, pictures[0].width, pictures[0].height)
                if len(seen.frames) - scored >= _HELD_FRAMES or _count(seen.frames[scored:]) >= _HELD_FACES:
                    clock.lap("crop")
                    self._score(seen.frames[scored:], held, options, decoder.alive, clock)
                    scored = len(seen.frames)
            clock.lap("crop")
        clock.lap("decode")
        self._score(seen.frames[scored:], held, options, decoder.alive, clock)
        seen.intact, seen.stage_seconds = decoder.intact, dict(clock.seconds)
        return seen

    def _cut(
        self,
        times: list[float],
        pictures: list[Picture],
        detections: list[Detections],
        options: Options,
        held: dict[int, _Held],
    ) -> list[SeenFrame]:
        small = cut_views([(Frame(found.overview), WHOLE) for found in detections], THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        frames, sure, boxes = [], [], []
        for seconds, picture, found, thumbnail in zip(times, pictures, detections, on_host(small), strict=True):
            frames.append(SeenFrame(seconds, cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY).tobytes(), []))
            for index in _chosen(found, options):
                box = Region(*found.boxes[index].tolist())
                if visible := box.within(picture.width, picture.height):
                    frames[-1].faces.append(Sighting(seconds, visible))
                    sure.append(bool(found.sure[index]))
                    boxes.append((picture, box))
        crops = self._scorer.crops(boxes)
        review_crops = self._reviewer.crops(boxes) if self._reviewer else crops
        ids = (id(face) for frame in frames for face in frame.faces)
        held.update(zip(ids, map(_Held, sure, crops, review_crops, strict=False), strict=True))
        return frames

    def _score(
        self,
        frames: list[SeenFrame],
        held: dict[int, _Held],
        options: Options,
        alive: Callable[[], None],
        clock: Stopwatch,
    ) -> None:
        linker = Linker()
        for frame in frames:
            linker.add(frame)
        # In the other tracks the detector never became sure that there is a face.
        tracks = [track for track in linker.tracks if any(held[id(face)].sure for face in track)]
        faces = [face for track in tracks for face in track]
        for face, logit in self._logits(self._scorer, faces, [held[id(face)].crop for face in faces], alive):
            face.scored = logit
        clock.lap("score")
        picks = [track[index] for track in tracks for index in review_picks([face.scored for face in track])]
        if self._reviewer:
            passed_over = _flickers(tracks) if len(frames) >= FEWEST_FACES else set()
            due = [face for face in picks if id(face) not in passed_over]
            for face, logit in self._logits(self._reviewer, due, [held[id(face)].review_crop for face in due], alive):
                face.reviewed = logit
        for face, crop in zip(
            picks, on_host(stack([held[id(face)].review_crop for face in picks])) if picks else [], strict=True
        ):
            face.sharpness = sharpness(crop)
            face.jpeg = to_jpeg(crop, 85) if options.evidence else None
        clock.lap("review")
        kept = {id(face) for face in faces}
        for frame in frames:
            for face in frame.faces:
                del held[id(face)]
            frame.faces = [face for face in frame.faces if id(face) in kept]

    def _logits(
        self, network: Classifier, faces: list[Sighting], crops: list[Array], alive: Callable[[], None]
    ) -> Iterator[tuple[Sighting, float]]:
        for at in range(0, len(faces), self._faces_at_once):
            alive()
            yield from zip(faces[at:], network(crops[at : at + self._faces_at_once]).tolist(), strict=False)


def _runs(decoder: SpanDecoder, most: int) -> Iterator[tuple[list[float], list[Picture]]]:
    """The times and pictures of runs of frames of one size."""
    for _, alike in itertools.groupby(decoder, lambda frame: (frame[1].width, frame[1].height)):
        while run := list(itertools.islice(alike, most)):
            yield [seconds for seconds, _ in run], [picture for _, picture in run]


def _count(frames: list[SeenFrame]) -> int:
    return sum(len(frame.faces) for frame in frames)


def _chosen(found: Detections, options: Options) -> list[int]:
    indices = list(range(len(found.boxes)))
    if options.faces == "largest" and indices:
        sizes = areas(found.boxes)
        return [max(indices, key=lambda index: (found.sure[index], sizes[index]))]
    return indices


def _flickers(tracks: list[list[Sighting]]) -> set[int]:
    """The ids of the faces in tracks too brief to be judged, but for the few most suspect of those tracks."""
    brief = sorted((track for track in tracks if len(track) < FEWEST_FACES), key=lambda track: -track[0].scored)
    return {id(face) for track in brief[_BRIEF_TRACKS_REVIEWED:] for face in track}


def review_picks(logits: list[float]) -> list[int]:
    """Evenly spaced faces of a track. The most suspect face takes the place of the one nearest to it."""
    count = min(len(logits), max(2, round(len(logits) / REVIEW_ONE_IN)))
    picks = [int((index + 0.5) * len(logits) / count) for index in range(count)]
    suspect = int(np.argmax(logits))
    picks[min(range(count), key=lambda index: abs(picks[index] - suspect))] = suspect
    return picks
