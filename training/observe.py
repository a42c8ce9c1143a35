"""Run the service's workers over labelled media, and keep the networks' numbers before any calibration."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from facesieve.pipeline.assembly import Assembly
from facesieve.pipeline.media.sources import file_error
from facesieve.pipeline.options import Options
from facesieve.pipeline.pool import Pool
from facesieve.pipeline.sightings import Sighting
from facesieve.pipeline.survey import survey
from facesieve.pipeline.tasks import Setup
from facesieve.pipeline.verdict import JobError
from facesieve.training.layouts import Item
from facesieve.training.progress import tracked


@dataclass(frozen=True)
class Observed:
    item: Item
    frames: int
    tracks: list[list[Sighting]]

    @property
    def group(self) -> str:
        return f"{self.item.dataset}/{self.item.group or self.item.origin}"


def observe(setup: Setup, items: list[Item], workers: int, report: Callable[[str], None]) -> list[Observed]:
    """Files that cannot be read are reported and left out."""
    pool, options, stop = Pool([setup] * workers), Options(), threading.Event()

    def look(item: Item) -> Observed | None:
        whole = Assembly(options.faces)
        try:
            for span in survey(pool, item.path, options, stop)[1]:
                whole.add(span)
        except (JobError, OSError) as error:
            if not stop.is_set():
                report(f"skipped {item.path}: {file_error(error) if isinstance(error, OSError) else error}")
            return None
        return Observed(item, whole.frames, whole.tracks)

    with ThreadPoolExecutor(2 * workers) as threads:
        try:
            return [seen for seen in tracked(threads.map(look, items), len(items), "Analysing") if seen]
        finally:
            stop.set()
            pool.close()
