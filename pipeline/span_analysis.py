"""A worker's job on one span: detect, crop, score, and review a few faces of each track."""

from collections.abc import Callable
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
from facesieve.pipeline.sightings import SeenFrame, SeenSpan, Sighting
from facesieve.pipeline.stopwatch import Stopwatch

REVIEW_ONE_IN = 8
# Crops wait to be scored for at most this many frames or faces, so memory does not depend on a span's length.
_HELD_FRAMES = 64
_HELD_FACES = 384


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
        for track in linker.tracks:
            alive()
            crops = [held[id(face)] for face in track]
            if not any(crop.sure for crop in crops):  # the detector never became sure that this is a face
                for face in track:
                    del held[id(face)]
                continue
            logits = self._scorer([crop.crop for crop in crops])
            for face, logit in zip(track, logits.tolist(), strict=True):
                face.scored = logit
            clock.lap("score")
            for index in review_picks(logits):
                self._review(track[index], crops[index].review_crop, options.evidence)
            clock.lap("review")
        for frame in frames:
            frame.faces = [face for face in frame.faces if id(face) in held]
        held.clear()

    def _review(self, face: Sighting, crop: NDArray[np.uint8], evidence: bool) -> None:
        face.sharpness = sharpness(crop)
        if self._reviewer:
            face.reviewed = float(self._reviewer([crop])[0])
        if evidence:
            bgr = cv2.cvtColor(crop, cv2.COLOR_RGB2BGR)
            face.jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def review_picks(logits: NDArray[np.float32]) -> list[int]:
    """Evenly spaced faces of a track. The most suspect face takes the place of the one nearest to it."""
    count = min(len(logits), max(2, round(len(logits) / REVIEW_ONE_IN)))
    picks = [int((index + 0.5) * len(logits) / count) for index in range(count)]
    suspect = int(logits.argmax())
    picks[min(range(count), key=lambda index: abs(picks[index] - suspect))] = suspect
    return picks
