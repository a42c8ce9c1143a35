"""YuNet as a labeller, for pictures that come without boxes. Its weights are the user's own copy."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.boxes import Boxes, suppress
from facesieve.kernels.boxes import Region
from facesieve.kernels.resample import resample

SURE = 0.75
_POSSIBLE = 0.4
_LONG_SIDES = (640, 224)  # YuNet misses faces of more than about 300 pixels, so large pictures get a second look


class YuNet:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise ValueError(f"{path}: no such file")
        self._network = cv2.FaceDetectorYN.create(str(path), "", (320, 320), _POSSIBLE)

    def detect(self, rgb: NDArray[np.uint8]) -> tuple[Boxes, NDArray[np.float32]]:
        height, width = rgb.shape[:2]
        found = [np.empty((0, 5), np.float32)]
        for long_side in _LONG_SIDES if max(width, height) > 320 else _LONG_SIDES[1:]:
            scale = min(1.0, long_side / max(width, height))
            size = (max(1, round(width * scale)), max(1, round(height * scale)))
            self._network.setInputSize(size)
            small = resample(rgb, Region(0, 0, width, height), *size)
            faces = self._network.detect(cv2.cvtColor(small, cv2.COLOR_RGB2BGR))[1]
            if faces is not None:
                found.append(np.column_stack([faces[:, :4] / scale, faces[:, -1]]))
        rows = np.concatenate(found)
        return suppress(rows[:, :4], rows[:, 4])
