"""One window of a live stream."""

from dataclasses import dataclass

WINDOW_SECONDS = 4.0  # a window ends at the first key frame after this long


@dataclass(frozen=True)
class Cut:
    start_seconds: float
    content: bytes  # a whole Matroska file
