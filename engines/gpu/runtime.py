"""A GPU's runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from facesieve.engines.bundle import Network
from facesieve.engines.gpu.batching import BatchingEngine, GpuNetwork
from facesieve.kernels.device import Array, on_host

if TYPE_CHECKING:
    from facesieve.kernels.cuda import CudaGpu

Library = Literal["tensorrt", "torch"]
LARGEST_BATCH = {"yolo": 64, "icaps": 512, "cgn": 512, "reviewer": 128}


@dataclass(frozen=True)
class GpuRuntime:
    gpu: CudaGpu
    library: Library

    @property
    def name(self) -> str:
        return f"{self.library} {import_module(self.library).__version__} on {self.gpu.name}"

    def engine(self, folder: Path, network: Network, usual: Sequence[Sequence[Array]]) -> BatchingEngine:
        loaded: GpuNetwork
        if self.library == "tensorrt":
            from facesieve.engines.gpu.tensorrt_network import TensorRtNetwork

            loaded = TensorRtNetwork(self.gpu, folder, network)
        else:
            from facesieve.engines.gpu.torch_network import TorchNetwork

            loaded = TorchNetwork(self.gpu, folder, network)
        examples = [[self.gpu.upload(on_host(array)) for array in inputs] for inputs in usual]
        return BatchingEngine(self.gpu, loaded, examples, LARGEST_BATCH[network.architecture])
