"""A PyTorch network, new or with a bundle's weights. A graph keeps its weights under their own names."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from facesieve.engines.base_weights import DINOV2_SMALL, base_tensors
from facesieve.engines.bundle import FaceNetwork, ModelError, Network, verified
from facesieve.engines.networks.cgn import CapsuleGraph
from facesieve.engines.networks.icaps import ICaps
from facesieve.engines.networks.reviewer import Reviewer
from facesieve.engines.networks.yolo import Yolo

HALF_SUFFIX = ".half"  # of a weight that is stored as float16


def new_network(architecture: str, size: int, adapted_blocks: int) -> nn.Module:
    if architecture == "reviewer":
        network = Reviewer(size, adapted_blocks)
        network.load_base({name: torch.from_numpy(array) for name, array in base_tensors(DINOV2_SMALL).items()})
        return network
    return Yolo() if architecture == "yolo" else {"icaps": ICaps, "cgn": CapsuleGraph}[architecture](size)


def load_network(folder: Path, entry: Network) -> nn.Module:
    settings = (entry.input_size, entry.adapted_blocks) if isinstance(entry, FaceNetwork) else (0, 0)
    with torch.random.fork_rng([]):
        network = new_network(entry.architecture, *settings)
    path = verified(folder / entry.graph.name, entry.graph)
    stored = {t.name.removesuffix(HALF_SUFFIX): numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    wanted = {name for name, weight in network.named_parameters() if weight.requires_grad}
    if missing := wanted - set(stored):
        raise ModelError(f"{path} is not a graph of {entry.architecture}: it lacks {min(missing)}")
    network.load_state_dict({name: torch.tensor(array) for name, array in stored.items()}, strict=False)
    return network.eval()
