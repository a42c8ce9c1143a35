"""The latest verdicts, for watchers. Adding never waits: a slow watcher falls off the end, and is told so."""

import threading
import uuid
from collections import deque
from collections.abc import Iterator

from facesieve.proto.v1 import facesieve_pb2 as pb

START = "start"
KEPT_VERDICTS = 10_000
KEPT_BYTES = 32 * 2**20


class Feed:
    def __init__(self) -> None:
        self._run = uuid.uuid4().hex[:12]
        self._kept: deque[bytes] = deque()
        self._bytes = 0
        self._added = 0
        self._closed = False
        self._news = threading.Condition()

    def add(self, verdict: pb.Verdict) -> None:
        packed = verdict.SerializeToString()
        with self._news:
            self._kept.append(packed)
            self._added += 1
            self._bytes += len(packed)
            while len(self._kept) > KEPT_VERDICTS or self._bytes > KEPT_BYTES:
                self._bytes -= len(self._kept.popleft())
            self._news.notify_all()

    def close(self) -> None:
        """Watches end once they have read what is kept."""
        with self._news:
            self._closed = True
            self._news.notify_all()

    def follow(self, cursor: str, gone: threading.Event) -> Iterator[pb.WatchResponse]:
        """The position is fixed by this call, not by the first read."""
        run, _, number = cursor.partition(":")
        with self._news:
            ours = run == self._run and number.isdecimal() and len(number) < 20 and int(number) <= self._added
            position = int(number) if ours else self._added - len(self._kept) if cursor else self._added
        return self._responses(position, not ours and cursor not in ("", START), gone)

    def _responses(self, position: int, restarted: bool, gone: threading.Event) -> Iterator[pb.WatchResponse]:
        if restarted:
            yield pb.WatchResponse(restarted=True, cursor=f"{self._run}:{position}")
        while not gone.is_set():
            with self._news:
                if position == self._added:
                    if self._closed:
                        return
                    self._news.wait(1.0)
                    continue
                oldest = self._added - len(self._kept)
                if position < oldest:
                    response, position = pb.WatchResponse(missed=oldest - position), oldest
                else:
                    response = pb.WatchResponse(verdict=pb.Verdict.FromString(self._kept[position - oldest]))
                    position += 1
            response.cursor = f"{self._run}:{position}"
            yield response
