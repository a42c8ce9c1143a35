"""What a cascade learns from: windows on faces, and windows on anything else that it still takes for a face."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.engines.viola_jones import FACE_HEIGHT, FACE_WIDTH, hit_boxes
from facesieve.kernels.boxes import Region, overlaps
from facesieve.kernels.cascade import STRIDE, Cascade, cascade_hits
from facesieve.kernels.haar import WINDOW
from facesieve.kernels.pyramid import STEPS, Grey, pyramid, to_grey
from facesieve.kernels.resample import resample
from facesieve.training.degrade import as_image, blur
from facesieve.training.haar_search import Windows, WindowTable
from facesieve.training.prepared import PreparedSet

_FACE_SIDE = math.sqrt(FACE_WIDTH * FACE_HEIGHT)
_SMALLEST_FACE = 28  # pixels tall
_NARROWEST_FACE = 0.6  # width over height; most narrower faces are seen from the side
_PATCH = 72  # a face is kept with room to move, at `_PATCH_ZOOM` times the window's resolution
_PATCH_ZOOM = 2
_TURN_DEGREES = 6.0
_BRIGHTNESS_BANDS = 5
_LOOKS = 4  # windows on a face, by whose scores it is ranked
_FACE_OVERLAP = 0.3  # a window that overlaps a labelled face more than this is no background
_FEWEST_SCENES = 500  # that the backgrounds of a stage are spread over


class FaceWindows:
    def __init__(self, sets: list[PreparedSet], weights: list[float]) -> None:
        patches = [list(_patches(one)) if weight else [] for one, weight in zip(sets, weights, strict=True)]
        self._patches = [patch for of_set in patches for patch in of_set]
        if not self._patches:
            names = ", ".join(str(one.path) for one, weight in zip(sets, weights, strict=True) if weight)
            raise ValueError(f"the training scenes of {names} show no face of {_SMALLEST_FACE} pixels or more")
        self._chances = _chances([len(of_set) for of_set in patches], weights)

    def draw(self, count: int, rng: np.random.Generator) -> Windows:
        return self._windows(rng.choice(len(self._patches), count, p=self._chances), rng)

    def keep_best(self, share: float, cascade: Cascade, rng: np.random.Generator) -> None:
        """From now on, draw only from the share of the faces that this cascade scores highest.

        Dark faces score lower, so each face competes only with those that are about as bright.
        """
        every = np.arange(len(self._patches))
        tables = (WindowTable.of(self._windows(every, rng)) for _ in range(_LOOKS))
        scores = np.sum([table.scores(cascade.features, cascade.votes) for table in tables], 0)
        middle = slice(_PATCH * 3 // 8, _PATCH * 5 // 8)
        by_brightness = np.argsort([patch[middle, middle].mean() for patch in self._patches], kind="stable")
        kept = self._chances.copy()
        for band in np.array_split(by_brightness, min(_BRIGHTNESS_BANDS, len(every))):
            kept[band] *= scores[band] >= np.quantile(
                scores[band], 1 - share, method="inverted_cdf", weights=kept[band]
            )
        self._chances = kept / kept.sum()

    def _windows(self, patches: NDArray[np.int64], rng: np.random.Generator) -> Windows:
        """Mirrored, turned and lit anew, and as far off centre and scale as a face can be from its nearest window."""
        count = len(patches)
        turns = np.radians(rng.normal(0, _TURN_DEGREES, count))
        zooms = _PATCH_ZOOM * 2 ** (rng.uniform(-0.5, 0.5, count) / len(STEPS))
        mirrors = rng.choice([-1, 1], count) * rng.uniform(0.95, 1.05, count)
        cos, sin = zooms * np.cos(turns), zooms * np.sin(turns)
        linear = np.stack([cos * mirrors, -sin, sin * mirrors, cos], 1).reshape(-1, 2, 2)
        centres = (WINDOW - 1 + STRIDE * rng.uniform(-1, 1, (count, 2, 1))) / 2
        matrices = np.concatenate([linear, (_PATCH - 1) / 2 - linear @ centres], 2)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        windows = np.empty((count, WINDOW, WINDOW), np.uint8)
        for at, patch in enumerate(patches):
            window = as_image(cv2.warpAffine(self._patches[patch], matrices[at], (WINDOW, WINDOW), flags=flags))
            windows[at] = _relit(blur(window, rng.uniform(0.4, 0.9)) if rng.random() < 0.15 else window, rng)
        return windows


class BackgroundWindows:
    def __init__(self, sets: list[PreparedSet], weights: list[float]) -> None:
        samples = [one.samples("train") for one in sets]
        self._scenes = [(one, sample) for one, of_set in zip(sets, samples, strict=True) for sample in of_set]
        self._chances = _chances([len(of_set) for of_set in samples], weights)

    def mine(self, cascade: Cascade, count: int, most_scenes: int, rng: np.random.Generator) -> tuple[Windows, int]:
        """Up to `count` of the cascade's false hits, and how many scenes were searched for them."""
        found: list[Grey] = []
        quota, searched = math.ceil(count / min(_FEWEST_SCENES, most_scenes)), 0
        while len(found) < count and searched < most_scenes:
            prepared, sample = self._scenes[rng.choice(len(self._scenes), p=self._chances)]
            grey, faces = _varied(to_grey(prepared.picture(sample)), prepared.boxes(sample)[:, :4], rng)
            found += _false_hits(grey, faces, cascade, quota, rng)
            searched += 1
        return np.array(found[:count], np.uint8).reshape(-1, WINDOW, WINDOW), searched


def _chances(counts: list[int], weights: list[float]) -> NDArray[np.float64]:
    """Of each item, when the sets that hold `counts` items are drawn from in proportion to `weights`."""
    chances = np.repeat(np.array(weights) / np.maximum(counts, 1), counts)
    return np.asarray(chances / chances.sum())


def _patches(prepared: PreparedSet) -> Iterator[Grey]:
    for sample in prepared.samples("train"):
        boxes = prepared.boxes(sample)
        boxes = boxes[
            (boxes[:, 4] > 0) & (boxes[:, 3] >= _SMALLEST_FACE) & (boxes[:, 2] >= _NARROWEST_FACE * boxes[:, 3])
        ]
        if len(boxes):
            grey = to_grey(prepared.picture(sample))
            for x, y, width, height, _ in boxes.tolist():
                side = math.sqrt(width * height) / _FACE_SIDE * _PATCH / _PATCH_ZOOM
                yield resample(
                    grey, Region(x + (width - side) / 2, y + (height - side) / 2, side, side), _PATCH, _PATCH
                )


def _relit(grey: Grey, rng: np.random.Generator) -> Grey:
    """With another gamma, and now and then dark. Normalisation already cancels plain changes of contrast."""
    white = rng.uniform(40, 160) if rng.random() < 0.1 else 255
    curve = white * (np.arange(256) / 255) ** math.exp(rng.uniform(-0.4, 0.4))
    return as_image(cv2.LUT(grey, as_image(curve.round())))


def _varied(grey: Grey, faces: NDArray[np.float32], rng: np.random.Generator) -> tuple[Grey, NDArray[np.float32]]:
    """Stretched, mirrored and lit anew, so that a scene yields other windows each time."""
    height, width = grey.shape
    across, down = (max(1, round(side * rng.uniform(0.7, 1))) for side in (width, height))
    grey = _relit(resample(grey, Region(0, 0, width, height), across, down), rng)
    faces = faces * np.array([across / width, down / height] * 2, np.float32)
    if rng.random() < 0.5:
        grey, faces[:, 0] = grey[:, ::-1], across - faces[:, 0] - faces[:, 2]
    return grey, faces


def _false_hits(
    grey: Grey, faces: NDArray[np.float32], cascade: Cascade, most: int, rng: np.random.Generator
) -> list[Grey]:
    hits = cascade_hits(grey, cascade)
    hits = hits[rng.choice(len(hits), min(len(hits), 1024 + most), replace=False)]
    hits = hits[overlaps(hit_boxes(hits), faces).max(1, initial=0) <= _FACE_OVERLAP][:most]
    levels = list(pyramid(grey, WINDOW)) if len(hits) else []
    return [levels[level][y : y + WINDOW, x : x + WINDOW].copy() for level, y, x, _ in hits]
