"""Training pairs for a classifier: a real and a fake face, of one origin where the data allows, treated alike."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np

from facesieve.kernels.boxes import Region
from facesieve.kernels.resample import Image, resample
from facesieve.training.degrade import as_image, degrade, recolour
from facesieve.training.prepared import PreparedSet, Sample
from facesieve.training.recipe import Augment
from facesieve.training.self_blend import self_blend

_DROPOUT_CELLS = 12


def pick[T](items: list[T], rng: np.random.Generator) -> T:
    return items[rng.integers(len(items))]


@dataclass(frozen=True)
class View:
    """A part of a stored crop, at the crop's own resolution, so that networks of any input size can see it."""

    image: Image
    region: Region

    @classmethod
    def of(cls, image: Image, zoom: float, across: float = 0.5, down: float = 0.5) -> View:
        side, slack = len(image) * zoom, len(image) * (1 - zoom)
        return cls(image, Region(slack * across, slack * down, side, side))

    def crop(self, size: int) -> Image:
        return resample(self.image, self.region, size, size)


class PairSource:
    def __init__(self, prepared: PreparedSet, forge: bool) -> None:
        self._prepared = prepared
        self._forge = forge
        samples = prepared.samples("train")
        self._reals = [sample for sample in samples if not sample.fake]
        self._fakes = [sample for sample in samples if sample.fake]
        if not self._reals or not (self._fakes or forge):
            raise ValueError(f"{prepared.path} has no {'fake' if self._reals else 'real'} faces to train on")
        self._forgeries: dict[str, list[Sample]] = defaultdict(list)
        for sample in self._fakes:
            self._forgeries[sample.origin].append(sample)

    def draw(self, rng: np.random.Generator) -> tuple[Image, Image]:
        real = pick(self._reals, rng)
        if self._forge:
            return self_blend(self._prepared.picture(real), rng)
        fake = pick(self._forgeries.get(real.origin, self._fakes), rng)
        return self._prepared.picture(real), self._prepared.picture(fake)


def augment_pair(pair: tuple[Image, Image], settings: Augment, rng: np.random.Generator) -> list[View]:
    images = list(pair)
    for axis, chance in ((1, 0.5), (0, settings.upside_down)):
        if rng.random() < chance:
            images = [as_image(cv2.flip(image, axis)) for image in images]
    if (settings.rotate_degrees or settings.shear) and rng.random() < 0.3:
        degrees, shear = (rng.uniform(-most, most) for most in (settings.rotate_degrees, settings.shear))
        images = [_slant(image, degrees, shear) for image in images]
    if rng.random() < settings.colour:
        images = recolour(images, rng)
    if rng.random() < settings.degrade:
        images = degrade(images, rng)
    if settings.dropout and rng.random() < 0.3:
        kept = (rng.random((_DROPOUT_CELLS, _DROPOUT_CELLS)) >= settings.dropout).astype(np.uint8)
        images = [
            image * cv2.resize(kept, image.shape[:2], interpolation=cv2.INTER_NEAREST)[..., None] for image in images
        ]
    zoom, across, down = rng.uniform(*settings.zoom), rng.random(), rng.random()
    return [View.of(image, zoom, across, down) for image in images]


def _slant(image: Image, degrees: float, shear: float) -> Image:
    """Shear and then rotate, both about the centre."""
    side = len(image)
    shearing = np.array([[1, 0, 0], [shear, 1, -shear * side / 2], [0, 0, 1]])
    matrix = cv2.getRotationMatrix2D((side / 2, side / 2), degrees, 1) @ shearing
    return as_image(cv2.warpAffine(image, matrix, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT))
