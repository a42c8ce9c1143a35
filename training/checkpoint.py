"""A run's checkpoint: the recipe, the step, the weights and the optimiser's state, in one file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import torch

from facesieve.training.prepared import About
from facesieve.training.recipe import Recipe

FORMAT_VERSION = 1
_FILE = "checkpoint.pt"


@dataclass
class Checkpoint:
    recipe: Recipe
    step: int
    learned_from: list[About]
    learner: dict[str, torch.Tensor]
    optimizer: dict[str, Any]

    def save(self, run: Path) -> None:
        """A kill at any moment leaves either this checkpoint or the one before it."""
        plain = {"recipe": msgspec.to_builtins(self.recipe), "learned_from": msgspec.to_builtins(self.learned_from)}
        partial = run / f"{_FILE}.partial"
        torch.save({**vars(self), **plain, "format_version": FORMAT_VERSION}, partial)
        partial.replace(run / _FILE)

    @staticmethod
    def exists(run: Path) -> bool:
        return (run / _FILE).is_file()

    @classmethod
    def load(cls, run: Path) -> Checkpoint:
        if not cls.exists(run):
            raise ValueError(f"{run} holds no checkpoint: make one with `facesieve-train fit`")
        saved = torch.load(run / _FILE, map_location="cpu", weights_only=True)
        if saved.pop("format_version") > FORMAT_VERSION:
            raise ValueError(f"{run} has a newer checkpoint format: upgrade facesieve to read it")
        saved["recipe"] = msgspec.convert(saved["recipe"], Recipe)
        saved["learned_from"] = msgspec.convert(saved["learned_from"], list[About])
        return cls(**saved)
