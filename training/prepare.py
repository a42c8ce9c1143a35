"""Fill a prepared data set from labelled media, on every core. A second run goes on where the first stopped."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from facesieve.training.cutting import Cutter, finder
from facesieve.training.layouts import Item
from facesieve.training.prepared import PreparedSet
from facesieve.training.progress import tracked

_COMMIT_SECONDS = 5


def prepare(items: list[Item], root: Path, prepared: PreparedSet, cutter: Cutter, workers: int) -> None:
    """Files that were skipped before are tried again, because they may have been mended since."""
    done = {name for name, skipped in prepared.sources().items() if skipped is None}
    named = {Path(os.path.relpath(item.path, root)).as_posix(): item for item in items}
    waiting = {name: item for name, item in named.items() if name not in done}
    if not all(item.crop_side or item.boxes is not None for item in waiting.values()):
        finder(cutter.detector)  # fails here, once, if it cannot be had
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    committed = time.monotonic()
    try:
        results = pool.map(cutter, waiting.values(), chunksize=1 + min(len(waiting) // 500, 31))
        for (name, item), cuts in zip(waiting.items(), tracked(results, len(waiting), "Preparing"), strict=True):
            prepared.add(name, item.origin, item.split, item.fake, cuts.pictures, cuts.skipped)
            if time.monotonic() - committed > _COMMIT_SECONDS:
                prepared.commit()
                committed = time.monotonic()
        prepared.commit()
    finally:
        pool.shutdown(cancel_futures=True)
