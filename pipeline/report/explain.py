"""Pictures that show what a face's score rests on."""

import threading

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.engines.bundle import Bundle, ClassifierManifest
from facesieve.engines.classifier import Classifier
from facesieve.kernels.boxes import Region
from facesieve.kernels.lbp import lbp_planes
from facesieve.kernels.resample import Image, resample
from facesieve.pipeline.models import calibration_of

_STEPS = 5  # covered squares along a side
_COVERED = 1 / 3  # of the side


class Explainer:
    """Runs the bundle's networks in this process. Crops are those that evidence holds."""

    def __init__(self, bundle: Bundle[ClassifierManifest]) -> None:
        manifest, weight = bundle.manifest, calibration_of(bundle).reviewer_weight
        entries = ((manifest.scorer, 1 - weight), (manifest.reviewer, weight))
        self._networks = [(Classifier(bundle.folder, entry), share) for entry, share in entries if entry]
        self._lock = threading.Lock()

    def heat(self, crop: Image) -> NDArray[np.float32]:
        """For each pixel, how much more than usual the evidence of a forgery falls when squares over it are covered."""
        side = len(crop)
        size = round(side * _COVERED)
        starts = np.linspace(0, side - size, _STEPS).round().astype(int)
        squares = [np.s_[top : top + size, left : left + size] for top in starts for left in starts]
        crops = [crop, *(crop.copy() for _ in squares)]
        for covered, square in zip(crops[1:], squares, strict=True):
            covered[square] = crop[square].mean((0, 1))
        with self._lock:
            evidence = sum(
                share * network([self._for(network, one) for one in crops]) for network, share in self._networks
            )
        falls = np.asarray(evidence)[0] - np.asarray(evidence)[1:]
        heat = np.zeros((side, side), np.float32)
        for square, fall in zip(squares, falls - np.median(falls), strict=True):  # covering anything moves the score
            heat[square] += fall
        return np.asarray(cv2.GaussianBlur(heat, (0, 0), side / 20), np.float32)

    def textures(self, crop: Image) -> Image:
        """The six LBP planes that the scorer is given, in two rows: H, S, V, and then Y, Cb, Cr."""
        planes = np.pad(lbp_planes(self._for(self._networks[0][0], crop)), ((0, 0), (1, 1), (1, 1)))
        return np.vstack([np.hstack(list(row)) for row in (planes[:3], planes[3:])])

    @staticmethod
    def _for(network: Classifier, crop: Image) -> Image:
        size = network.network.input_size
        return resample(crop, Region(0, 0, len(crop), len(crop)), size, size)


def overlay(crop: Image, heat: NDArray[np.float32]) -> Image:
    """The face in grey, and red where it matters most."""
    low = np.median(heat)
    strength = 0.75 * ((heat - low) / max(float(heat.max() - low), 1e-3)).clip(0, 1)[..., None]
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)[..., None]
    return np.asarray((1 - strength) * grey + strength * np.array([255, 40, 0]), np.uint8)
