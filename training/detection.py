"""Training the YOLO."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from facesieve.engines.detector import Detector, YoloSearch
from facesieve.engines.yolo_grid import BOX_UNIT, cells
from facesieve.kernels.device import Array
from facesieve.training.detector_metrics import tally_scenes
from facesieve.training.face_pairs import pick
from facesieve.training.prepared import PreparedSet
from facesieve.training.recipe import Recipe
from facesieve.training.scene_views import Scene, cell_targets, scene_view
from facesieve.training.task import STEPS_A_ROUND, Batch, Learner, draw_entries

DETECTOR_PIXELS = 512 * 288
_VIEWS_A_SCENE = 3  # decoding a scene costs more than cutting a view from it
_VALIDATION_SCENES = 300


class SceneBatches:
    def __init__(self, recipe: Recipe, sets: list[PreparedSet]) -> None:
        self._recipe = recipe
        self._sets = [(prepared, prepared.samples("train")) for prepared in sets]

    def __call__(self, rng: np.random.Generator) -> list[Batch]:
        size, count = self._recipe.size, self._recipe.batch * STEPS_A_ROUND
        scenes = []
        for entry in draw_entries(self._recipe, count // _VIEWS_A_SCENE, rng):
            prepared, samples = self._sets[entry]
            sample = pick(samples, rng)
            scenes.append(Scene(prepared.picture(sample), prepared.boxes(sample)))
        views = [scene_view(scenes[i % len(scenes)], pick(scenes, rng), size, rng) for i in rng.permutation(count)]
        pictures = torch.from_numpy(np.stack([view.image for view in views])).chunk(STEPS_A_ROUND)
        targets = torch.from_numpy(np.stack([cell_targets(view.boxes, size) for view in views])).chunk(STEPS_A_ROUND)
        return [{"pictures": a, "targets": b} for a, b in zip(pictures, targets, strict=True)]


class YoloLearner(Learner):
    """A cell's confidence learns how well its box fits (quality focal loss), and its box learns generalised IoU."""

    grid: Tensor

    def __init__(self, size: int, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("grid", torch.from_numpy(cells(size, size)), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        output, targets = self.network(batch["pictures"]), batch["targets"]
        positive, counted = targets[..., 4] > 0, targets[..., 4] >= 0
        centres = self.grid[:, :2] + output[..., 1:3] * self.grid[:, 2:]
        halves = output[..., 3:].clamp(-4, 3).exp() * self.grid[:, 2:] * BOX_UNIT / 2
        true_centres, true_halves = targets[..., :2], targets[..., 2:4] / 2
        starts = torch.stack([centres - halves, true_centres - true_halves])
        ends = torch.stack([centres + halves, true_centres + true_halves])
        shared = _area((ends.amin(0) - starts.amax(0)).clamp(min=0))
        union = 4 * (_area(halves) + _area(true_halves)) - shared
        overlap = shared / union
        box_loss = 2 - overlap - union / _area(ends.amax(0) - starts.amin(0))
        quality = overlap.detach() * positive
        surprise = functional.binary_cross_entropy_with_logits(output[..., 0], quality, reduction="none")
        confidence_loss = surprise * (output[..., 0].sigmoid() - quality) ** 2
        loss: Tensor = (1.5 * confidence_loss * counted + box_loss * positive).sum() / positive.sum().clamp(min=1)
        return loss

    def validate(self, sets: list[PreparedSet]) -> dict[str, float]:
        def network(pictures: Array) -> NDArray[np.float32]:
            return np.asarray(self.network(torch.as_tensor(pictures).to(self.grid.device)).cpu(), np.float32)

        tally = tally_scenes(Detector(YoloSearch(network), DETECTOR_PIXELS, 0.5, 0.2), sets[0], _VALIDATION_SCENES)
        return {f"recall at precision 0.95, {sets[0].about.name}": tally.recall_at(0.95)}


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]
