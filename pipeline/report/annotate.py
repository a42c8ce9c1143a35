"""A copy of a video or picture, upright and without sound, with each track's box and score drawn on it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.engines.picture import Picture
from facesieve.kernels.boxes import Region
from facesieve.kernels.jpeg import to_jpeg
from facesieve.pipeline.media.decode import SpanDecoder
from facesieve.pipeline.media.probe import probe
from facesieve.pipeline.scoring import Judgement
from facesieve.pipeline.verdict import Status

_RED, _AMBER, _GREEN = (255, 60, 40), (255, 190, 0), (60, 210, 110)
_LINGER_SECONDS = 0.2
_TICK = Fraction(1, 90_000)


@dataclass(frozen=True)
class _Drawn:
    id: int
    judgement: Judgement
    seconds: NDArray[np.float64]
    columns: NDArray[np.float64]  # x, y, width, height and score, each over time


def write_annotated(source: Path, judgements: list[Judgement], stem: Path) -> Path:
    """Writes `stem` with the suffix .mp4, or .jpg for a still."""
    plan = probe(source, 1)
    pictures = (pair for span in plan.spans for pair in SpanDecoder(source, span, plan.still))
    frames = _drawn(pictures, judgements)
    target = stem.with_name(stem.name + (".jpg" if plan.still else ".mp4"))
    with target.open("xb") as file:
        if plan.still:
            file.write(to_jpeg(next(frames)[1], 95))
            return target
        with av.open(file, "w", "mp4") as container:
            rate = Fraction(plan.frames_total / max(plan.duration_seconds, 1e-3)).limit_denominator(1001)
            stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "23"})
            stream.codec_context.time_base, last = _TICK, -1
            for seconds, image in frames:
                if last < 0:
                    stream.codec_context.height, stream.codec_context.width = (
                        side + side % 2 for side in image.shape[:2]
                    )
                frame = av.VideoFrame.from_ndarray(image, format="rgb24")
                frame.pts = last = max(round(seconds / _TICK), last + 1)
                frame.time_base = _TICK
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    return target


def _drawn(
    pictures: Iterator[tuple[float, Picture]], judgements: list[Judgement]
) -> Iterator[tuple[float, NDArray[np.uint8]]]:
    tracks = [
        _Drawn(
            id,
            j,
            np.array([f.seconds for f in j.faces]),
            np.column_stack([[f.box for f in j.faces], j.window_scores]).T,
        )
        for id, j in enumerate(judgements)
    ]
    starts, ends = (np.array([track.seconds[at] for track in tracks]) for at in (0, -1))
    size = None
    for seconds, picture in pictures:
        size = size or (picture.width, picture.height)
        image = picture.view(Region(0, 0, picture.width, picture.height), *size)
        for index in np.flatnonzero((starts - _LINGER_SECONDS <= seconds) & (seconds <= ends + _LINGER_SECONDS)):
            _draw(image, tracks[index], seconds)
        yield seconds, image


def _draw(image: NDArray[np.uint8], track: _Drawn, seconds: float) -> None:
    x, y, width, height, score = (float(np.interp(seconds, track.seconds, column)) for column in track.columns)
    forged = any(part.start_seconds <= seconds <= part.end_seconds for part in track.judgement.segments)
    colour = _RED if forged else _GREEN if track.judgement.status == Status.NO_MANIPULATION_FOUND else _AMBER
    weight = math.ceil(max(image.shape) / 640)
    cv2.rectangle(image, (round(x), round(y)), (round(x + width), round(y + height)), colour, weight + 1)
    corner = (round(x), max(round(y) - 5 * weight, 14 * weight))
    cv2.putText(image, f"{track.id}: {score:.2f}", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5 * weight, colour, weight)
