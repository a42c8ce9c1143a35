"""A recipe: everything that decides a training run, read from TOML."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from facesieve.engines.bundle import Architecture

Positive = Annotated[int, msgspec.Meta(gt=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_SHIPPED = Path(__file__).parent / "recipes"


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Data(_Section, frozen=True):
    """One prepared set, drawn from in proportion to `weight`."""

    set: str
    weight: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    self_blend: bool = False  # forge the set's real faces afresh, and leave its own fakes aside


class Optimizer(_Section, frozen=True):
    name: Literal["adamw", "sgd"]
    rate: Annotated[float, msgspec.Meta(gt=0)]
    weight_decay: float = 0.0
    momentum: float = 0.9
    schedule: Literal["cosine", "constant"] = "cosine"


class Augment(_Section, frozen=True):
    zoom: tuple[float, float] = (0.88, 1.04)  # the side of the view, over the side of the stored crop
    rotate_degrees: float = 10.0
    shear: float = 0.0
    dropout: Share = 0.0  # the share of a face that small black squares cover, in some pairs
    upside_down: Share = 0.0
    colour: Share = 0.6
    degrade: Share = 0.65  # how often a pair is scaled, blurred, sharpened, made noisy or compressed

    @property
    def mean_zoom(self) -> float:
        """The view that a trained network is given."""
        return sum(self.zoom) / 2


class Recipe(_Section, frozen=True):
    network: Architecture
    size: Positive
    steps: Positive
    batch: Annotated[int, msgspec.Meta(ge=2, multiple_of=2)]
    optimizer: Optimizer
    data: Annotated[list[Data], msgspec.Meta(min_length=1)]
    augment: Augment = Augment()
    seed: int = 0
    start_from: str | None = None  # a shipped name, a bundle or a run, whose network of this kind is tuned further
    teacher: str | None = None  # the same, whose reviewer teaches an `icaps` or a `cgn`
    imitation: Annotated[float, msgspec.Meta(ge=0)] = 1.0  # the weight of the teacher's features, beside the labels
    adapted_blocks: Annotated[int, msgspec.Meta(ge=1, le=10)] = 5  # of a reviewer

    def __post_init__(self) -> None:
        if self.teacher and self.network not in ("icaps", "cgn"):
            raise ValueError("only icaps and cgn learn from a teacher")


def read_recipe(name_or_path: str) -> Recipe:
    shipped = {path.stem: path for path in _SHIPPED.glob("*.toml")}
    path = shipped.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise ValueError(f"{name_or_path} is neither a file nor a shipped recipe ({', '.join(sorted(shipped))})")
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=Recipe)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise ValueError(f"{path}: {error}") from error
