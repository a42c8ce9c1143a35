"""YuNet as a labeller, for when there is no detector of ours yet. Its weights are the user's own copy."""

from pathlib import Path

import cv2
import numpy as np

from facesieve.engines.detector import Detections
from facesieve.engines.picture import Picture
from facesieve.kernels.boxes import Region, suppress

_SURE = 0.75
_POSSIBLE = 0.4
_LONG_SIDES = (640, 224)  # YuNet misses faces of more than about 300 pixels, so large pictures get a second look


class YuNet:
    def __init__(self, path: Path) -> None:
        self._network = cv2.FaceDetectorYN.create(str(path), "", (320, 320), _POSSIBLE)

    def __call__(self, picture: Picture) -> Detections:
        width, height = picture.width, picture.height
        found = [np.empty((0, 5), np.float32)]
        for long_side in _LONG_SIDES if max(width, height) > 320 else _LONG_SIDES[1:]:
            scale = min(1.0, long_side / max(width, height))
            size = (max(1, round(width * scale)), max(1, round(height * scale)))
            self._network.setInputSize(size)
            small = picture.view(Region(0, 0, width, height), *size)
            faces = self._network.detect(cv2.cvtColor(small, cv2.COLOR_RGB2BGR))[1]
            if faces is not None:
                found.append(np.column_stack([faces[:, :4] / scale, faces[:, -1]]))
        rows = np.concatenate(found)
        boxes, confidences = suppress(rows[:, :4], rows[:, 4])
        return Detections(boxes, confidences, confidences >= _SURE, small)
