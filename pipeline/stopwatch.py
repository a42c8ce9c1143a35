"""Where a worker's time goes."""

import time
from collections import defaultdict


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """The time since the last lap went to `stage`."""
        now = time.perf_counter()
        self.seconds[stage] += now - self._last
        self._last = now
