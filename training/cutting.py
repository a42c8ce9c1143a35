"""Cut one file's face crops, or label one scene, with the decoder and detector of the service."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from facesieve.engines.bundle import load_detector
from facesieve.engines.detector import Detections, Detector
from facesieve.engines.picture import Picture
from facesieve.kernels.boxes import Region, areas
from facesieve.pipeline.media.decode import SpanDecoder
from facesieve.pipeline.media.probe import probe
from facesieve.pipeline.media.sources import file_error
from facesieve.pipeline.options import LARGEST_EVERY
from facesieve.pipeline.verdict import JobError
from facesieve.training.layouts import Item
from facesieve.training.prepared import About, Encoded, encode
from facesieve.training.yunet import YuNet

_LARGEST_CROP = 256
_SMALLEST_CROP = 40
_LARGEST_SCENE = 1024


@dataclass(frozen=True)
class Cuts:
    pictures: list[Encoded] = field(default_factory=list)
    skipped: str | None = None


@functools.cache
def finder(detector: str) -> Callable[[Picture], Detections]:
    """A name or a bundle's folder gives a detector of ours, and a file gives YuNet."""
    cv2.setNumThreads(1)
    return YuNet(Path(detector)) if Path(detector).is_file() else Detector.load(load_detector(detector))


@dataclass(frozen=True)
class Cutter:
    about: About
    detector: str
    frames: int  # from each video

    def __call__(self, item: Item) -> Cuts:
        cut = self._face if self.about.kind == "faces" else self._scene
        try:
            pictures = [encoded for picture in self._pictures(item.path) if (encoded := cut(item, picture))]
        except JobError as error:
            return Cuts(skipped=str(error))
        except OSError as error:
            return Cuts(skipped=str(file_error(error)))
        return Cuts(pictures, None if pictures else f"no face of {_SMALLEST_CROP} pixels or more")

    def _pictures(self, path: Path) -> Iterator[Picture]:
        plan = probe(path, LARGEST_EVERY)
        if not plan.still:
            plan = probe(path, -(-plan.frames_total // self.frames))
        return (picture for span in plan.spans for _, picture in SpanDecoder(path, span, plan.still))

    def _face(self, item: Item, picture: Picture) -> Encoded | None:
        """The largest face, as in the papers: a label says nothing of which face was forged."""
        if item.crop_side:
            side = min(item.crop_side, picture.width)
            whole = picture.view(Region(0, 0, picture.width, picture.height), picture.width, picture.height)
            crop = np.asarray(cv2.resize(whole, (side, side), interpolation=cv2.INTER_AREA), np.uint8)
        else:
            found = finder(self.detector)(picture)
            if not len(boxes := found.boxes[found.sure]):
                return None
            region = self.about.crop.region(Region(*boxes[areas(boxes).argmax()].tolist()))
            side = min(round(region.width), _LARGEST_CROP)
            crop = picture.view(region, side, side)
        return encode(crop, "faces") if side >= _SMALLEST_CROP else None

    def _scene(self, item: Item, picture: Picture) -> Encoded:
        if item.boxes is None:
            found = finder(self.detector)(picture)
            rows = np.column_stack([found.boxes, found.sure])
        else:
            rows = np.array(item.boxes).reshape(-1, 5)
        width, height = picture.width, picture.height
        scale = min(1.0, _LARGEST_SCENE / max(width, height))
        rgb = picture.view(Region(0, 0, width, height), round(width * scale), round(height * scale))
        return encode(rgb, "scenes", (rows.astype(float) * [scale, scale, scale, scale, 1]).round(1).tolist())
