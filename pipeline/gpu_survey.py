"""What this machine has of the GPU path. The driver is asked in a child process, so the supervisor never holds CUDA."""

import os
import shutil
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path

from facesieve.engines.gpu.runtime import Library
from facesieve.pipeline.child import Child

_PATIENCE_SECONDS = 60
_INSTALL = "install facesieve with its extra `gpu`"


@dataclass(frozen=True)
class Card:
    id: str  # as CUDA_VISIBLE_DEVICES names it
    name: str
    memory_bytes: int


@dataclass(frozen=True)
class GpuSurvey:
    missing: str | None = None  # why no GPU can be used
    cards: list[Card] = field(default_factory=list)
    library: Library = "tensorrt"
    dali: bool = False

    def __str__(self) -> str:
        if self.missing:
            return f"no GPU is used: {self.missing}"
        decoder = "DALI decodes" if self.dali else "PyAV decodes, as DALI is not installed"
        runs = "TensorRT" if self.library == "tensorrt" else "PyTorch, as TensorRT is not installed"
        return f"{', '.join(card.name for card in self.cards)}; {decoder}; the networks run on {runs}"


def survey_gpus() -> GpuSurvey:
    if not find_spec("pycuda"):
        return GpuSurvey(f"PyCUDA is not installed; {_INSTALL}")
    child = Child(__name__)
    try:
        with child.connections[0] as connection:
            cards = connection.recv() if connection.poll(_PATIENCE_SECONDS) else "NVIDIA's driver does not answer"
    except EOFError:
        cards = "NVIDIA's driver crashed when it was asked for its GPUs"
    finally:
        child.kill()
    if isinstance(cards, str):
        return GpuSurvey(cards)
    if not shutil.which("nvcc"):
        return GpuSurvey("nvcc, which compiles the kernels, is not on the PATH; install the CUDA toolkit")
    if not (find_spec("tensorrt") or _torch_has_cuda()) or not find_spec("onnx"):
        return GpuSurvey(f"neither TensorRT nor PyTorch for CUDA is installed with onnx; {_INSTALL}")
    dali = bool(find_spec("nvidia") and find_spec("nvidia.dali"))
    return GpuSurvey(None, cards, "tensorrt" if find_spec("tensorrt") else "torch", dali)


def _torch_has_cuda() -> bool:
    """Told from its files, since importing it takes seconds."""
    spec = find_spec("torch")
    return bool(spec and spec.origin and (Path(spec.origin).parent / "lib" / "libtorch_cuda.so").exists())


def _cards() -> list[Card] | str:
    try:
        from pycuda import driver

        driver.init()
        devices = [driver.Device(index) for index in range(driver.Device.count())]
    except Exception as error:  # no driver, one too old, or no GPU
        return f"NVIDIA's driver offers no GPU ({error})"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    ids = visible.split(",") if visible else map(str, range(len(devices)))
    cards = [Card(id.strip(), device.name(), device.total_memory()) for id, device in zip(ids, devices, strict=False)]
    return cards or "NVIDIA's driver offers no GPU"


if __name__ == "__main__":
    from facesieve.pipeline import gpu_survey  # under its own name, by which the supervisor unpickles its classes

    Connection(int(sys.argv[1])).send(gpu_survey._cards())
