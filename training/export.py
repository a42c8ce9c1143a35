"""Write runs into a bundle, and check that the engines agree with PyTorch."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from facesieve.engines import bundle
from facesieve.engines.base_weights import DINOV2_SMALL
from facesieve.engines.bundle import Bundle, ClassifierManifest, DetectorManifest, FaceNetwork, Network, WeightFile
from facesieve.engines.classifier import network_inputs
from facesieve.engines.cpu_runtime import CpuEngine, float_precision
from facesieve.engines.cropping import CropGeometry
from facesieve.pipeline.devices import plan_workers
from facesieve.pipeline.gpu_survey import survey_gpus
from facesieve.pipeline.pool import Pool
from facesieve.training.cascade_checkpoint import CascadeCheckpoint
from facesieve.training.cascade_fit import export_cascade
from facesieve.training.checkpoint import Checkpoint
from facesieve.training.classification import FaceBatches, validation_crops
from facesieve.training.detection import DETECTOR_PIXELS, SceneBatches
from facesieve.training.onnx_graph import Inputs, quantise, store_as_half, trace
from facesieve.training.recipe import Recipe
from facesieve.training.task import open_sets
from facesieve.training.trained import of_checkpoint

TOLERANCE = 0.02  # the mean difference from PyTorch's scores
_CHECKED_FACES = 96
_FACE_LIMITS = bundle.FaceLimits(smallest_pixels=40, least_sharpness=0.2)  # docs/model-card.md has the measurements
_ONE_OF_EACH = "a bundle holds one detector, or one scorer with at most one reviewer"
_SURE, _POSSIBLE = 0.5, 0.35
# The layers that stay float in an int8 graph. The reviewer has no int8 form, as its base is not in the graph, and the
# capsule graph network has none because it moves scores ten times further than the tolerance.
_FLOAT_LAYERS = {"yolo": ["heads."], "icaps": ["head."]}


@dataclass(frozen=True)
class _Exporter:
    folder: Path
    data: Path
    report: Callable[[str], None]

    def __call__(self, checkpoint: Checkpoint) -> Network:
        recipe, trained = checkpoint.recipe, of_checkpoint(checkpoint)
        name = recipe.network
        if checkpoint.step < recipe.steps:
            self.report(f"{name}: the run is at step {checkpoint.step} of {recipe.steps}")
        ranges, checks = _samples(recipe, self.data)
        with torch.no_grad():
            expected = [trained.network(*map(torch.from_numpy, inputs.values())).numpy() for inputs in checks]
        model = trace(trained.network, ranges[0])
        int8 = quantise(model, ranges, _FLOAT_LAYERS[name]) if name in _FLOAT_LAYERS else None
        entry = Network(
            architecture=name,
            graph=self._save(model, f"{name}.onnx"),
            int8_graph=self._save(int8, f"{name}-int8.onnx") if int8 else None,
            base=DINOV2_SMALL if name == "reviewer" else None,
            learned_from=trained.learned_from,
        )
        for precision in dict.fromkeys(["f32", float_precision(name), *(["int8"] if int8 else [])]):
            engine = CpuEngine(self.folder, entry, precision)
            difference = _difference([engine(*inputs.values()) for inputs in checks], expected)
            self.report(f"{name} in {precision}: scores differ from PyTorch's by {difference:.4f} on average")
            if precision == "int8" and entry.int8_graph and not difference <= TOLERANCE:
                self.report(f"{name}: that is over {TOLERANCE}, so the int8 form is left out")
                (self.folder / entry.int8_graph.name).unlink()
                entry = msgspec.structs.replace(entry, int8_graph=None)
            elif not difference <= TOLERANCE:
                raise ValueError(f"the exported {name} does not agree with PyTorch, so nothing was written")
        if name == "yolo":
            return entry
        stored = checkpoint.learned_from[0].crop
        crop = CropGeometry(round(stored.scale * recipe.augment.mean_zoom, 4), stored.drop)
        return FaceNetwork(
            **msgspec.structs.asdict(entry), input_size=recipe.size, crop=crop, adapted_blocks=recipe.adapted_blocks
        )

    def _save(self, model: onnx.ModelProto, name: str) -> WeightFile:
        store_as_half(model)
        onnx.save(model, self.folder / name)
        return WeightFile(name, bundle.sha256_of(self.folder / name))


def export(runs: list[Path], data: Path, out: Path, others: str | None, report: Callable[[str], None]) -> None:
    """`others` names a bundle that gives the classifier's networks that no run does."""
    if out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty: a bundle is written to a new folder")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        folder = Path(scratch, out.resolve().name)
        folder.mkdir()
        manifest: DetectorManifest | ClassifierManifest
        if not any(map(CascadeCheckpoint.exists, runs)):
            manifest = _export_networks(runs, _Exporter(folder, data, report), others)
        elif len(runs) == 1:
            manifest = export_cascade(runs[0], folder, report)
        else:
            raise ValueError(_ONE_OF_EACH)
        Bundle(folder, manifest).save()  # type: ignore[type-var]
        folder.replace(out)
    _build_for_gpus(out.resolve(), isinstance(manifest, DetectorManifest), report)


def _export_networks(runs: list[Path], write: _Exporter, others: str | None) -> DetectorManifest | ClassifierManifest:
    checkpoints = {checkpoint.recipe.network: checkpoint for checkpoint in map(Checkpoint.load, runs)}
    roles = {name if name in ("yolo", "reviewer") else "scorer": one for name, one in checkpoints.items()}
    if len(roles) < len(runs) or ("yolo" in roles and len(runs) > 1):
        raise ValueError(_ONE_OF_EACH)
    if list(roles) == ["reviewer"] and others is None:
        raise ValueError("a reviewer needs a scorer: name its run too, or take one with --with icaps-dino")
    name = write.folder.name
    if "yolo" in roles:
        settings = {"input_pixels": DETECTOR_PIXELS, "sure_above": _SURE, "possible_above": _POSSIBLE}
        return DetectorManifest(name=name, network=write(roles["yolo"]), **settings)  # type: ignore[arg-type]
    networks = _borrowed(others, "reviewer" in roles, "scorer" in roles, write.folder) if others else {}
    networks |= {role: write(checkpoint) for role, checkpoint in roles.items()}
    return ClassifierManifest(name=name, face_limits=_FACE_LIMITS, **networks)  # type: ignore[arg-type]


def _borrowed(source: str, has_reviewer: bool, has_scorer: bool, folder: Path) -> dict[str, Network]:
    other = bundle.load_classifier(source)
    offered = {
        "scorer": None if has_scorer else other.manifest.scorer,
        "reviewer": None if has_reviewer else other.manifest.reviewer,
    }
    networks: dict[str, Network] = {role: entry for role, entry in offered.items() if entry}
    other.copy_weights(folder, networks.values())
    return networks


def _samples(recipe: Recipe, data: Path) -> tuple[list[Inputs], list[Inputs]]:
    """Training batches, on which int8's ranges are measured, and other inputs, on which the engines are checked."""
    sets = open_sets(recipe, data)
    small = msgspec.structs.replace(recipe, batch=8)
    batches = SceneBatches(small, sets) if recipe.network == "yolo" else FaceBatches(small, sets, None)
    rng = np.random.default_rng(recipe.seed)
    drawn = [{k: v.numpy() for k, v in batch.items() if k != "targets"} for _ in range(4) for batch in batches(rng)]
    ranges, checks = drawn[:24], drawn[24:]
    if recipe.network != "yolo":
        unique = {prepared.path: prepared for prepared in sets}.values()
        crops = [crop for one in unique for crop in validation_crops(one, recipe, _CHECKED_FACES // len(unique))[0]]
        checks = [
            network_inputs(recipe.network, np.stack(crops[at : at + 8])) for at in range(0, len(crops), 8)
        ] or checks
    return ranges, checks


def _difference(outputs: list[NDArray[np.float32]], expected: list[NDArray[np.float32]]) -> float:
    """Of probabilities. For a detector, of the cells in which either sees a face: the rest would hide any fault."""
    ours, theirs = np.concatenate(outputs), np.concatenate(expected)
    if ours.ndim == 3:
        faces = np.maximum(ours[..., 0], theirs[..., 0]) >= min(-1.0, theirs[..., 0].max())
        ours, theirs = ours[faces], theirs[faces]
    return float(np.abs(np.tanh(ours / 2) - np.tanh(theirs / 2)).mean() / 2)


def _build_for_gpus(folder: Path, detector: bool, report: Callable[[str], None]) -> None:
    """Where TensorRT can run, start a worker on each GPU once, which leaves its engines in the cache."""
    found = survey_gpus()
    if found.missing or found.library != "tensorrt":
        return
    models = (
        bundle.load_detector(folder if detector else "yolo"),
        bundle.load_classifier("icaps" if detector else folder),
    )
    with closing(Pool(plan_workers(*models, "cuda", None))) as pool:
        pool.wait_until_ready()
        report(f"built the engines for {pool.runtime}")
