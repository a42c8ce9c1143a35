"""A network with its weights, from a run or from a bundle."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from facesieve.engines.base_weights import DINOV2_SMALL, obtain_base
from facesieve.engines.bundle import FaceNetwork, Network, load_classifier, load_detector, verified
from facesieve.engines.networks.cgn import CapsuleGraph
from facesieve.engines.networks.icaps import ICaps
from facesieve.engines.networks.reviewer import Reviewer
from facesieve.engines.networks.yolo import Yolo
from facesieve.training.checkpoint import Checkpoint
from facesieve.training.onnx_graph import load_weights


@dataclass(frozen=True)
class Trained:
    network: nn.Module
    learned_from: dict[str, str]  # each data set's name, and its terms


def new_network(architecture: str, size: int, adapted_blocks: int) -> nn.Module:
    if architecture == "reviewer":
        network = Reviewer(size, adapted_blocks)
        network.load_base(load_file(obtain_base(DINOV2_SMALL)))
        return network
    return Yolo() if architecture == "yolo" else {"icaps": ICaps, "cgn": CapsuleGraph}[architecture](size)


def of_checkpoint(checkpoint: Checkpoint) -> Trained:
    network = new_network(checkpoint.recipe.network, checkpoint.recipe.size, checkpoint.recipe.adapted_blocks)
    ours = {name.removeprefix("network."): w for name, w in checkpoint.learner.items() if name.startswith("network.")}
    network.load_state_dict(ours)
    return Trained(network.eval(), {about.name: about.terms for about in checkpoint.learned_from})


def load_trained(source: str, architecture: str) -> Trained:
    """`source` is a run's folder, a bundle's folder or a shipped name."""
    if Checkpoint.exists(Path(source)):
        checkpoint = Checkpoint.load(Path(source))
        if checkpoint.recipe.network != architecture:
            raise ValueError(f"{source} trained {checkpoint.recipe.network}, not {architecture}")
        return of_checkpoint(checkpoint)
    folder, entry = _in_bundle(source, architecture)
    with torch.random.fork_rng([]):
        network = new_network(
            architecture, *((entry.input_size, entry.adapted_blocks) if isinstance(entry, FaceNetwork) else (0, 0))
        )
    load_weights(network, verified(folder / entry.graph.name, entry.graph))
    return Trained(network.eval(), entry.learned_from)


def _in_bundle(source: str, architecture: str) -> tuple[Path, Network]:
    if architecture == "yolo":
        detector = load_detector(source)
        return detector.folder, detector.manifest.network
    classifier = load_classifier(source)
    for entry in (classifier.manifest.scorer, classifier.manifest.reviewer):
        if entry and entry.architecture == architecture:
            return classifier.folder, entry
    raise ValueError(f"{source} holds no {architecture}")
