"""Link faces from frame to frame into tracks."""

import numpy as np

from facesieve.pipeline.sightings import SeenFrame, Sighting

THUMBNAIL_SIDE = 16
_GAP_SECONDS = 1.5  # a track survives this long unseen
_REACH = 0.9  # how far a face may be from where it was expected, in face sizes
_CUT_LIKENESS = 0.5  # thumbnails that correlate less than this, and differ visibly, are of different scenes


class Linker:
    def __init__(self) -> None:
        self.tracks: list[list[Sighting]] = []
        self._open: list[list[Sighting]] = []
        self._previous: SeenFrame | None = None

    def add(self, frame: SeenFrame) -> None:
        if self._previous is not None:
            oldest = min(frame.seconds - _GAP_SECONDS, self._previous.seconds)
            cut = _is_cut(self._previous.thumbnail, frame.thumbnail)
            self._open = [] if cut else [track for track in self._open if track[-1].seconds >= oldest]
        self._previous = frame
        unmatched = dict(enumerate(frame.faces))
        if self._open and unmatched:
            distances = _distances(self._open, frame)
            while distances.min() <= _REACH:
                track, face = divmod(int(distances.argmin()), len(frame.faces))
                self._open[track].append(unmatched.pop(face))
                distances[track] = distances[:, face] = np.inf
        started = [[face] for face in unmatched.values()]
        self._open += started
        self.tracks += started


def _distances(tracks: list[list[Sighting]], frame: SeenFrame) -> np.ndarray:
    """From where each track is expected to each face: the shift in face sizes, plus the change of size."""
    expected = np.array([_expected(track, frame.seconds) for track in tracks])[:, None]
    found = np.array([_place(face) for face in frame.faces])[None]
    shift = np.linalg.norm(expected[..., :2] - found[..., :2], axis=2) / np.maximum(expected[..., 2], found[..., 2])
    return np.asarray(shift + np.abs(np.log(expected[..., 2] / found[..., 2])))


def _place(face: Sighting) -> tuple[float, float, float]:
    x, y, width, height = face.box
    return x + width / 2, y + height / 2, (width * height) ** 0.5


def _expected(track: list[Sighting], seconds: float) -> tuple[float, float, float]:
    """Carries a track's recent motion on, which keeps two faces apart as they cross."""
    last, earlier = track[-1], track[max(-len(track), -4)]
    (x, y, size), (x0, y0, _) = _place(last), _place(earlier)
    elapsed = last.seconds - earlier.seconds
    ahead = min((seconds - last.seconds) / elapsed, 2.0) if elapsed > 0 else 0.0
    return x + ahead * (x - x0), y + ahead * (y - y0), size


def _is_cut(before: bytes, after: bytes) -> bool:
    a, b = (np.frombuffer(thumbnail, np.uint8).astype(np.float32) for thumbnail in (before, after))
    a, b = a - a.mean(), b - b.mean()
    return bool(np.abs(a - b).mean() > 10 and a @ b < _CUT_LIKENESS * np.sqrt((a @ a) * (b @ b)))
