"""Training the classifiers: the reviewer, and iCaps-Dfake with or without the reviewer as its teacher."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from facesieve.engines.networks import hrnet, reviewer
from facesieve.engines.networks.icaps import ICaps
from facesieve.kernels.lbp import lbp_histograms
from facesieve.training.face_pairs import PairSource, View, augment_pair
from facesieve.training.metrics import auc
from facesieve.training.prepared import PreparedSet
from facesieve.training.recipe import Recipe
from facesieve.training.task import STEPS_A_ROUND, Batch, Learner, draw_entries

# From views to the teacher's log-odds (n,) and its patch features (n, grid, grid, width).
Teacher = Callable[[list[View]], tuple[NDArray[np.float32], NDArray[np.float32]]]

_VALIDATION_FACES = 200  # of each class in each set: enough to watch a run, while `evaluate` uses them all
_SMOOTHING = 0.02


def _inputs(crops: NDArray[np.uint8], recipe: Recipe) -> Batch:
    batch = {"crops": torch.from_numpy(crops)}
    if recipe.network == "icaps":
        batch["histograms"] = torch.from_numpy(lbp_histograms(crops))
    return batch


class FaceBatches:
    def __init__(self, recipe: Recipe, sets: list[PreparedSet], teacher: Teacher | None) -> None:
        self._recipe = recipe
        self._teacher = teacher
        self._sources = [PairSource(s, data.self_blend) for s, data in zip(sets, recipe.data, strict=True)]

    def __call__(self, rng: np.random.Generator) -> list[Batch]:
        if self._teacher is None:
            return [self._batch(rng) for _ in range(STEPS_A_ROUND)]
        # The teacher costs more than its pupil, so each lesson is given twice, the second time in a mirror.
        batches = [self._batch(rng) for _ in range(STEPS_A_ROUND // 2)]
        for batch in batches[:]:
            mirrored = _inputs(batch["crops"].flip(2).numpy(), self._recipe)
            batches.append({**batch, **mirrored, "features": batch["features"].flip(2)})
        return batches

    def _batch(self, rng: np.random.Generator) -> Batch:
        recipe = self._recipe
        pairs = [self._sources[entry].draw(rng) for entry in draw_entries(recipe, recipe.batch // 2, rng)]
        views = [view for pair in pairs for view in augment_pair(pair, recipe.augment, rng)]
        batch = _inputs(np.stack([view.crop(recipe.size) for view in views]), recipe)
        batch["targets"] = torch.tensor([_SMOOTHING, 1 - _SMOOTHING]).repeat(len(pairs))
        if self._teacher is not None:
            logits, features = (torch.from_numpy(output) for output in self._teacher(views))
            batch["targets"] = (batch["targets"] + logits.sigmoid()) / 2
            batch["features"] = features.half()
        return batch


class _ClassifierLearner(Learner):
    def __init__(self, recipe: Recipe, network: nn.Module) -> None:
        super().__init__()
        self._recipe = recipe
        self.network = network

    def validate(self, sets: list[PreparedSet]) -> dict[str, float]:
        recipe, device, results = self._recipe, next(self.parameters()).device, {}
        for prepared in {prepared.path: prepared for prepared in sets}.values():
            samples = prepared.samples("validation")
            classes = [[sample for sample in samples if sample.fake == fake] for fake in (False, True)]
            if not all(classes):
                continue
            chosen = [s for part in classes for s in part[:: -(-len(part) // _VALIDATION_FACES)]]
            crops = np.stack([View.of(prepared.picture(s), recipe.augment.mean_zoom).crop(recipe.size) for s in chosen])
            logits = [
                self.network(**{name: x.to(device) for name, x in _inputs(crops[at : at + 32], recipe).items()})
                for at in range(0, len(crops), 32)
            ]
            results[f"AUC, {prepared.about.name}"] = auc([s.fake for s in chosen], torch.cat(logits).cpu().numpy())
        return results


class ReviewerLearner(_ClassifierLearner):
    def forward(self, batch: Batch) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self.network(batch["crops"]), batch["targets"])


class ICapsLearner(_ClassifierLearner):
    """With a teacher, HRNet's maps also learn to predict the teacher's patch features."""

    network: ICaps

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe, ICaps(recipe.size))
        self.imitate = nn.Conv2d(hrnet.MAPS, reviewer.WIDTH, 1)
        self.standardise = nn.BatchNorm2d(reviewer.WIDTH, affine=False)

    def forward(self, batch: Batch) -> Tensor:
        maps = self.network.maps(batch["crops"])
        logits = self.network.classify(maps, batch["histograms"])
        loss = functional.binary_cross_entropy_with_logits(logits, batch["targets"])
        if "features" not in batch:
            return loss
        features = functional.adaptive_avg_pool2d(batch["features"].float().permute(0, 3, 1, 2), self.network.grid)
        error: Tensor = self.imitate(maps).float() - self.standardise(features)
        # What the two faces of a pair share is mostly who they show. Their difference is the forgery.
        difference = error[0::2] - error[1::2]
        return loss + 2 * error.square().mean() + difference.square().mean() + 4 * error.mean((2, 3)).square().mean()
