"""A worker's job on one span: detect, crop, score, and review a few faces of each track."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.engines.bundle import Bundle, ClassifierManifest, DetectorManifest
from facesieve.engines.classifier import Classifier
from facesieve.engines.detector import Detections, YoloDetector
from facesieve.engines.picture import Picture
from facesieve.kernels.boxes import Region, areas
from facesieve.kernels.resample import resample
from facesieve.kernels.sharpness import sharpness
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
_FACES_A_BEAT = 32  # between signs of life


@dataclass(slots=True)
class _Held:
    sure: bool
    crop: NDArray[np.uint8]
    review_crop: NDArray[np.uint8]


class SpanAnalyst:
    def __init__(self, detector: Bundle[DetectorManifest], classifier: Bundle[ClassifierManifest]) -> None:
        folder = classifier.folder
        reviewer = classifier.manifest.reviewer
        self._reviewer = reviewer and Classifier(folder, reviewer)  # first: compiling it takes the most memory
        self._scorer = Classifier(folder, classifier.manifest.scorer)
        self._detect = YoloDetector.load(detector)
        self.precisions = "+".join(c.engine.precision for c in (self._scorer, self._reviewer) if c)

    def __call__(self, decoder: SpanDecoder, options: Options) -> SeenSpan:
        seen, scored, clock = SeenSpan(), 0, Stopwatch()
        held: dict[int, _Held] = {}
        for seconds, picture in decoder:
            clock.lap("decode")
            if not seen.frames:
                seen.width, seen.height = picture.width, picture.height
            found = self._detect(picture)
            clock.lap("detect")
            seen.frames.append(self._cut(seconds, picture, found, options, held))
            for face in seen.frames[-1].faces:
                face.box = face.box.scaled(seen.width / picture.width, seen.height / picture.height)
            clock.lap("crop")
            if len(seen.frames) - scored >= _HELD_FRAMES or len(held) >= _HELD_FACES:
                self._score(seen.frames[scored:], held, options, decoder.alive, clock)
                scored = len(seen.frames)
        clock.lap("decode")
        self._score(seen.frames[scored:], held, options, decoder.alive, clock)
        seen.intact, seen.stage_seconds = decoder.intact, dict(clock.seconds)
        return seen

    def _cut(
        self, seconds: float, picture: Picture, found: Detections, options: Options, held: dict[int, _Held]
    ) -> SeenFrame:
        indices = range(len(found.boxes))
        if options.faces == "largest" and len(indices):
            sizes = areas(found.boxes)
            best = max(indices, key=lambda index: (found.sure[index], sizes[index]))
            indices = range(best, best + 1)
        faces = []
        for index in indices:
            box = Region(*found.boxes[index].tolist())
            if (visible := box.within(picture.width, picture.height)) is None:
                continue
            faces.append(Sighting(seconds, visible))
            crop = self._scorer.crop(picture, box)
            review_crop = self._reviewer.crop(picture, box) if self._reviewer else crop
            held[id(faces[-1])] = _Held(bool(found.sure[index]), crop, review_crop)
        grey = np.asarray(cv2.cvtColor(found.overview, cv2.COLOR_RGB2GRAY), np.uint8)
        thumbnail = resample(grey, Region(0, 0, grey.shape[1], grey.shape[0]), THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        return SeenFrame(seconds, thumbnail.tobytes(), faces)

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
        for face, logit in _logits(self._scorer, faces, [held[id(face)].crop for face in faces], alive):
            face.scored = logit
        clock.lap("score")
        picks = [track[index] for track in tracks for index in review_picks([face.scored for face in track])]
        if self._reviewer:
            passed_over = _flickers(tracks) if len(frames) >= FEWEST_FACES else set()
            due = [face for face in picks if id(face) not in passed_over]
            for face, logit in _logits(self._reviewer, due, [held[id(face)].review_crop for face in due], alive):
                face.reviewed = logit
        for face in picks:
            crop = held[id(face)].review_crop
            face.sharpness = sharpness(crop)
            if options.evidence:
                bgr = cv2.cvtColor(crop, cv2.COLOR_RGB2BGR)
                face.jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
        clock.lap("review")
        kept = {id(face) for face in faces}
        for frame in frames:
            frame.faces = [face for face in frame.faces if id(face) in kept]
        held.clear()


def _logits(
    network: Classifier, faces: list[Sighting], crops: list[NDArray[np.uint8]], alive: Callable[[], None]
) -> Iterator[tuple[Sighting, float]]:
    for at in range(0, len(faces), _FACES_A_BEAT):
        alive()
        yield from zip(faces[at:], network(crops[at : at + _FACES_A_BEAT]).tolist(), strict=False)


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
