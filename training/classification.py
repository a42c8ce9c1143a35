"""Training the classifiers: the reviewer, and a scorer with or without the reviewer as its teacher."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from facesieve.engines.classifier import network_inputs
from facesieve.engines.networks import reviewer
from facesieve.engines.networks.blocks import Scorer
from facesieve.training.face_pairs import PairSource, View, augment_pair
from facesieve.training.metrics import auc
from facesieve.training.prepared import PreparedSet
from facesieve.training.recipe import Recipe
from facesieve.training.task import STEPS_A_ROUND, Batch, Learner, draw_entries, mixed_precision

_VALIDATION_FACES = 200  # of each class in each set: enough to watch a run, while `evaluate` uses them all
_SMOOTHING = 0.02


def tensors(architecture: str, crops: NDArray[np.uint8]) -> Batch:
    return {name: torch.from_numpy(array) for name, array in network_inputs(architecture, crops).items()}


def validation_crops(prepared: PreparedSet, recipe: Recipe, most: int) -> tuple[list[NDArray[np.uint8]], list[bool]]:
    """Up to `most` crops of each class, as the trained network is to see them, and whether each is fake."""
    samples = prepared.samples("validation")
    classes = [[sample for sample in samples if sample.fake == fake] for fake in (False, True)]
    chosen = [sample for part in classes if part for sample in part[:: -(-len(part) // most)]]
    crops = [View.of(prepared.picture(sample), recipe.augment.mean_zoom).crop(recipe.size) for sample in chosen]
    return crops, [sample.fake for sample in chosen]


class FaceBatches:
    """With a teacher, a round has half as many batches, and each also holds what `Teacher` needs."""

    def __init__(self, recipe: Recipe, sets: list[PreparedSet], teacher_size: int | None) -> None:
        self._recipe = recipe
        self._teacher_size = teacher_size
        self._sources = [PairSource(s, data.self_blend) for s, data in zip(sets, recipe.data, strict=True)]

    def __call__(self, rng: np.random.Generator) -> list[Batch]:
        return [self._batch(rng) for _ in range(STEPS_A_ROUND // 2 if self._teacher_size else STEPS_A_ROUND)]

    def _batch(self, rng: np.random.Generator) -> Batch:
        recipe = self._recipe
        pairs = [self._sources[entry].draw(rng) for entry in draw_entries(recipe, recipe.batch // 2, rng)]
        views = [view for pair in pairs for view in augment_pair(pair, recipe.augment, rng)]
        batch = tensors(recipe.network, np.stack([view.crop(recipe.size) for view in views]))
        batch["targets"] = torch.tensor([_SMOOTHING, 1 - _SMOOTHING]).repeat(len(pairs))
        if self._teacher_size:
            batch["for_teacher"] = torch.from_numpy(np.stack([view.crop(self._teacher_size) for view in views]))
            batch["mirrored_texture"] = tensors(recipe.network, batch["crops"].flip(2).numpy())["texture_input"]
        return batch


class Teacher:
    """Adds the reviewer's scores and patch features to a round's batches."""

    def __init__(self, network: reviewer.Reviewer, device: torch.device) -> None:
        self._network, self._device = network.eval().requires_grad_(False).to(device), device
        self.size = network.grid * reviewer.PATCH

    def __call__(self, batches: list[Batch]) -> list[Batch]:
        """The teacher costs as much as its pupil, so each lesson is given twice, the second time in a mirror."""
        lessons, mirrored = [], []
        for batch in batches:
            with torch.no_grad(), mixed_precision(self._device):
                parts = torch.split(batch.pop("for_teacher"), 4 if self._device.type == "cpu" else 256)
                tokens = torch.cat([self._network.tokens(part) for part in parts])
                targets = (batch["targets"] + self._network.classify(tokens).sigmoid()) / 2
            features = torch.unflatten(tokens[:, 1:], 1, (self._network.grid, -1)).half()
            mirror = {"crops": batch["crops"].flip(2), "texture_input": batch.pop("mirrored_texture")}
            lessons.append({**batch, "targets": targets, "features": features})
            mirrored.append({**mirror, "targets": targets, "features": features.flip(2)})
        return lessons + mirrored


class _ClassifierLearner(Learner):
    def __init__(self, recipe: Recipe, network: nn.Module) -> None:
        super().__init__()
        self._recipe = recipe
        self.network = network

    def validate(self, sets: list[PreparedSet]) -> dict[str, float]:
        recipe, device, results = self._recipe, next(self.parameters()).device, {}
        for prepared in {prepared.path: prepared for prepared in sets}.values():
            crops, fake = validation_crops(prepared, recipe, _VALIDATION_FACES)
            if len(set(fake)) == 2:
                batches = (tensors(recipe.network, np.stack(crops[at : at + 32])) for at in range(0, len(crops), 32))
                logits = [self.network(*(tensor.to(device) for tensor in batch.values())) for batch in batches]
                results[f"AUC, {prepared.about.name}"] = auc(fake, torch.cat(logits).cpu().numpy())
        return results


class ReviewerLearner(_ClassifierLearner):
    def forward(self, batch: Batch) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self.network(batch["crops"]), batch["targets"])


class ScorerLearner(_ClassifierLearner):
    """With a teacher, the scorer's maps also learn to predict the teacher's patch features."""

    network: Scorer

    def __init__(self, recipe: Recipe, network: Scorer) -> None:
        super().__init__(recipe, network)
        self.imitate = nn.Conv2d(network.channels, reviewer.WIDTH, 1)
        self.standardise = nn.BatchNorm2d(reviewer.WIDTH, affine=False)

    def forward(self, batch: Batch) -> Tensor:
        logits, maps = self.network.score(batch["crops"], batch["texture_input"])
        loss = functional.binary_cross_entropy_with_logits(logits, batch["targets"])
        if "features" not in batch:
            return loss
        features = functional.adaptive_avg_pool2d(batch["features"].float().permute(0, 3, 1, 2), self.network.grid)
        error: Tensor = self.imitate(maps).float() - self.standardise(features)
        # What the two faces of a pair share is mostly who they show. Their difference is the forgery.
        difference = error[0::2] - error[1::2]
        imitation = 2 * error.square().mean() + difference.square().mean() + 4 * error.mean((2, 3)).square().mean()
        return loss + self._recipe.imitation * imitation
