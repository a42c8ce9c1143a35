"""The training loop. A round's batches depend only on the seed and the round, so a resumed run equals an unbroken one."""

import json
import math
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import msgspec
import numpy as np
import torch
from rich.progress import Progress
from safetensors.torch import load_file
from torch.utils.data import DataLoader, Dataset

from facesieve.engines.base_weights import DINOV2_SMALL, obtain_base
from facesieve.engines.networks.reviewer import Reviewer
from facesieve.training.checkpoint import Checkpoint
from facesieve.training.classification import FaceBatches, ICapsLearner, ReviewerLearner
from facesieve.training.detection import SceneBatches, YoloLearner
from facesieve.training.recipe import Recipe
from facesieve.training.task import STEPS_A_ROUND, Batch, Batches, Learner, open_sets

_SAVE_SECONDS = 60
_VALIDATIONS = 4


@dataclass(frozen=True)
class Resources:
    """What a run may use. None of it changes what is learned."""

    loaders: int = 0
    compile: bool = False


class _Rounds(Dataset[list[Batch]]):
    def __init__(self, batches: Batches, seed: int) -> None:
        self._batches, self._seed = batches, seed

    def __getitem__(self, index: int) -> list[Batch]:
        cv2.setNumThreads(1)
        return self._batches(np.random.default_rng([self._seed, index]))


def new_learner(recipe: Recipe) -> Learner:
    torch.manual_seed(recipe.seed)
    if recipe.network == "yolo":
        return YoloLearner(recipe.size)
    if recipe.network == "icaps":
        return ICapsLearner(recipe)
    network = Reviewer(recipe.size)
    network.load_base(load_file(obtain_base(DINOV2_SMALL)))
    return ReviewerLearner(recipe, network)


def _optimizer(recipe: Recipe, learner: Learner) -> torch.optim.Optimizer:
    settings = recipe.optimizer
    tuned = [parameter for parameter in learner.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in tuned if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in tuned if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.name == "sgd":
        return torch.optim.SGD(groups, settings.rate, settings.momentum)
    return torch.optim.AdamW(groups, settings.rate, (settings.momentum, 0.99), fused=True)


def _rate(recipe: Recipe, step: int) -> float:
    if recipe.optimizer.schedule == "constant":
        return recipe.optimizer.rate
    warm_up = min(1.0, (step + 1) / min(200, recipe.steps / 20))
    return recipe.optimizer.rate * warm_up * (1 + math.cos(math.pi * step / recipe.steps)) / 2


def fit(recipe: Recipe, data: Path, run: Path, resources: Resources, teacher=None) -> None:
    sets = open_sets(recipe, data)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    fast_bf16 = torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    learner = new_learner(recipe).to(device, memory_format=torch.channels_last)
    optimizer = _optimizer(recipe, learner)
    step = 0
    if Checkpoint.exists(run):
        saved = Checkpoint.load(run)
        learner.load_state_dict(saved.learner)
        optimizer.load_state_dict(saved.optimizer)
        step = saved.step
    run.mkdir(parents=True, exist_ok=True)
    batches = SceneBatches(recipe, sets) if recipe.network == "yolo" else FaceBatches(recipe, sets, teacher)
    rounds = range(step // STEPS_A_ROUND, math.ceil(recipe.steps / STEPS_A_ROUND))
    loader = DataLoader(_Rounds(batches, recipe.seed), None, sampler=rounds, num_workers=resources.loaders)
    # On a CPU the pattern matcher would bring back the fused attention that the reviewer avoids.
    options = {"pattern_matcher": device.type == "cuda"}
    loss_of = torch.compile(learner, options=options) if resources.compile else learner
    saved_at, losses = time.monotonic(), []
    for batch_list in loader:
        for batch in batch_list:
            for group in optimizer.param_groups:
                group["lr"] = _rate(recipe, step)
            with torch.autocast(device.type, torch.bfloat16, enabled=fast_bf16):
                loss = loss_of({name: tensor.to(device) for name, tensor in batch.items()})
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(learner.parameters(), 5.0, error_if_nonfinite=True, foreach=True)
            optimizer.step()
            losses.append(loss.item())
            step += 1
        due = step * _VALIDATIONS // recipe.steps > (step - STEPS_A_ROUND) * _VALIDATIONS // recipe.steps
        if due or time.monotonic() - saved_at > _SAVE_SECONDS:
            entry = {"step": step, "loss": float(np.mean(losses)), "images_per_second": len(losses) * recipe.batch / (time.monotonic() - saved_at)}
            Checkpoint(recipe, step, [s.about for s in sets], learner.state_dict(), optimizer.state_dict()).save(run)
            if due:
                with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=fast_bf16):
                    entry |= learner.eval().validate(sets)
                learner.train()
            print(json.dumps(entry), flush=True)
            saved_at, losses = time.monotonic(), []
