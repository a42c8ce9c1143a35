"""What the training loop needs of a network: its batches, its loss and its score on validation data."""

from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from facesieve.training.prepared import Kind, PreparedSet
from facesieve.training.recipe import Recipe

Batch = dict[str, Tensor]
STEPS_A_ROUND = 8


class Batches(Protocol):
    def __call__(self, rng: np.random.Generator) -> list[Batch]:
        """The batches of one round, decided by `rng` alone. Runs in a loader process."""


class Learner(nn.Module):
    """A network, and whatever else only training needs. Calling it on a batch gives the loss."""

    network: nn.Module

    def validate(self, sets: list[PreparedSet]) -> dict[str, float]:
        raise NotImplementedError


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16, where the device has it in hardware."""
    native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def open_sets(recipe: Recipe, data: Path) -> list[PreparedSet]:
    """The prepared set of each of the recipe's entries. `data` is their folder, or one set that stands for all."""
    kind: Kind = "scenes" if recipe.network == "yolo" else "faces"
    sets = [PreparedSet(data / f"{entry.set}.sqlite" if data.is_dir() else data) for entry in recipe.data]
    for prepared in sets:
        if prepared.about.kind != kind:
            raise ValueError(f"{prepared.path} holds {prepared.about.kind}, and {recipe.network} learns from {kind}")
    return sets


def draw_entries(recipe: Recipe, count: int, rng: np.random.Generator) -> list[int]:
    """Indices into the recipe's `data`, as near to its weights as `count` draws can be."""
    edges = np.cumsum([data.weight for data in recipe.data])
    return [int(index) for index in np.searchsorted(edges, (np.arange(count) + rng.random()) / count * edges[-1])]
