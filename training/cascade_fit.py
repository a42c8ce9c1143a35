"""Training a cascade. A stage depends only on the seed and the checkpoint before it, so resuming changes nothing."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from facesieve.engines import viola_jones
from facesieve.engines.bundle import DetectorManifest, Network, WeightFile, sha256_of
from facesieve.kernels.cascade import Cascade
from facesieve.kernels.haar import WINDOW
from facesieve.training.boosting import survivors, with_stage
from facesieve.training.cascade_checkpoint import CascadeCheckpoint
from facesieve.training.cascade_windows import BackgroundWindows, FaceWindows
from facesieve.training.prepared import PreparedSet
from facesieve.training.recipe import CascadeRecipe

_TRIAL_FEATURES = 64
_FEWEST_BACKGROUNDS = 20  # a stage would only learn fewer by heart


def fit_cascade(recipe: CascadeRecipe, data: Path, folder: Path, report: Callable[[str], None]) -> None:
    """Train, or go on training, in `folder`. `data` is the sets' folder, or one set that stands for all."""
    sets = _open_scenes(recipe, data)
    run = _resumed(recipe, folder, {prepared.about.name: prepared.about.terms for prepared in sets})
    if len(run.cascade.stage_ends) == len(recipe.stages):
        return
    face_windows = FaceWindows(sets, [entry.faces for entry in recipe.data])
    background_windows = BackgroundWindows(sets, [entry.backgrounds for entry in recipe.data])
    if recipe.kept_faces < 1:
        _weed(face_windows, background_windows, recipe)
    folder.mkdir(parents=True, exist_ok=True)
    for stage in range(len(run.cascade.stage_ends), len(recipe.stages)):
        started, rng = time.monotonic(), np.random.default_rng([recipe.seed, stage + 1])
        missing = recipe.backgrounds - len(run.backgrounds)
        mined, scenes = background_windows.mine(run.cascade, missing, recipe.most_scenes, rng)
        backgrounds = np.concatenate([run.backgrounds, mined])
        faces = survivors(face_windows.draw(recipe.faces, rng), run.cascade)
        if len(backgrounds) < _FEWEST_BACKGROUNDS or not len(faces):
            shortage = f"{len(faces)} faces and {len(backgrounds)} backgrounds are too few for stage {stage + 1}"
            if not stage:
                raise ValueError(shortage)
            report(f"{shortage}, so the cascade ends before it")
            return
        cascade = with_stage(run.cascade, faces, backgrounds, recipe, rng)
        run = replace(run, cascade=cascade, backgrounds=survivors(backgrounds, cascade))
        run.save(folder)
        figures = {
            "stage": stage + 1,
            "features": len(cascade.features),
            "share of faces that reach it": round(len(faces) / recipe.faces, 3),
            "scenes searched": scenes,
            "backgrounds": len(backgrounds),
            "share of them that pass": round(len(run.backgrounds) / len(backgrounds), 3),
            "seconds": round(time.monotonic() - started),
        }
        with (folder / "log.jsonl").open("a", encoding="utf-8") as log:
            log.write(json.dumps(figures) + "\n")
        report("; ".join(f"{name} {value}" for name, value in figures.items()))


def export_cascade(run: Path, folder: Path, report: Callable[[str], None]) -> DetectorManifest:
    """Write a run's cascade into a bundle's folder."""
    checkpoint, path = CascadeCheckpoint.load(run), folder / "cascade.safetensors"
    if (done := len(checkpoint.cascade.stage_ends)) < len(checkpoint.recipe.stages):
        report(f"viola-jones: the run is at stage {done} of {len(checkpoint.recipe.stages)}")
    viola_jones.save_cascade(checkpoint.cascade, path)
    return DetectorManifest(
        name=folder.name,
        network=Network(
            architecture="viola-jones",
            graph=WeightFile(path.name, sha256_of(path)),
            normalisation="each window is normalised by its variance",
            learned_from=checkpoint.learned_from,
        ),
        input_pixels=viola_jones.INPUT_PIXELS,
        sure_above=viola_jones.SURE_ABOVE,
        possible_above=viola_jones.POSSIBLE_ABOVE,
    )


def _weed(faces: FaceWindows, backgrounds: BackgroundWindows, recipe: CascadeRecipe) -> None:
    """Leave out the faces that a trial stage scores lowest: those turned away, hidden, blurred or wrongly labelled.

    Stages that had to pass them would pass most backgrounds too.
    """
    rng, nothing = np.random.default_rng(recipe.seed), Cascade.empty()
    mined, _ = backgrounds.mine(nothing, recipe.backgrounds, recipe.most_scenes, rng)
    if len(mined) >= _FEWEST_BACKGROUNDS:
        trial = msgspec.structs.replace(recipe, stages=[_TRIAL_FEATURES])
        faces.keep_best(recipe.kept_faces, with_stage(nothing, faces.draw(recipe.faces, rng), mined, trial, rng), rng)


def _open_scenes(recipe: CascadeRecipe, data: Path) -> list[PreparedSet]:
    sets = [PreparedSet(data / f"{entry.set}.sqlite" if data.is_dir() else data) for entry in recipe.data]
    for prepared in sets:
        if prepared.about.kind != "scenes":
            raise ValueError(f"{prepared.path} holds {prepared.about.kind}, and {recipe.network} learns from scenes")
        if not prepared.samples("train"):
            raise ValueError(f"{prepared.path} holds no training scenes")
    return sets


def _resumed(recipe: CascadeRecipe, folder: Path, learned_from: dict[str, str]) -> CascadeCheckpoint:
    """The stages that are still to come may differ from those that the run began with."""
    if not CascadeCheckpoint.exists(folder):
        return CascadeCheckpoint(recipe, learned_from, Cascade.empty(), np.empty((0, WINDOW, WINDOW), np.uint8))
    saved = CascadeCheckpoint.load(folder)
    done = len(saved.cascade.stage_ends)
    before, now = (msgspec.structs.asdict(one) | {"stages": one.stages[:done]} for one in (saved.recipe, recipe))
    if changed := [key for key in now if before[key] != now[key]]:
        raise ValueError(f"{folder} holds a run with other settings of {' and '.join(changed)}: use a new folder")
    return replace(saved, recipe=recipe, learned_from=saved.learned_from | learned_from)
