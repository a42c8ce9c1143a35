"""The peers' networks, untrained. PyTorch is imported only by those that run on it."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from filelock import FileLock

from facesieve.engines.base_weights import cache_folder

DETECTOR_SIDE = 640
_CLASSIFIERS = {"light": ("efficientnet_b0", 224), "xception": ("legacy_xception", 299), "paper": ("icaps", 224)}
Network = Callable[[Any], object]


def _detector() -> Any:
    """Plain convolutions with YOLOv8n's widths and strides, and as many operations: 4.1 GMAC at 640x640."""
    from torch import nn

    layers: list[nn.Module] = []
    for (inputs, outputs), more in zip(itertools.pairwise((3, 16, 32, 64, 128, 256)), (0, 1, 7, 5, 2), strict=True):
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.SiLU()]
        layers += [part for _ in range(more) for part in (nn.Conv2d(outputs, outputs, 3, 1, 1), nn.SiLU())]
    return nn.Sequential(*layers, nn.Conv2d(256, 5, 1))


def _classifier(name: str) -> Any:
    if name == "icaps":
        from facesieve.engines.networks.icaps import ICaps

        return ICaps(224)
    import timm

    return timm.create_model(name, num_classes=1)


def _eager(network: Any, threads: int, takes_histograms: bool = False) -> Network:
    import torch

    from facesieve.engines.classifier import network_inputs

    torch.set_num_threads(threads)
    network.eval().requires_grad_(False)

    def run(batch: Any) -> object:
        if not takes_histograms:
            return network(torch.from_numpy(batch))
        crops = np.ascontiguousarray(255 * batch.transpose(0, 2, 3, 1), np.uint8)
        return network(*map(torch.from_numpy, network_inputs("icaps", crops).values()))

    return run


def _compiled(name: str, make: Callable[[], Any], threads: int) -> Network:
    """Exported once, and then run on OpenVINO at the precision that it chooses for the CPU."""
    from facesieve.engines.cpu_runtime import openvino  # type: ignore[attr-defined]

    path = cache_folder() / "peers" / f"{name}.onnx"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            import torch

            shapes = ({0: "count", 2: "height", 3: "width"},)
            example = (torch.zeros(2, 3, 224, 224),)
            torch.onnx.export(make().eval(), example, path, dynamic_shapes=shapes, external_data=False, verbose=False)
    settings = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False, "CACHE_DIR": str(path.parent)}
    network: Network = openvino.Core().compile_model(path, "CPU", settings)
    return network


@functools.cache
def load_recipe(recipe: str, threads: int) -> tuple[Network, Network, int]:
    """Its detector, its classifier, and the side of the classifier's crops."""
    name, side = _CLASSIFIERS[recipe.partition("-")[0]]
    if recipe.endswith("openvino"):
        return _compiled("detector", _detector, threads), _compiled(name, lambda: _classifier(name), threads), side
    return _eager(_detector(), threads), _eager(_classifier(name), threads, name == "icaps"), side
