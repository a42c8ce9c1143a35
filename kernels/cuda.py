"""The first visible NVIDIA GPU, through PyCUDA. The kernels are compiled with nvcc on first use, and cached."""

import atexit
import contextlib
import threading
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from pycuda import compiler, driver, tools

from facesieve.kernels.device import Gpu

_NON_BLOCKING = 1  # a stream that does not wait for the default one


class _Lane:
    """A thread's stream and memory. Freed memory is reused on that stream alone, so queued work can still read it."""

    def __init__(self) -> None:
        self.stream = driver.Stream(_NON_BLOCKING)
        self.memory = tools.DeviceMemoryPool()


class CudaGpu(Gpu):
    """Ready for the thread that makes it. Any other thread works inside `with gpu.attached():`."""

    def __init__(self, cache: Path) -> None:
        driver.init()
        device = driver.Device(0)
        self.name: str = device.name()
        self.capability = "sm_{}{}".format(*device.compute_capability())
        self._context = device.retain_primary_context()  # the one that DALI, TensorRT and PyTorch use
        self._context.push()
        atexit.register(self._context.pop)
        self._thread = threading.local()
        self._thread.lane = _Lane()
        with FileLock(cache / "kernels.lock"):
            self._modules = {
                source.stem: driver.module_from_buffer(
                    compiler.compile(source.read_text(), no_extern_c=True, arch=self.capability, cache_dir=str(cache))
                )
                for source in Path(__file__).parent.glob("*.cu")
            }
        self._functions: dict[tuple[str, str], Any] = {}

    @contextlib.contextmanager
    def attached(self) -> Any:
        self._context.push()
        try:
            self._thread.lane = _Lane()
            yield
        finally:
            self._thread.lane = None
            self._context.pop()

    @property
    def stream(self) -> Any:
        return self._thread.lane.stream

    def allocate(self, size: int) -> tuple[int, object]:
        try:
            block = self._thread.lane.memory.allocate(size)
        except driver.MemoryError as error:
            raise MemoryError(f"the GPU has no room for {size:,} bytes") from error
        return int(block), block

    def write(self, pointer: int, array: NDArray[Any]) -> None:
        driver.memcpy_htod_async(pointer, array.reshape(-1).view(np.uint8), self.stream)

    def read(self, array: NDArray[Any], pointer: int) -> None:
        self.synchronize()  # which lets other threads run while it waits
        driver.memcpy_dtoh_async(array, pointer, self.stream)
        self.synchronize()

    def copy(self, target: int, source: int, size: int) -> None:
        driver.memcpy_dtod_async(target, source, size, self.stream)

    def run(self, file: str, kernel: str, blocks: tuple[int, int], threads: int, arguments: list[np.generic]) -> None:
        if (function := self._functions.get((file, kernel))) is None:
            function = self._modules[file].get_function(kernel).prepare([type(argument) for argument in arguments])
            self._functions[file, kernel] = function
        function.prepared_async_call(blocks, (threads, 1, 1), self.stream, *arguments)

    def synchronize(self) -> None:
        self.stream.synchronize()
