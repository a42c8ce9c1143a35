"""Many views of RGB frames at once: cut, scaled, turned upright and corrected in colour."""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.kernels.boxes import Region
from facesieve.kernels.device import Array, DeviceArray, on_host
from facesieve.kernels.resample import Image, reading, resample

_VIEW = struct.Struct("Q7i4f36s")  # as resample.cu declares it
_THREADS = 256
_COLOUR_BITS = 14
_SAME_COLOUR = np.eye(3, dtype=np.int32) << _COLOUR_BITS


class Orientation(NamedTuple):
    """Whether to swap the stored axes, and then to mirror x and y, to get what a player shows."""

    swapped: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    def stored(self, shares: Region, width: int, height: int) -> tuple[Region, int, int]:
        """The same view of the frame as it is stored. Regions are in shares of the picture's width and height."""
        x, y, across, down = shares
        x, y = (1 - x - across if self.mirror_x else x), (1 - y - down if self.mirror_y else y)
        return (
            (Region(y, x, down, across), height, width) if self.swapped else (Region(x, y, across, down), width, height)
        )

    def view(self, cut: Callable[[Region, int, int], Image], shares: Region, width: int, height: int) -> Image:
        """An upright view, where `cut` gives views of the stored frame."""
        rgb = cut(*self.stored(shares, width, height))
        if self.swapped:
            rgb = np.asarray(cv2.transpose(rgb), np.uint8)
        if self.mirror_x or self.mirror_y:
            rgb = np.asarray(cv2.flip(rgb, -1 if self.mirror_x and self.mirror_y else int(self.mirror_x)), np.uint8)
        return rgb


class Frame(NamedTuple):
    pixels: Array  # uint8 (height, width, 3)
    orientation: Orientation = Orientation()
    colour: NDArray[np.int32] | None = None  # what `colour_map` makes of the map to true RGB


def colour_map(matrix: NDArray[np.floating]) -> NDArray[np.int32]:
    return np.asarray(np.rint(matrix * 2**_COLOUR_BITS), np.int32)


WHOLE = Region(0, 0, 1, 1)


def cut_views(requests: Sequence[tuple[Frame, Region]], width: int, height: int) -> Array:
    """(n, height, width, 3), on the frames' device. Regions are in shares of the upright frame."""
    first = requests[0][0].pixels
    if not isinstance(first, DeviceArray):
        return np.stack([_view(frame, shares, width, height) for frame, shares in requests])
    gpu = first.gpu
    views = b"".join(_described(frame, shares, width, height) for frame, shares in requests)
    out = gpu.empty((len(requests), height, width, 3), np.uint8)
    blocks = (len(requests), -(-width * height // _THREADS))
    gpu.launch("resample.cut", blocks, _THREADS, gpu.upload(np.frombuffer(views, np.uint8)), width, height, out)
    gpu.synchronize()  # a decoder takes its frames back as soon as they are dropped
    return out


def _view(frame: Frame, shares: Region, width: int, height: int) -> Image:
    pixels = on_host(frame.pixels)

    def cut(shares: Region, width: int, height: int) -> Image:
        return resample(pixels, shares.scaled(pixels.shape[1], pixels.shape[0]), width, height)

    rgb = frame.orientation.view(cut, shares, width, height)
    if frame.colour is None:
        return rgb
    return np.asarray(((rgb @ frame.colour.T + 2**_COLOUR_BITS // 2) >> _COLOUR_BITS).clip(0, 255), np.uint8)


def _described(frame: Frame, shares: Region, width: int, height: int) -> bytes:
    assert isinstance(frame.pixels, DeviceArray)
    rows, columns, _ = frame.pixels.shape
    shares, width, height = frame.orientation.stored(shares, width, height)
    part = reading((rows, columns), shares.scaled(columns, rows), width, height)
    return _VIEW.pack(
        frame.pixels.pointer + 3 * (part.rows.start * columns + part.columns.start),
        3 * columns,
        *((run.stop - run.start) >> part.halvings for run in (part.columns, part.rows)),
        part.halvings,
        *frame.orientation,
        *part.placement,
        (_SAME_COLOUR if frame.colour is None else frame.colour).tobytes(),
    )
