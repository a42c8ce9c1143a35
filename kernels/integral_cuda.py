import numpy as np

from facesieve.kernels import integral
from facesieve.kernels.device import DeviceArray

_WARPS = 4


def integral_images(grey):
    return _launch(grey) if isinstance(grey, DeviceArray) else integral.integral_images(grey)


def _launch(grey: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    gpu, (count, height, width) = grey.gpu, grey.shape
    strips = -(-width // 32)
    before = gpu.empty((count * height, strips, 2), np.uint32)
    sums, squares = (gpu.empty((count, height + 1, width + 1), np.int64) for _ in range(2))
    gpu.launch("integral.row_sums", (-(-count * height // _WARPS), 1), 32 * _WARPS, grey, count * height, width, before)
    blocks = (-(-count * strips // _WARPS), 1)
    gpu.launch("integral.tables", blocks, 32 * _WARPS, grey, before, count, height, width, sums, squares)
    return sums, squares
