"""What runs a bundle's graphs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from facesieve.engines.bundle import Network
from facesieve.kernels.device import Array, Gpu


class Engine(Protocol):
    """One graph. It takes a batch on its runtime's device, and leaves its float32 output there."""

    @property
    def precision(self) -> str: ...

    def __call__(self, *inputs: Array) -> Array: ...


class Runtime(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def gpu(self) -> Gpu | None: ...

    def engine(self, folder: Path, network: Network, usual: Sequence[Sequence[Array]]) -> Engine:
        """`usual` holds inputs of the shapes that it will mostly be given, but for the batch's size."""


def cpu_runtime(precision: str | None = None) -> Runtime:
    from facesieve.engines.cpu_runtime import CpuRuntime  # a GPU's worker need not load OpenVINO

    return CpuRuntime(precision)
