"""A submitted job, as its caller holds it."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

from facesieve.pipeline.verdict import Verdict

_UNREAD_EVENTS = 1024


@dataclass(frozen=True)
class Progress:
    frames_done: int
    frames_total: int


@dataclass(frozen=True)
class Window:
    """A verdict on a part of a longer video or of a live stream, as if that part were the whole of it."""

    start_seconds: float
    end_seconds: float
    verdict: Verdict


Event = Progress | Window | Verdict


class Cancellation(threading.Event):
    """Also reads as set once its time is up."""

    _deadline = math.inf

    def after(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    @property
    def overdue(self) -> bool:
        return time.monotonic() > self._deadline

    def is_set(self) -> bool:
        return super().is_set() or self.overdue


class Job:
    """Iterate over it for events as they come. The last is the verdict. Of unread events, the newest 1,024 are kept."""

    def __init__(self, id: str) -> None:
        self.id = id
        self.cancelled = Cancellation()
        self.progress = Progress(0, 0)
        self._verdict: Future[Verdict] = Future()
        self._events: deque[Event] = deque(maxlen=_UNREAD_EVENTS)
        self._news = threading.Condition()

    def cancel(self) -> None:
        """Stop the work. Unless the job is already done, its verdict is a `cancelled` error."""
        self.cancelled.set()

    def result(self, timeout: float | None = None) -> Verdict:
        return self._verdict.result(timeout)

    def when_done(self, callback: Callable[[Verdict], object]) -> None:
        self._verdict.add_done_callback(lambda verdict: callback(verdict.result()))

    def __iter__(self) -> Iterator[Event]:
        while True:
            with self._news:
                self._news.wait_for(lambda: self._events)
                # The verdict stays, so that a second iteration ends too.
                event = self._events[0] if isinstance(self._events[0], Verdict) else self._events.popleft()
            yield event
            if isinstance(event, Verdict):
                return

    def emit(self, event: Event) -> None:
        """For the analyzer."""
        if isinstance(event, Progress):
            self.progress = event
        elif isinstance(event, Verdict):
            self._verdict.set_result(event)
        with self._news:
            self._events.append(event)
            self._news.notify_all()
