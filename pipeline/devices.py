"""Which workers to start."""

from typing import Literal

from facesieve.engines.bundle import Bundle, ClassifierManifest, DetectorManifest, ModelError
from facesieve.pipeline.cores import usable_cores
from facesieve.pipeline.tasks import Setup

Device = Literal["auto", "cpu", "cuda"]


def plan_workers(
    detector: Bundle[DetectorManifest], classifier: Bundle[ClassifierManifest], device: Device, workers: int | None
) -> list[Setup]:
    if device not in ("auto", "cpu"):
        raise ModelError(f"device {device} is not available: this version of facesieve analyses on the CPU only")
    return [Setup(detector, classifier)] * (workers or usable_cores())
