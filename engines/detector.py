"""Finding faces in a picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from facesieve.engines.bundle import Bundle, DetectorManifest
from facesieve.engines.picture import Picture, views
from facesieve.engines.runtime import Runtime, cpu_runtime
from facesieve.engines.yolo_grid import BOX_UNIT, cells, input_size
from facesieve.kernels.boxes import Boxes, Region, decode_boxes
from facesieve.kernels.device import Array, Gpu

_USUAL_SIZES = ((1920, 1080), (1080, 1920), (640, 480))


@dataclass(frozen=True)
class Detections:
    boxes: Boxes  # best first, in pixels of the picture; a box at the edge may reach outside it
    confidences: NDArray[np.float32]
    sure: NDArray[np.bool_]
    overview: Array  # the small copy that was searched


class Detector(Protocol):
    def __call__(self, picture: Picture) -> Detections: ...

    def many(self, pictures: Sequence[Picture]) -> list[Detections]:
        """The pictures are of one size."""


@dataclass(frozen=True)
class YoloDetector:
    network: Callable[[Array], Array]
    input_pixels: int
    sure_above: float
    possible_above: float
    gpu: Gpu | None = None

    @classmethod
    def load(cls, bundle: Bundle[DetectorManifest], runtime: Runtime | None = None) -> "YoloDetector":
        manifest, runtime = bundle.manifest, runtime or cpu_runtime()
        sizes = [input_size(*size, manifest.input_pixels) for size in _USUAL_SIZES]
        usual = [[np.zeros((1, height, width, 3), np.uint8)] for width, height in sizes]
        engine = runtime.engine(bundle.folder, manifest.network, usual)
        return cls(engine, manifest.input_pixels, manifest.sure_above, manifest.possible_above, runtime.gpu)

    def __call__(self, picture: Picture) -> Detections:
        return self.many([picture])[0]

    def many(self, pictures: Sequence[Picture]) -> list[Detections]:
        whole = Region(0, 0, pictures[0].width, pictures[0].height)
        width, height = input_size(whole.width, whole.height, self.input_pixels)
        overviews = views([(picture, whole) for picture in pictures], width, height, self.gpu)
        found = decode_boxes(self.network(overviews), cells(width, height), BOX_UNIT, self.possible_above)
        scale = np.array([whole.width / width, whole.height / height] * 2, np.float32)
        return [
            Detections(boxes * scale, confidences, confidences >= self.sure_above, overview)
            for (boxes, confidences), overview in zip(found, overviews, strict=True)
        ]
