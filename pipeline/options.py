"""What a caller may choose for each job."""

from dataclasses import dataclass
from typing import Literal

FaceRule = Literal["all", "largest"]
LARGEST_EVERY = 100_000


@dataclass(frozen=True)
class Options:
    every: int = 5  # analyse one frame from each run of this many
    faces: FaceRule = "all"
    evidence: bool = False  # attach the most suspect crops of each flagged track

    def __post_init__(self) -> None:
        if not isinstance(self.every, int) or not 1 <= self.every <= LARGEST_EVERY:
            raise ValueError(f"every must be a whole number from 1 to {LARGEST_EVERY}, not {self.every!r}")
        if self.faces not in ("all", "largest"):
            raise ValueError("faces must be 'all' or 'largest'")
