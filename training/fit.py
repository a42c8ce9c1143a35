"""The training loop. A round's batches depend only on the seed and the round, so resuming changes nothing."""

import json
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import msgspec
import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

from facesieve.engines.networks.blocks import Scorer
from facesieve.engines.networks.loading import new_network
from facesieve.engines.networks.reviewer import Reviewer
from facesieve.training.checkpoint import Checkpoint
from facesieve.training.classification import FaceBatches, ReviewerLearner, ScorerLearner, Teacher
from facesieve.training.detection import SceneBatches, YoloLearner
from facesieve.training.prepared import About
from facesieve.training.progress import tracked
from facesieve.training.recipe import Recipe
from facesieve.training.task import STEPS_A_ROUND, Batch, Batches, Learner, mixed_precision, open_sets
from facesieve.training.trained import load_trained

_SAVE_SECONDS = 60
_VALIDATIONS = 4


@dataclass(frozen=True)
class Resources:
    """What a run may use. None of it changes what is learned."""

    loaders: int = 0
    compile: bool = False


@dataclass
class _Rounds(Dataset[list[Batch]]):
    batches: Batches
    seed: int
    rank: int
    teacher: Teacher | None

    def __getitem__(self, index: int) -> list[Batch]:
        batches = self.batches(np.random.default_rng([self.seed, index, self.rank]))
        return self.teacher(batches) if self.teacher else batches


def fit(recipe: Recipe, data: Path, folder: Path, resources: Resources, report: Callable[[str], None]) -> None:
    """Train, or go on training, in `folder`. Under torchrun, each process takes batches of its own."""
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    cv2.setNumThreads(1)  # before the loaders fork: one that inherits a pool of threads hangs on it
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if distributed.is_torchelastic_launched():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        _Run(recipe, data, folder, device).train(resources, report)
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()


class _Run:
    def __init__(self, recipe: Recipe, data: Path, folder: Path, device: torch.device) -> None:
        self._recipe, self._folder, self._device = recipe, folder, device
        self._rank = distributed.get_rank() if distributed.is_initialized() else 0
        self._sets = open_sets(recipe, data)
        self._learned_from = {prepared.about.name: prepared.about for prepared in self._sets}
        self._teacher = None
        if recipe.teacher:
            network = self._inherit(recipe.teacher, "reviewer")
            assert isinstance(network, Reviewer)
            self._teacher = Teacher(network, device)
        self._learner = self._new_learner().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimizer = _optimizer(recipe, self._learner)
        self._step = 0
        if Checkpoint.exists(folder):
            self._resume(Checkpoint.load(folder))
        folder.mkdir(parents=True, exist_ok=True)

    def train(self, resources: Resources, report: Callable[[str], None]) -> None:
        loss_of: Callable[[Batch], Tensor] = self._learner
        if distributed.is_initialized():
            loss_of = DistributedDataParallel(self._learner, find_unused_parameters=True)
        if resources.compile:
            # On a CPU the pattern matcher would bring back the fused attention that the reviewer avoids.
            loss_of = torch.compile(loss_of, options={"pattern_matcher": self._device.type == "cuda"})
        saved_at, losses, steps = time.monotonic(), [], self._recipe.steps
        for batches in self._rounds(resources):
            losses += [self._learn(loss_of, batch) for batch in batches]
            due = self._step * _VALIDATIONS // steps > (self._step - STEPS_A_ROUND) * _VALIDATIONS // steps
            if (due or time.monotonic() - saved_at > _SAVE_SECONDS) and self._rank == 0:
                speed = len(losses) * self._recipe.batch / (time.monotonic() - saved_at)
                report(self._save({"loss": float(torch.stack(losses).mean()), "images a second": speed}, validate=due))
                saved_at, losses = time.monotonic(), []

    def _inherit(self, source: str, architecture: str) -> torch.nn.Module:
        """Weights carry the terms of what they learned from into whatever learns from them."""
        trained = load_trained(source, architecture)
        for name, terms in trained.learned_from.items():
            if name in self._learned_from and self._learned_from[name].terms != terms:
                name = f"{name}, earlier"
            self._learned_from.setdefault(name, About(self._sets[0].about.kind, name, terms))
        return trained.network

    def _new_learner(self) -> Learner:
        recipe = self._recipe
        torch.manual_seed(recipe.seed)
        network = new_network(recipe.network, recipe.size, recipe.adapted_blocks)
        if recipe.start_from:
            try:
                network.load_state_dict(self._inherit(recipe.start_from, recipe.network).state_dict())
            except RuntimeError as error:
                raise ValueError(f"{recipe.start_from} has another size or adapted_blocks than the recipe") from error
        if isinstance(network, Scorer):
            return ScorerLearner(recipe, network)
        return ReviewerLearner(recipe, network) if isinstance(network, Reviewer) else YoloLearner(recipe.size, network)

    def _resume(self, saved: Checkpoint) -> None:
        before, now = (msgspec.structs.asdict(recipe) for recipe in (saved.recipe, self._recipe))
        if changed := [key for key in now if key != "steps" and before[key] != now[key]]:
            raise ValueError(f"{self._folder} holds a run with another {' and '.join(changed)}: use a new folder")
        self._learner.load_state_dict(saved.learner)
        self._optimizer.load_state_dict(saved.optimizer)
        self._step = saved.step

    def _rounds(self, resources: Resources) -> Iterator[list[Batch]]:
        recipe, teacher = self._recipe, self._teacher
        batches: Batches
        if recipe.network == "yolo":
            batches = SceneBatches(recipe, self._sets)
        else:
            batches = FaceBatches(recipe, self._sets, teacher.size if teacher else None)
        # On a CPU the teacher works in the loaders, beside the pupil. They cannot use a GPU.
        on_cpu = self._device.type == "cpu"
        rounds = _Rounds(batches, recipe.seed, self._rank, teacher if on_cpu else None)
        indices = range(self._step // STEPS_A_ROUND, math.ceil(recipe.steps / STEPS_A_ROUND))
        loader = DataLoader(
            rounds,
            None,
            sampler=indices,
            num_workers=resources.loaders,
            pin_memory=not on_cpu,
            # Any other way sends each of the teacher's weights as a file descriptor, and there are too many.
            multiprocessing_context="fork" if resources.loaders else None,
        )
        for loaded in tracked(loader, indices.stop, "Training", indices.start) if self._rank == 0 else loader:
            moved = [{name: part.to(self._device, non_blocking=True) for name, part in b.items()} for b in loaded]
            yield teacher(moved) if teacher and not on_cpu else moved

    def _learn(self, loss_of: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
        torch.manual_seed(hash((self._recipe.seed, self._step, self._rank)))  # for a network's own noise
        for group in self._optimizer.param_groups:
            group["lr"] = _rate(self._recipe, self._step)
        with mixed_precision(self._device):
            loss = loss_of(batch)
        self._optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self._learner.parameters(), 5.0, error_if_nonfinite=True, foreach=True)
        self._optimizer.step()
        self._step += 1
        return loss.detach()

    def _save(self, figures: dict[str, float], validate: bool) -> str:
        state = self._learner.state_dict(), self._optimizer.state_dict()
        Checkpoint(self._recipe, self._step, list(self._learned_from.values()), *state).save(self._folder)
        if validate:
            with torch.no_grad(), mixed_precision(self._device):
                figures |= self._learner.eval().validate(self._sets)
            self._learner.train()
        with (self._folder / "log.jsonl").open("a", encoding="utf-8") as log:
            log.write(json.dumps({"step": self._step, **figures}) + "\n")
        return "; ".join([f"step {self._step}", *(f"{name} {value:.3g}" for name, value in figures.items())])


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
    return recipe.optimizer.rate * warm_up * (1 + math.cos(math.pi * min(step / recipe.steps, 1))) / 2
