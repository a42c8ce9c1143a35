"""What a worker sees in a span: plain numbers, which travel to the supervisor."""

from dataclasses import dataclass, field

from facesieve.kernels.boxes import Region


@dataclass(slots=True)
class Sighting:
    """One face in one frame. Its numbers are the networks' own log-odds, before calibration."""

    seconds: float
    box: Region
    scored: float = 0.0
    reviewed: float | None = None
    jpeg: bytes | None = None


@dataclass(slots=True)
class SeenFrame:
    seconds: float
    thumbnail: bytes  # a few grey pixels, to tell scene cuts by
    faces: list[Sighting]


@dataclass
class SeenSpan:
    frames: list[SeenFrame] = field(default_factory=list)
    width: int = 0
    height: int = 0
    intact: bool = True
