"""Runs a bundle's graphs on one CPU core with OpenVINO, at the lowest precision that the CPU and the bundle offer."""

import contextlib
import functools
import hashlib
import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from facesieve.engines.base_weights import cache_folder, obtain_base
from facesieve.engines.bundle import Network, WeightFile, verified

# Importing openvino imports its model converter, which reports its use over the network. We convert nothing, and
# openvino does without it when it cannot be imported. The user's own later import of it is not affected.
_CONVERTER = "openvino.tools.ovc"
sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
import openvino  # noqa: E402

if sys.modules[_CONVERTER] is None:
    del sys.modules[_CONVERTER]

BASE_PREFIX = "base/"
_ONE_CORE = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}


@functools.cache
def _core() -> Any:
    return openvino.Core()


def float_precision() -> str:
    return "bf16" if "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"


def runtime_name() -> str:
    return f"openvino {openvino.__version__.split('-')[0]}"


class Engine:
    """One compiled graph. Not for use by two threads at once."""

    def __init__(self, folder: Path, network: Network, precision: str | None = None) -> None:
        self.precision = precision or ("int8" if network.int8_graph else float_precision())
        graph = network.int8_graph if self.precision == "int8" and network.int8_graph else network.graph
        # An int8 graph keeps a few float layers, its box regression among them. They are cheap, and stay exact.
        settings = {**_ONE_CORE, "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bf16" else "f32"}
        self._request = _compiled(verified(folder / graph.name, graph), graph, network, settings).create_infer_request()

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(self._request.infer(inputs, share_inputs=True)[0], np.float32)


def _compiled(path: Path, graph: WeightFile, network: Network, settings: Mapping[str, object]) -> Any:
    """From the cache if it is there. Of many workers that start together, one compiles and the others wait."""
    machine = [_core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = hashlib.sha256(repr((graph.sha256, network.base, settings, machine, openvino.__version__)).encode())
    cached = cache_folder() / "engines" / f"{network.architecture}-{key.hexdigest()[:24]}.blob"
    with contextlib.ExitStack() as stack:
        for attempt in ("at once", "under the lock"):
            with contextlib.suppress(OSError, RuntimeError):  # absent, or damaged
                return _core().import_model(openvino.Tensor(np.fromfile(cached, np.uint8)), "CPU", settings)
            if attempt == "at once":
                with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
                    stack.enter_context(FileLock(cached.with_suffix(".lock")))
        compiled = _core().compile_model(_read(path, network), "CPU", settings)
        with contextlib.suppress(OSError):
            blob = io.BytesIO()
            compiled.export_model(blob)
            cached.with_suffix(".partial").write_bytes(blob.getbuffer())
            cached.with_suffix(".partial").replace(cached)
        return compiled


def _read(path: Path, network: Network) -> Any:
    """The graph, with its base's weights in place of the inputs that stand for them."""
    model = _core().read_model(path)
    if network.base is not None:
        from safetensors import safe_open

        with safe_open(verified(obtain_base(network.base), network.base.file), "numpy") as weights:
            for parameter in model.get_parameters():
                name = parameter.get_friendly_name()
                if name.startswith(BASE_PREFIX):
                    constant = openvino.op.Constant(weights.get_tensor(name.removeprefix(BASE_PREFIX)))
                    parameter.output(0).replace(constant.output(0))
                    model.remove_parameter(parameter)
    return model
