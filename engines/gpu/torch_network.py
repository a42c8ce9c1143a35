"""A bundle's network in PyTorch, in float16, for a GPU without TensorRT."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from facesieve.engines.bundle import Network
from facesieve.engines.gpu.batching import Inputs
from facesieve.engines.networks.loading import load_network
from facesieve.kernels.cuda import CudaGpu
from facesieve.kernels.device import DeviceArray


class TorchNetwork:
    def __init__(self, gpu: CudaGpu, folder: Path, network: Network) -> None:
        self._gpu, self._module = gpu, load_network(folder, network).requires_grad_(False)
        for block in list(self._module.modules()):
            if isinstance(block, nn.Sequential) and [type(layer) for layer in block][:2] == [nn.Conv2d, nn.BatchNorm2d]:
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var, arg-type]
        for layer in self._module.cuda().modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._memory = torch.cuda.graph_pool_handle()  # graphs run one at a time, so they can share
        torch.cuda.synchronize()

    def __call__(self, inputs: Inputs) -> DeviceArray:
        with self._working():
            return self._gpu.borrow(self._forward(inputs))

    def record(self, inputs: Inputs) -> Callable[[], DeviceArray]:
        self(inputs)  # libraries choose their kernels on first use, which cannot be recorded
        graph = torch.cuda.CUDAGraph()
        with self._working() as stream, torch.cuda.graph(graph, self._memory, stream):
            output = self._gpu.borrow(self._forward(inputs))

        def replay() -> DeviceArray:
            with self._working():
                graph.replay()
            return output

        return replay

    def _forward(self, inputs: Inputs) -> Tensor:
        with torch.autocast("cuda", torch.float16, cache_enabled=False):
            output: Tensor = self._module(*(torch.as_tensor(array, device="cuda") for array in inputs))
        return output.float().contiguous()

    @contextlib.contextmanager
    def _working(self) -> Iterator[torch.cuda.Stream]:
        stream = torch.cuda.ExternalStream(self._gpu.stream.handle)  # type: ignore[no-untyped-call]
        try:
            with torch.cuda.stream(stream):
                yield stream
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from error
