"""Runs cascade.cu."""

from collections.abc import Iterator

import numpy as np

from facesieve.kernels.cascade import STRIDE, Cascade
from facesieve.kernels.device import DeviceArray, on_host
from facesieve.kernels.haar import WINDOW, Ints
from facesieve.kernels.integral import integral_images
from facesieve.kernels.pyramid import BORDER, STEPS, UNIT

_THREADS = 128
_USUAL_HITS = 1024  # in a picture


def launch_cascade(pictures: DeviceArray, cascade: Cascade) -> list[Ints]:
    """What `cascade_hits` gives for each of these RGB pictures."""
    gpu, count = pictures.gpu, len(pictures)
    tables = [gpu.upload(array) for array in (cascade.features, cascade.votes, cascade.stage_ends, cascade.thresholds)]
    room, total = 0, _USUAL_HITS * count
    while total > room:
        room, found = total, gpu.upload(np.zeros(1, np.int32))
        hits = gpu.empty((room, 5), np.int32)
        for number, level in enumerate(_pyramid(pictures)):
            _, height, width = level.shape
            windows = ((height - WINDOW) // STRIDE + 1) * ((width - WINDOW) // STRIDE + 1)
            where, stages = (*integral_images(level), height, width, number), len(cascade.thresholds)
            blocks = (-(-windows // _THREADS), count)
            gpu.launch("cascade.scan", blocks, _THREADS, *where, *tables, stages, hits, room, found)
        total = int(on_host(found)[0])
    rows = on_host(hits[:total])
    rows = rows[np.lexsort(rows.T[::-1])]
    return np.split(rows[:, 1:], np.searchsorted(rows[:, 0], np.arange(1, count)))


def _pyramid(pictures: DeviceArray) -> Iterator[DeviceArray]:
    gpu, (count, height, width, _) = pictures.gpu, pictures.shape

    def made(kernel: str, rows: int, columns: int, *arguments: DeviceArray | int) -> DeviceArray:
        result = gpu.empty((count, rows, columns), np.uint8)
        gpu.launch(f"cascade.{kernel}", (-(-rows * columns // _THREADS), count), _THREADS, *arguments, result)
        return result

    octave = made("luma", height, width, pictures, height * width)
    while True:
        for step in STEPS:
            rows, columns = (side * UNIT // step + 2 * BORDER for side in (height, width))
            if min(rows, columns) < WINDOW:
                return
            yield made("interpolate", rows, columns, octave, height, width, step, rows, columns)
        octave = made("halve", height // 2, width // 2, octave, height, width)
        height, width = height // 2, width // 2
