"""Runs a bundle's graphs on one CPU core with OpenVINO, at the lowest precision that the CPU and the bundle offer."""

import functools
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesieve.engines.base_weights import BASE_PREFIX, base_tensors
from facesieve.engines.bundle import Network
from facesieve.engines.engine_cache import cached_engine
from facesieve.kernels.device import Array, on_host

# Importing openvino imports its model converter, which reports its use over the network. We convert nothing, and
# openvino does without it when it cannot be imported. The user's own later import of it is not affected.
_CONVERTER = "openvino.tools.ovc"
sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
import openvino  # noqa: E402

if sys.modules[_CONVERTER] is None:
    del sys.modules[_CONVERTER]

_ONE_CORE = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}
# Pictures in one call: enough to spread the cost of the call, few enough that the maps stay in the core's cache.
_BATCH = {"yolo": 1, "icaps": 8, "cgn": 8, "reviewer": 4}


@functools.cache
def _core() -> Any:
    return openvino.Core()


def float_precision(architecture: str) -> str:
    """The capsule graph network's k-means and neighbours turn on closer comparisons than bfloat16 can make."""
    native = "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return "bf16" if native and architecture != "cgn" else "f32"


class CpuEngine:
    """Not for use by two threads at once."""

    def __init__(self, folder: Path, network: Network, precision: str | None = None) -> None:
        self.precision = precision or ("int8" if network.int8_graph else float_precision(network.architecture))
        self._batch = _BATCH[network.architecture]
        graph = network.int8_graph if self.precision == "int8" and network.int8_graph else network.graph
        # An int8 graph keeps a few float layers, its box regression among them. They are cheap, and stay exact.
        settings = {**_ONE_CORE, "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bf16" else "f32"}

        def build() -> bytes:
            blob = io.BytesIO()
            _core().compile_model(_read(folder / graph.name, network), "CPU", settings).export_model(blob)
            return blob.getvalue()

        def load(blob: bytes) -> Any:
            try:
                return _core().import_model(blob, "CPU", settings)
            except RuntimeError:
                return None

        machine = [_core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        key = (graph, settings, machine, openvino.__version__)
        self._request = cached_engine(folder, network, key, build, load).create_infer_request()

    def __call__(self, *inputs: Array) -> NDArray[np.float32]:
        batches = ([on_host(a)[at : at + self._batch] for a in inputs] for at in range(0, len(inputs[0]), self._batch))
        return np.concatenate([self._request.infer(batch, share_inputs=True)[0] for batch in batches], dtype=np.float32)


@dataclass(frozen=True)
class CpuRuntime:
    precision: str | None = None
    name = f"openvino {openvino.__version__.split('-')[0]}"
    gpu = None

    def engine(self, folder: Path, network: Network, usual: Sequence[Sequence[Array]]) -> CpuEngine:
        return CpuEngine(folder, network, self.precision)


def _read(path: Path, network: Network) -> Any:
    """The graph, with its base's weights in place of the inputs that stand for them."""
    model = _core().read_model(path)
    if network.base is not None:
        weights = base_tensors(network.base)
        for parameter in model.get_parameters():
            name = parameter.get_friendly_name()
            if name.startswith(BASE_PREFIX):
                constant = openvino.op.Constant(weights.pop(name.removeprefix(BASE_PREFIX)))
                parameter.output(0).replace(constant.output(0))
                model.remove_parameter(parameter)
    return model
