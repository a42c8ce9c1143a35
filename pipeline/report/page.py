"""The HTML report: one file, with no script and nothing to fetch."""

import base64
import functools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import cv2
import jinja2
import numpy as np

from facesieve.engines.bundle import Bundle, ClassifierManifest, Scale
from facesieve.kernels.boxes import Region
from facesieve.kernels.jpeg import to_jpeg
from facesieve.kernels.resample import Image, resample
from facesieve.pipeline.models import calibration_of
from facesieve.pipeline.report.explain import Explainer, overlay
from facesieve.pipeline.scoring import Judgement
from facesieve.pipeline.verdict import Status, Verdict
from facesieve.pipeline.wording import clock, remark

_ORDER = (Status.LIKELY_FAKE, Status.INCONCLUSIVE, Status.NO_MANIPULATION_FOUND, Status.NO_FACE, Status.ERROR)
_TRACKS_SHOWN = 40
_TRACKS_EXPLAINED = 3
_STRIP_FACES = 8
_STRIP_PIXELS = 80
_TIMELINE_POINTS = 500


@dataclass(frozen=True)
class _Shown:
    seconds: float
    score: float
    picture: str  # a data URL


@dataclass(frozen=True)
class _TrackView:
    id: int
    status: Status
    reason: str
    score: float
    scale: Scale
    segments: list[tuple[float, float]]
    points: list[tuple[float, float]]  # seconds and score
    strip: list[_Shown]
    suspect: _Shown | None
    heat: str
    textures: str


def _data_url(image: Image) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(to_jpeg(image, 85)).decode()


class Report:
    def __init__(self, bundle: Bundle[ClassifierManifest]) -> None:
        self._bundle = bundle
        self._verdicts: list[Verdict] = []
        self._tracks: dict[str, tuple[list[_TrackView], int]] = {}

    @functools.cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._bundle)

    def inspect(self, verdict: Verdict, judgements: list[Judgement]) -> None:
        ranked = sorted(enumerate(judgements), key=lambda pair: pair[1].suspicion, reverse=True)
        views = [
            self._view(id, judgement, rank < _TRACKS_EXPLAINED)
            for rank, (id, judgement) in enumerate(ranked[:_TRACKS_SHOWN])
        ]
        self._tracks[verdict.id] = views, len(judgements) - len(views)

    def add(self, verdict: Verdict) -> None:
        self._verdicts.append(verdict)

    def write(self, file: TextIO) -> None:
        loader = jinja2.FileSystemLoader(Path(__file__).parent)
        pages = jinja2.Environment(
            loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
        )
        pages.filters |= {"clock": clock, "remark": remark, "words": lambda name: name.replace("_", " ")}
        counts = Counter(verdict.status for verdict in self._verdicts)
        parts = pages.get_template("page.html").generate(
            verdicts=sorted(self._verdicts, key=lambda verdict: (_ORDER.index(verdict.status), -(verdict.score or 0))),
            counts={status: counts[status] for status in _ORDER if counts[status]},
            tracks=self._tracks,
            model=self._bundle,
            calibration=calibration_of(self._bundle),
        )
        file.writelines(parts)

    def _view(self, id: int, judgement: Judgement, explain: bool) -> _TrackView:
        faces, scores = judgement.faces, judgement.face_scores
        with_crops = [index for index, face in enumerate(faces) if face.jpeg]
        top = max(with_crops, key=lambda index: scores[index])
        spread = {with_crops[round(at)] for at in np.linspace(0, len(with_crops) - 1, _STRIP_FACES - 1)}

        def crop(index: int) -> Image:
            return np.asarray(
                cv2.imdecode(np.frombuffer(faces[index].jpeg or b"", np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8
            )

        def shown(index: int, size: int) -> _Shown:
            image = crop(index)
            small = resample(image, Region(0, 0, len(image), len(image)), size, size)
            return _Shown(faces[index].seconds, float(scores[index]), _data_url(small))

        explain &= judgement.judged and judgement.status != Status.NO_MANIPULATION_FOUND
        # Each stretch of a long track is drawn by its highest point, so that no peak is lost.
        stretches = np.array_split(np.arange(len(faces)), min(len(faces), _TIMELINE_POINTS))
        peaks = [int(stretch[judgement.window_scores[stretch].argmax()]) for stretch in stretches]
        return _TrackView(
            id=id,
            status=judgement.status,
            reason=judgement.reason or "",
            score=judgement.score,
            scale=judgement.scale,
            segments=[(segment.start_seconds, segment.end_seconds) for segment in judgement.segments],
            points=[(faces[index].seconds, float(judgement.window_scores[index])) for index in peaks],
            strip=[shown(index, _STRIP_PIXELS) for index in sorted({top, *spread})],
            suspect=shown(top, len(crop(top))) if explain else None,
            heat=_data_url(overlay(crop(top), self._explainer.heat(crop(top)))) if explain else "",
            textures=_data_url(self._explainer.textures(crop(top))) if explain else "",
        )
