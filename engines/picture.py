"""What detectors and classifiers need of a decoded picture."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.boxes import Region
from facesieve.kernels.resample import resample


class Picture(Protocol):
    """Upright and with square pixels, as a player shows it. Only the parts that are viewed get converted."""

    @property
    def width(self) -> int: ...

    @property
    def height(self) -> int: ...

    def view(self, region: Region, width: int, height: int) -> NDArray[np.uint8]:
        """`region` as RGB, scaled to width x height."""


@dataclass(frozen=True)
class RgbPicture:
    rgb: NDArray[np.uint8]

    @property
    def width(self) -> int:
        return int(self.rgb.shape[1])

    @property
    def height(self) -> int:
        return int(self.rgb.shape[0])

    def view(self, region: Region, width: int, height: int) -> NDArray[np.uint8]:
        return resample(self.rgb, region, width, height)
