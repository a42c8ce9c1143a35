"""Arrays in a GPU's memory. A kernel's function runs its `.cu` file on one of these, and its twin on a NumPy array."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Gpu(ABC):
    """Each thread has a stream of its own. Work is queued on the calling thread's, in order."""

    @abstractmethod
    def allocate(self, size: int) -> tuple[int, object]:
        """An address, and what keeps it valid. Raises `MemoryError` when there is no room."""

    @abstractmethod
    def write(self, pointer: int, array: NDArray[Any]) -> None: ...

    @abstractmethod
    def read(self, array: NDArray[Any], pointer: int) -> None:
        """Returns once `array` is filled."""

    @abstractmethod
    def copy(self, target: int, source: int, size: int) -> None: ...

    @abstractmethod
    def run(
        self, file: str, kernel: str, blocks: tuple[int, int], threads: int, arguments: list[np.generic]
    ) -> None: ...

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the calling thread's stream."""

    def launch(self, kernel: str, blocks: tuple[int, int], threads: int, *arguments: DeviceArray | float) -> None:
        """Start `kernel`, named as file.function. Its parameters are pointers, ints and floats."""
        if min(blocks) > 0:
            file, function = kernel.split(".")
            self.run(file, function, blocks, threads, [_as_parameter(argument) for argument in arguments])

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> DeviceArray:
        pointer, owner = self.allocate(max(1, math.prod(shape) * np.dtype(dtype).itemsize))
        return DeviceArray(self, pointer, tuple(shape), np.dtype(dtype), owner)

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        there = self.empty(array.shape, array.dtype)
        if array.size:
            self.write(there.pointer, np.ascontiguousarray(array))
        return there

    def borrow(self, tensor: Any) -> DeviceArray:
        """The memory of another library's contiguous array, such as DALI's or PyTorch's."""
        about = tensor.__cuda_array_interface__
        return DeviceArray(self, about["data"][0], tuple(about["shape"]), np.dtype(about["typestr"]), tensor)


def _as_parameter(argument: DeviceArray | float) -> np.generic:
    if isinstance(argument, DeviceArray):
        return np.uint64(argument.pointer)
    return np.float32(argument) if isinstance(argument, float) else np.int32(argument)


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """Contiguous. It can be indexed and sliced along its first axis."""

    gpu: Gpu
    pointer: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    owner: object

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        return {"shape": self.shape, "typestr": self.dtype.str, "data": (self.pointer, False), "version": 2}

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | slice) -> DeviceArray:
        rows, row = range(len(self))[index], self.shape[1:]
        if isinstance(rows, range) and rows.step != 1:
            raise ValueError("a device array cannot be sliced in steps")
        first, shape = (rows.start, (len(rows), *row)) if isinstance(rows, range) else (rows, row)
        pointer = self.pointer + first * math.prod(row) * self.dtype.itemsize
        return DeviceArray(self.gpu, pointer, shape, self.dtype, self.owner)

    def __iter__(self) -> Iterator[DeviceArray]:
        return (self[index] for index in range(len(self)))

    def reshape(self, *shape: int) -> DeviceArray:
        if math.prod(shape) != math.prod(self.shape):
            raise ValueError(f"{self.shape} cannot become {shape}")
        return DeviceArray(self.gpu, self.pointer, shape, self.dtype, self.owner)

    def fill_from(self, parts: Sequence[DeviceArray]) -> DeviceArray:
        """Copy `parts` to its start, one after another. Parts that lie side by side go in one copy."""
        runs: list[list[int]] = []
        for index, part in enumerate(parts):
            if runs and sum(runs[-1]) == part.pointer and part.owner is parts[index - 1].owner:
                runs[-1][1] += part.nbytes
            else:
                runs.append([part.pointer, part.nbytes])
        if sum(size for _, size in runs) > self.nbytes:
            raise ValueError(f"the parts do not fit in {self.shape}")
        target = self.pointer
        for source, size in runs:
            self.gpu.copy(target, source, size)
            target += size
        return self


Array = NDArray[Any] | DeviceArray


def on_host(array: Array) -> NDArray[Any]:
    if not isinstance(array, DeviceArray):
        return array
    here = np.empty(array.shape, array.dtype)
    if here.size:
        array.gpu.read(here, array.pointer)
    return here


def stack(rows: Sequence[Array]) -> Array:
    """`rows` are all on one device, and alike in shape."""
    there = [row for row in rows if isinstance(row, DeviceArray)]
    if not there:
        return np.stack([on_host(row) for row in rows])
    return there[0].gpu.empty((len(rows), *there[0].shape), there[0].dtype).fill_from(there)
