"""One network, shared by a worker's threads. What they ask of it at the same time runs as one batch."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from facesieve.kernels.device import Array, DeviceArray, Gpu

Inputs = Sequence[DeviceArray]
_Shapes = tuple[tuple[int, ...], ...]
_SMALLEST_GRAPH = 4


class GpuNetwork(Protocol):
    """Works on the calling thread's stream. Raises `MemoryError` if a batch is too large."""

    def __call__(self, inputs: Inputs) -> DeviceArray: ...

    def record(self, inputs: Inputs) -> Callable[[], DeviceArray]:
        """A CUDA graph that runs on whatever `inputs` hold at the time."""


@dataclass(eq=False)
class _Request:
    inputs: Inputs
    output: DeviceArray | None = None


def _row_shapes(inputs: Inputs) -> _Shapes:
    return tuple(array.shape[1:] for array in inputs)


class BatchingEngine:
    """The usual shapes are recorded as CUDA graphs now, since no other thread may use the GPU while one is recorded."""

    precision = "fp16"

    def __init__(self, gpu: Gpu, network: GpuNetwork, usual: Sequence[Inputs], largest: int) -> None:
        self._gpu, self._network, self._largest = gpu, network, largest
        self._waiting: deque[_Request] = deque()
        self._lock = threading.Lock()
        self._graphs: dict[tuple[_Shapes, int], tuple[Inputs, Callable[[], DeviceArray]]] = {}
        for example in usual:
            size = _SMALLEST_GRAPH
            while size <= self._largest:
                try:
                    inputs = [self._joined([array[:1]] * size) for array in example]
                    self._graphs[_row_shapes(example), size] = inputs, network.record(inputs)
                except MemoryError:
                    self._largest = size // 2
                size *= 2

    def __call__(self, *inputs: Array) -> DeviceArray:
        request = _Request([array if isinstance(array, DeviceArray) else self._gpu.upload(array) for array in inputs])
        self._gpu.synchronize()  # another thread's stream may be the one to read them
        self._waiting.append(request)
        with self._lock:
            if request.output is None:
                self._serve(request)
        assert request.output is not None
        return request.output

    def _serve(self, own: _Request) -> None:
        """If this fails, the other requests are still waiting, and their own threads try again."""
        served = [other for other in self._waiting.copy() if _row_shapes(other.inputs) == _row_shapes(own.inputs)]
        try:
            output = self._run([self._joined(parts) for parts in zip(*(one.inputs for one in served), strict=True)])
        except BaseException:
            self._waiting.remove(own)
            raise
        for request in served:
            count = len(request.inputs[0])
            request.output, output = output[:count], output[count:]
            self._waiting.remove(request)

    def _run(self, inputs: Inputs) -> DeviceArray:
        outputs, done = [], 0
        while done < len(inputs[0]):
            part = [array[done : done + self._largest] for array in inputs]
            try:
                outputs.append(self._once(part))
                done += len(part[0])
            except MemoryError:
                if len(part[0]) == 1:
                    raise
                self._largest = len(part[0]) // 2
        output = self._joined(outputs)
        self._gpu.synchronize()
        return output

    def _once(self, inputs: Inputs) -> DeviceArray:
        count = len(inputs[0])
        size = max(_SMALLEST_GRAPH, 1 << (count - 1).bit_length())
        if (graph := self._graphs.get((_row_shapes(inputs), size))) is None:
            output = self._network(inputs)
        else:
            for slot, array in zip(graph[0], inputs, strict=True):
                slot.fill_from([array])
            output = graph[1]()[:count]
        return self._gpu.empty(output.shape, output.dtype).fill_from([output])  # the network reuses its own memory

    def _joined(self, parts: Sequence[DeviceArray]) -> DeviceArray:
        if len(parts) == 1:
            return parts[0]
        return self._gpu.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype).fill_from(parts)
