"""What the supervisor and a worker say to each other."""

from dataclasses import dataclass
from pathlib import Path

from facesieve.engines.bundle import Bundle, ClassifierManifest, DetectorManifest
from facesieve.engines.gpu.runtime import Library
from facesieve.pipeline.media.plan import Plan, Span
from facesieve.pipeline.options import Options
from facesieve.pipeline.sightings import SeenSpan

ALIVE = "alive"  # from a worker in the middle of a task, which then waits for GO_ON or STOP
GO_ON = "go on"
STOP = "stop"


@dataclass(frozen=True)
class GpuParts:
    id: str  # as CUDA_VISIBLE_DEVICES names it
    library: Library
    dali: bool


@dataclass(frozen=True)
class Setup:
    """A worker's first message."""

    detector: Bundle[DetectorManifest]
    classifier: Bundle[ClassifierManifest]
    gpu: GpuParts | None = None
    lanes: int = 1


@dataclass(frozen=True)
class Task:
    """Analyse `span`. Without one: plan the file, and analyse it at once if it is a single span."""

    path: Path
    options: Options
    span: Span | None = None
    careful: bool = False  # a worker was lost over it, so it goes the plainest way


@dataclass(frozen=True)
class Answer:
    plan: Plan | None
    seen: SeenSpan | None
