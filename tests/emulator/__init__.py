"""A `Gpu` that runs the unchanged .cu files on the CPU."""

import ctypes
import re
import subprocess
import threading
from pathlib import Path

import numpy as np

from facesieve import kernels
from facesieve.kernels.device import Gpu

SOURCES = Path(kernels.__file__).parent
_GUARD = 256


class EmulatedGpu(Gpu):
    """New memory holds junk, and so do margins round it, which must still hold it after each kernel."""

    def __init__(self, folder):
        self._folder, self._libraries, self._lock = folder, {}, threading.Lock()
        self._blocks = {}

    def allocate(self, size):
        block = np.full(size + 2 * _GUARD, 0xA5, np.uint8)
        self._blocks = {**dict(list(self._blocks.items())[-15:]), block.ctypes.data: block}
        return block.ctypes.data + _GUARD, block

    def write(self, pointer, array):
        self.copy(pointer, array.ctypes.data, array.nbytes)

    def read(self, array, pointer):
        self.copy(array.ctypes.data, pointer, array.nbytes)

    def copy(self, target, source, size):
        ctypes.memmove(target, source, size)

    def synchronize(self):
        pass

    def run(self, file, kernel, blocks, threads, arguments):
        assert threads % 32 == 0 and threads <= 1024 and blocks[1] < 65536
        values = [np.array(argument) for argument in arguments]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with self._lock:
            launch = getattr(self._library(file), f"launch_{kernel}")
            launch.restype = ctypes.c_bool
            assert launch((ctypes.c_uint * 3)(*blocks, threads), pointers, bytes(value.nbytes for value in values))
        for block in self._blocks.values():
            assert (block[:_GUARD] == 0xA5).all() and (block[-_GUARD:] == 0xA5).all(), f"{kernel} wrote out of bounds"

    def _library(self, file):
        if file not in self._libraries:
            source, library = SOURCES / f"{file}.cu", self._folder / f"{file}.so"
            exports = "".join(f"EXPORT({name})" for name in re.findall(r"__global__ void (\w+)", source.read_text()))
            text = f'#include "{Path(__file__).with_name("cuda.h")}"\n#include "{source}"\n{exports}'
            options = ["-std=c++17", "-O2", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-fPIC"]
            subprocess.run(["g++", *options, "-xc++", "-", "-o", library], input=text, text=True, check=True)
            self._libraries[file] = ctypes.CDLL(library)
        return self._libraries[file]
