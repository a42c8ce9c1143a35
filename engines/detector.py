"""Finding faces in a picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from facesieve.engines.bundle import Bundle, DetectorManifest, verified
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


class Search(Protocol):
    """One way to find faces in small copies of pictures."""

    def size(self, width: int, height: int, pixels: int) -> tuple[int, int]:
        """Of the copy of a picture of this size, if it is to have about this many pixels."""

    def __call__(self, overviews: Array, least: float) -> list[tuple[Boxes, NDArray[np.float32]]]:
        """Each copy's boxes and confidences, best first, down to the confidence `least`."""


@dataclass(frozen=True)
class YoloSearch:
    network: Callable[[Array], Array]

    def size(self, width: int, height: int, pixels: int) -> tuple[int, int]:
        return input_size(width, height, pixels)

    def __call__(self, overviews: Array, least: float) -> list[tuple[Boxes, NDArray[np.float32]]]:
        _, height, width, _ = overviews.shape
        return decode_boxes(self.network(overviews), cells(width, height), BOX_UNIT, least)


@dataclass(frozen=True)
class Detector:
    search: Search
    input_pixels: int
    sure_above: float
    possible_above: float
    gpu: Gpu | None = None

    @classmethod
    def load(cls, bundle: Bundle[DetectorManifest], runtime: Runtime | None = None) -> Detector:
        manifest, runtime = bundle.manifest, runtime or cpu_runtime()
        search: Search
        if manifest.network.architecture == "viola-jones":
            from facesieve.engines.viola_jones import ViolaJones, load_cascade  # Numba is slow to import

            graph = manifest.network.graph
            search = ViolaJones(load_cascade(verified(bundle.folder / graph.name, graph)))
            search(np.zeros((1, 64, 64, 3), np.uint8), 1)  # compiles now, while no job waits for a sign of life
        else:
            sizes = [input_size(*size, manifest.input_pixels) for size in _USUAL_SIZES]
            usual = [[np.zeros((1, height, width, 3), np.uint8)] for width, height in sizes]
            search = YoloSearch(runtime.engine(bundle.folder, manifest.network, usual))
        return cls(search, manifest.input_pixels, manifest.sure_above, manifest.possible_above, runtime.gpu)

    def __call__(self, picture: Picture) -> Detections:
        return self.many([picture])[0]

    def many(self, pictures: Sequence[Picture]) -> list[Detections]:
        """The pictures are of one size."""
        whole = Region(0, 0, pictures[0].width, pictures[0].height)
        width, height = self.search.size(pictures[0].width, pictures[0].height, self.input_pixels)
        overviews = views([(picture, whole) for picture in pictures], width, height, self.gpu)
        found = self.search(overviews, self.possible_above)
        scale = np.array([whole.width / width, whole.height / height] * 2, np.float32)
        return [
            Detections(boxes * scale, confidences, confidences >= self.sure_above, overview)
            for (boxes, confidences), overview in zip(found, overviews, strict=True)
        ]
