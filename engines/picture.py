"""What detectors and classifiers need of a decoded picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from facesieve.kernels.boxes import Region
from facesieve.kernels.device import Array, Gpu, on_host
from facesieve.kernels.resample import Image, resample
from facesieve.kernels.views import Frame, cut_views


class Picture(Protocol):
    """Upright and with square pixels, as a player shows it. Only the parts that are viewed get converted."""

    @property
    def width(self) -> int: ...

    @property
    def height(self) -> int: ...

    def view(self, region: Region, width: int, height: int) -> Image:
        """`region` as RGB, scaled to width x height."""


@dataclass(frozen=True)
class RgbPicture:
    rgb: Image

    @property
    def width(self) -> int:
        return int(self.rgb.shape[1])

    @property
    def height(self) -> int:
        return int(self.rgb.shape[0])

    def view(self, region: Region, width: int, height: int) -> Image:
        return resample(self.rgb, region, width, height)


@dataclass(frozen=True)
class FramePicture:
    """A frame that a decoder left on its device."""

    frame: Frame
    width: int
    height: int

    def part(self, region: Region) -> tuple[Frame, Region]:
        return self.frame, region.scaled(1 / self.width, 1 / self.height)

    def view(self, region: Region, width: int, height: int) -> Image:
        return on_host(cut_views([self.part(region)], width, height)[0])


def views(requests: Sequence[tuple[Picture, Region]], width: int, height: int, gpu: Gpu | None) -> Array:
    """A batch of views, on `gpu` if there is one. Of a frame in the host's memory, only the view is uploaded."""
    parts = [picture.part(region) for picture, region in requests if isinstance(picture, FramePicture)]
    if len(parts) == len(requests):
        return cut_views(parts, width, height)
    batch = np.stack([picture.view(region, width, height) for picture, region in requests])
    return gpu.upload(batch) if gpu else batch
