"""CUDA graphs, which PyCUDA does not offer."""

from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from facesieve.kernels.cuda import CudaGpu


class CudaGraph:
    """What `work` queues on this thread's stream, to be launched again as one. It keeps `work`, and so its memory."""

    def __init__(self, gpu: CudaGpu, work: Callable[[], object]) -> None:
        self._gpu, self._work = gpu, work
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _checked(*driver.cuStreamBeginCapture(gpu.stream.handle, mode))
        try:
            work()
        finally:
            ended = driver.cuStreamEndCapture(gpu.stream.handle)
        graph = _checked(*ended)
        self._graph = _checked(*driver.cuGraphInstantiate(graph, 0))
        _checked(*driver.cuGraphDestroy(graph))

    def launch(self) -> None:
        _checked(*driver.cuGraphLaunch(self._graph, self._gpu.stream.handle))


def _checked(status: Any, result: Any = None) -> Any:
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU has no room for a CUDA graph")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"a CUDA graph failed with {status.name}")
    return result
