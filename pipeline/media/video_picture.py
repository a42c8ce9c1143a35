"""A decoded frame as a `Picture`. Views are cut from its planes, so the whole frame is never converted or turned."""

import re
from typing import Any

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from facesieve.kernels.boxes import Region
from facesieve.kernels.resample import resample
from facesieve.kernels.views import Orientation
from facesieve.pipeline.media.colour import to_rgb

_PLANAR = re.compile(r"yuv[ja]?4\d\dp(\d+le)?")


class VideoPicture:
    def __init__(self, frame: av.VideoFrame, pixel_aspect: float) -> None:
        self.orientation = _orientation(frame)
        shown = (max(1, round(frame.width * pixel_aspect)), frame.height)
        self.width, self.height = shown[::-1] if self.orientation.swapped else shown
        if not _PLANAR.fullmatch(frame.format.name):
            frame = frame.reformat(format="rgb24", threads=1)
        self._frame = frame

    def view(self, region: Region, width: int, height: int) -> NDArray[np.uint8]:
        return self.orientation.view(self._stored_view, region.scaled(1 / self.width, 1 / self.height), width, height)

    def _stored_view(self, shares: Region, width: int, height: int) -> NDArray[np.uint8]:
        """A region of the frame as it is stored, given in shares of its width and height."""
        frame = self._frame
        if frame.format.name == "rgb24":
            return resample(
                np.asarray(frame.to_ndarray(), np.uint8), shares.scaled(frame.width, frame.height), width, height
            )
        bits = frame.format.components[0].bits
        views: list[NDArray[Any]] = []
        for plane in frame.planes[:3]:
            pixels = _array(plane, np.uint8 if bits == 8 else np.uint16).reshape(plane.height, -1)
            # By the subsampling and not by the plane's size, which is rounded up when the frame's is odd.
            size = (frame.width / round(frame.width / plane.width), frame.height / round(frame.height / plane.height))
            pixels, region = pixels[:, : plane.width], shares.scaled(*size)
            if not views:
                combed = frame.interlaced_frame and _is_combed(pixels, region)
            if combed:  # one field alone: its line n lies where the frame's line 2n does
                pixels, region = pixels[::2], Region(region.x, (region.y + 0.5) / 2, region.width, region.height / 2)
            views.append(resample(pixels, region, width, height))
        full_range = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
        return to_rgb(np.asarray(cv2.merge(views), views[0].dtype), bits, frame.colorspace, full_range, frame.color_trc)


def _array(buffer: Any, kind: type[np.generic]) -> NDArray[Any]:
    """PyAV's types do not say that they are buffers."""
    return np.frombuffer(buffer, kind)


def _is_combed(luma: NDArray[Any], region: Region) -> bool:
    """Whether the two fields show different moments here. Where nothing moved, both together hold more detail."""
    x, y, width, height = (round(value) for value in region)
    part = luma[max(y, 0) : y + height, max(x, 0) : x + width : max(1, width // 64)]
    # In a whole picture, lines differ about half as much from their neighbours as from the lines beyond those.
    return (
        len(part) > 4
        and part.size > 0
        and cv2.norm(part[1:], part[:-1], cv2.NORM_L1) > 0.8 * cv2.norm(part[2:], part[:-2], cv2.NORM_L1)
    )


def _orientation(frame: av.VideoFrame) -> Orientation:
    matrix = frame.side_data.get(Type.DISPLAYMATRIX)
    if matrix is None:
        return Orientation()
    # A stored point (p, q) is shown at (a p + c q, b p + d q).
    a, b, _, c, d = (int(value) for value in _array(matrix, np.int32)[:5])
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)
