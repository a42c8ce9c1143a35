"""A network with its weights, from a run or from a bundle."""

from dataclasses import dataclass
from pathlib import Path

from torch import nn

from facesieve.engines.bundle import Network, load_classifier, load_detector
from facesieve.engines.networks.loading import load_network, new_network
from facesieve.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class Trained:
    network: nn.Module
    learned_from: dict[str, str]  # each data set's name, and its terms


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
    return Trained(load_network(folder, entry), entry.learned_from)


def _in_bundle(source: str, architecture: str) -> tuple[Path, Network]:
    if architecture == "yolo":
        detector = load_detector(source)
        return detector.folder, detector.manifest.network
    classifier = load_classifier(source)
    for entry in (classifier.manifest.scorer, classifier.manifest.reviewer):
        if entry and entry.architecture == architecture:
            return classifier.folder, entry
    raise ValueError(f"{source} holds no {architecture}")
