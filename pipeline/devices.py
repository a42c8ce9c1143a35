"""Which workers to start."""

import logging
from itertools import cycle, islice
from typing import Literal, get_args

from facesieve.engines.bundle import Bundle, ClassifierManifest, DetectorManifest, ModelError
from facesieve.pipeline.cores import usable_cores
from facesieve.pipeline.gpu_survey import survey_gpus
from facesieve.pipeline.tasks import GpuParts, Setup

log = logging.getLogger(__name__)

Device = Literal["auto", "cpu", "cuda"]
_MOST_LANES = 16  # spans in hand on one GPU: enough to keep all of its decoders busy
_BYTES_A_LANE = 2 * 2**30


def plan_workers(
    detector: Bundle[DetectorManifest], classifier: Bundle[ClassifierManifest], device: Device, workers: int | None
) -> list[Setup]:
    if device not in get_args(Device):
        raise ValueError(f"device must be auto, cpu or cuda, not {device!r}")
    found = survey_gpus() if device != "cpu" else None
    if found is None or found.missing:
        if found and device == "cuda":
            raise ModelError(f"device cuda cannot be used: {found.missing}")
        return [Setup(detector, classifier)] * (workers or usable_cores())
    log.info("using %s", found)
    cards = list(islice(cycle(found.cards), workers or len(found.cards)))
    return [
        Setup(
            detector,
            classifier,
            GpuParts(card.id, found.library, found.dali),
            lanes=max(1, min(_MOST_LANES, card.memory_bytes // _BYTES_A_LANE) // cards.count(card)),
        )
        for card in cards
    ]
