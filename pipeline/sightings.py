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
    sharpness: float | None = None  # like the review and the crop, of a few faces of each track
    jpeg: bytes | None = None


@dataclass(slots=True)
class SeenFrame:
    seconds: float
    thumbnail: bytes  # a few grey pixels, to tell scene cuts by
    faces: list[Sighting]

    def stretch(self, across: float, down: float) -> None:
        for face in self.faces:
            face.box = face.box.scaled(across, down)


@dataclass
class SeenSpan:
    frames: list[SeenFrame] = field(default_factory=list)
    width: int = 0
    height: int = 0
    intact: bool = True
    stage_seconds: dict[str, float] = field(default_factory=dict)

    def add(self, frame: SeenFrame, width: int, height: int) -> None:
        """A player stretches a video that changes size to its first size, and the boxes go with it."""
        if not self.frames:
            self.width, self.height = width, height
        frame.stretch(self.width / width, self.height / height)
        self.frames.append(frame)

    def show_at(self, width: int, height: int) -> None:
        for frame in self.frames:
            frame.stretch(width / self.width, height / self.height)
        self.width, self.height = width, height

    def later_by(self, seconds: float) -> SeenSpan:
        """Moves its times, and returns it."""
        for frame in self.frames:
            frame.seconds += seconds
            for face in frame.faces:
                face.seconds += seconds
        return self
