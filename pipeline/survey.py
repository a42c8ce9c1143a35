"""Have the workers look at one file: plan it, then keep a few of its spans in their queue at a time."""

import itertools
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from facesieve.pipeline.media.plan import Plan
from facesieve.pipeline.options import Options
from facesieve.pipeline.pool import Pool
from facesieve.pipeline.sightings import SeenSpan
from facesieve.pipeline.tasks import Task


def survey(pool: Pool, path: Path, options: Options, cancelled: threading.Event) -> tuple[Plan, Iterator[SeenSpan]]:
    """The file's plan, and what was seen in each of its spans, in order."""
    first = pool.submit(Task(path, options), cancelled).result()
    plan = first.plan
    assert plan is not None
    if first.seen is not None:
        return plan, iter([first.seen])

    def spans() -> Iterator[SeenSpan]:
        # Enough to keep every worker busy, and so few that other jobs get their turns in between.
        submitted = (pool.submit(Task(path, options, span), cancelled) for span in plan.spans)
        waiting = deque(itertools.islice(submitted, pool.lanes + (pool.lanes + 1) // 2))
        while waiting:
            seen = waiting.popleft().result().seen
            waiting.extend(itertools.islice(submitted, 1))
            assert seen is not None
            yield seen

    return plan, spans()
