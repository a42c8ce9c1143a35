"""A recipe: everything that decides a training run, read from TOML."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from facesieve.engines.bundle import Architecture

Positive = Annotated[int, msgspec.Meta(gt=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Weight = Annotated[float, msgspec.Meta(ge=0)]
Fraction = Annotated[float, msgspec.Meta(gt=0, le=1)]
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
    imitation: Weight = 1.0  # the weight of the teacher's features, beside the labels
    adapted_blocks: Annotated[int, msgspec.Meta(ge=1, le=10)] = 5  # of a reviewer

    def __post_init__(self) -> None:
        if self.teacher and self.network not in ("icaps", "cgn"):
            raise ValueError("only icaps and cgn learn from a teacher")


class SceneData(_Section, frozen=True):
    """One prepared set of scenes, and the weights with which faces and backgrounds are drawn from it."""

    set: str
    faces: Weight = 1.0
    backgrounds: Weight = 1.0


class CascadeRecipe(_Section, frozen=True):
    network: Literal["viola-jones"]
    stages: Annotated[list[Positive], msgspec.Meta(min_length=1)]  # how many features each has
    hit_rate: Fraction  # the share of the faces that reach a stage which it must pass
    faces: Positive  # windows drawn afresh for each stage
    backgrounds: Positive  # windows that pass the earlier stages, and show no face
    most_scenes: Positive  # searched for those, for each stage
    candidates: Positive  # features tried in each round of boosting
    data: Annotated[list[SceneData], msgspec.Meta(min_length=1)]
    kept_faces: Fraction = 1.0  # the share of the labelled faces that is learned; the least typical are left out
    rate: Fraction = 1.0  # shrinks every vote
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        for kind in ("faces", "backgrounds"):
            if not any(getattr(entry, kind) for entry in self.data):
                raise ValueError(f"every set has {kind} = 0, so there are none to learn from")


def read_recipe(name_or_path: str) -> Recipe | CascadeRecipe:
    shipped = {path.stem: path for path in _SHIPPED.glob("*.toml")}
    path = shipped.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise ValueError(f"{name_or_path} is neither a file nor a shipped recipe ({', '.join(sorted(shipped))})")
    try:
        fields = msgspec.toml.decode(path.read_text(encoding="utf-8-sig"))
        if fields.get("network") == "viola-jones":
            return msgspec.convert(fields, CascadeRecipe)
        return msgspec.convert(fields, Recipe)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise ValueError(f"{path}: {error}") from error
