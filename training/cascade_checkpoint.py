"""A cascade's checkpoint: the recipe, the finished stages and the backgrounds that still pass them, in one file."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from facesieve.kernels.cascade import Cascade
from facesieve.training.haar_search import Windows
from facesieve.training.recipe import CascadeRecipe

FORMAT_VERSION = 1
_FILE = "checkpoint.safetensors"


@dataclass(frozen=True)
class CascadeCheckpoint:
    recipe: CascadeRecipe
    learned_from: dict[str, str]  # each data set's name, and its terms
    cascade: Cascade
    backgrounds: Windows

    def save(self, run: Path) -> None:
        """A kill at any moment leaves either this checkpoint or the one before it."""
        plain = {"format_version": FORMAT_VERSION, "recipe": self.recipe, "learned_from": self.learned_from}
        metadata = {name: msgspec.json.encode(value).decode() for name, value in plain.items()}
        partial = run / f"{_FILE}.partial"
        save_file({**vars(self.cascade), "backgrounds": self.backgrounds}, partial, metadata)
        partial.replace(run / _FILE)

    @staticmethod
    def exists(run: Path) -> bool:
        return (run / _FILE).is_file()

    @classmethod
    def load(cls, run: Path) -> CascadeCheckpoint:
        if not cls.exists(run):
            raise ValueError(f"{run} holds no cascade's checkpoint: make one with `facesieve-train fit`")
        try:
            with safe_open(run / _FILE, "numpy") as file:
                metadata, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.offset_keys()}
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise ValueError(f"{run} has a newer checkpoint format: upgrade facesieve to read it")
            recipe = msgspec.json.decode(metadata["recipe"], type=CascadeRecipe)
            learned_from = msgspec.json.decode(metadata["learned_from"], type=dict[str, str])
            backgrounds = arrays.pop("backgrounds")
            return cls(recipe, learned_from, Cascade(**arrays), backgrounds)
        except (SafetensorError, msgspec.MsgspecError, KeyError, TypeError) as error:
            raise ValueError(f"{run / _FILE} is damaged: {error}") from error
