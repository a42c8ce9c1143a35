"""How much fine detail a face crop holds."""

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.boxes import Region
from facesieve.kernels.resample import resample

_SIDE = 48


def sharpness(crop: NDArray[np.uint8]) -> float:
    """The Laplacian's deviation over the picture's own, so that light and contrast do not count. Of the inner face."""
    margin = len(crop) / 8
    inner = resample(crop, Region(margin, margin, 6 * margin, 6 * margin), _SIDE, _SIDE)
    grey = cv2.cvtColor(inner.astype(np.float32), cv2.COLOR_RGB2GRAY)
    return float(cv2.Laplacian(grey, cv2.CV_32F).std() / (grey.std() + 1))
