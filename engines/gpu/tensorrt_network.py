"""A bundle's network as a TensorRT engine."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt

from facesieve.engines.bundle import ModelError, Network
from facesieve.engines.engine_cache import cached_engine
from facesieve.engines.gpu.batching import Inputs
from facesieve.engines.gpu.cuda_graph import CudaGraph
from facesieve.engines.gpu.tensorrt_build import build_engine
from facesieve.kernels.cuda import CudaGpu
from facesieve.kernels.device import DeviceArray

_LOGGER = tensorrt.Logger(tensorrt.Logger.ERROR)
_RUNTIME = tensorrt.Runtime(_LOGGER)


class TensorRtNetwork:
    def __init__(self, gpu: CudaGpu, folder: Path, network: Network) -> None:
        self._gpu = gpu
        self._engine = cached_engine(
            folder,
            network,
            (gpu.name, gpu.capability, tensorrt.__version__),
            lambda: build_engine(tensorrt, _LOGGER, folder, network),
            _RUNTIME.deserialize_cuda_engine,
        )
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        self._inputs = [name for name in names if self._engine.get_tensor_mode(name) == tensorrt.TensorIOMode.INPUT]
        (self._output,) = set(names) - set(self._inputs)
        self._context = self._new_context()

    def __call__(self, inputs: Inputs) -> DeviceArray:
        return self._bind(self._context, inputs)()

    def record(self, inputs: Inputs) -> Callable[[], DeviceArray]:
        run = self._bind(self._new_context(), inputs)  # a graph holds its context's shapes and addresses
        output = run()  # the first run after a change of shape does work that cannot be recorded
        graph = CudaGraph(self._gpu, run)

        def replay() -> DeviceArray:
            graph.launch()
            return output

        return replay

    def _new_context(self) -> Any:
        """With no memory of its own, which would be sized for the largest shape."""
        return self._engine.create_execution_context(tensorrt.ExecutionContextAllocationStrategy.USER_MANAGED)

    def _bind(self, context: Any, inputs: Inputs) -> Callable[[], DeviceArray]:
        for name, array in zip(self._inputs, inputs, strict=True):
            if not (context.set_input_shape(name, array.shape) and context.set_tensor_address(name, array.pointer)):
                raise ModelError(f"the TensorRT engine does not take {name} of the shape {array.shape}")
        output = self._gpu.empty(tuple(context.get_tensor_shape(self._output)), np.float32)
        context.set_tensor_address(self._output, output.pointer)
        scratch = self._gpu.empty((context.update_device_memory_size_for_shapes(),), np.uint8)

        def run() -> DeviceArray:
            context.set_device_memory(scratch.pointer, scratch.nbytes)
            if not context.execute_async_v3(self._gpu.stream.handle):
                raise RuntimeError("TensorRT could not run the engine")
            return output

        return run
