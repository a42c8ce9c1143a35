"""Finding faces in a picture."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facesieve.engines.bundle import Bundle, DetectorManifest
from facesieve.engines.picture import Picture
from facesieve.engines.runtime import Engine
from facesieve.engines.yolo_grid import decode_boxes, input_size
from facesieve.kernels.boxes import Boxes, Region


@dataclass(frozen=True)
class Detections:
    boxes: Boxes  # best first, in pixels of the picture; a box at the edge may reach outside it
    confidences: NDArray[np.float32]
    sure: NDArray[np.bool_]
    overview: NDArray[np.uint8]  # the small copy that was searched


@dataclass(frozen=True)
class YoloDetector:
    network: Callable[[NDArray[np.uint8]], NDArray[np.float32]]
    input_pixels: int
    sure_above: float
    possible_above: float

    @classmethod
    def load(cls, bundle: Bundle[DetectorManifest], precision: str | None = None) -> "YoloDetector":
        manifest = bundle.manifest
        engine = Engine(bundle.folder, manifest.network, precision)
        return cls(engine, manifest.input_pixels, manifest.sure_above, manifest.possible_above)

    def __call__(self, picture: Picture) -> Detections:
        width, height = input_size(picture.width, picture.height, self.input_pixels)
        overview = picture.view(Region(0, 0, picture.width, picture.height), width, height)
        boxes, confidences = decode_boxes(self.network(overview[None])[0], width, height, self.possible_above)
        boxes *= np.array([picture.width / width, picture.height / height] * 2, np.float32)
        return Detections(boxes, confidences, confidences >= self.sure_above, overview)
