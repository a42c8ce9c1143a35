"""A prepared data set: one SQLite file of face crops or of scenes, which `prepare` writes and `fit` reads."""

import json
import os
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from facesieve.engines.cropping import CropGeometry

FORMAT_VERSION = 1
# The crop that is stored for a face. It is as tight as the public sets of crops, which have no margin to spare.
STORED_CROP = CropGeometry(scale=1.0, drop=0.055)

Split = Literal["train", "validation"]
Kind = Literal["faces", "scenes"]

_SCHEMA = """
CREATE TABLE IF NOT EXISTS about (json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS sources (name TEXT PRIMARY KEY, skipped TEXT);
CREATE TABLE IF NOT EXISTS samples (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, origin TEXT NOT NULL, split TEXT NOT NULL, fake INTEGER NOT NULL,
    boxes TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS pictures (id INTEGER PRIMARY KEY, encoded BLOB NOT NULL);
"""


class About(msgspec.Struct, frozen=True):
    kind: Kind
    name: str
    terms: str
    crop: CropGeometry = STORED_CROP
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True, slots=True)
class Sample:
    id: int
    source: str
    origin: str  # shared by a real video and its forgeries
    fake: bool


@dataclass(frozen=True)
class Encoded:
    data: bytes
    boxes: list[list[float]]


def encode(rgb: NDArray[np.uint8], kind: Kind, boxes: list[list[float]] | None = None) -> Encoded:
    # Crops are lossless, because compression is part of what a classifier reads. A detector does not care.
    suffix, options = (".png", []) if kind == "faces" else (".jpg", [cv2.IMWRITE_JPEG_QUALITY, 92])
    return Encoded(cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes(), boxes or [])


class PreparedSet:
    def __init__(self, path: Path, create: About | None = None) -> None:
        if create is None and not path.is_file():
            raise ValueError(f"{path}: no such prepared data set; make it with `facesieve-train prepare`")
        self.path = path
        self._connections: dict[int, sqlite3.Connection] = {}
        try:
            if create is not None:
                self._database.executescript(_SCHEMA)
                with self._database as database:
                    text = msgspec.json.encode(create).decode()
                    database.execute("INSERT INTO about SELECT ? WHERE NOT EXISTS (SELECT 1 FROM about)", (text,))
            self.about = msgspec.json.decode(self._database.execute("SELECT json FROM about").fetchone()[0], type=About)
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{path} is not a prepared data set: {error}") from error
        if self.about.format_version > FORMAT_VERSION:
            raise ValueError(f"{path} has format version {self.about.format_version}: upgrade facesieve to read it")
        if create is not None and create.kind != self.about.kind:
            raise ValueError(f"{path} holds {self.about.kind}, not {create.kind}")

    @property
    def _database(self) -> sqlite3.Connection:
        """A connection must not cross a fork, so each loader process opens its own."""
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = sqlite3.connect(self.path)
        return self._connections[os.getpid()]

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_connections": {}}

    def samples(self, split: Split) -> list[Sample]:
        rows = self._database.execute("SELECT id, source, origin, fake FROM samples WHERE split = ?", (split,))
        return [Sample(id, source, origin, bool(fake)) for id, source, origin, fake in rows]

    def picture(self, sample: Sample) -> NDArray[np.uint8]:
        (encoded,) = self._database.execute("SELECT encoded FROM pictures WHERE id = ?", (sample.id,)).fetchone()
        return np.asarray(cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8)

    def boxes(self, sample: Sample) -> NDArray[np.float32]:
        """A scene's faces as rows of x, y, width, height, and 1 if sure or 0 if it may be no face."""
        (text,) = self._database.execute("SELECT boxes FROM samples WHERE id = ?", (sample.id,)).fetchone()
        return np.array(json.loads(text), np.float32).reshape(-1, 5)

    def sources(self) -> dict[str, str | None]:
        """Each source that has been read, with the reason if it was skipped."""
        return dict(self._database.execute("SELECT name, skipped FROM sources"))

    def add(
        self, source: str, origin: str, split: Split, fake: bool, pictures: list[Encoded], skipped: str | None = None
    ) -> None:
        """All that came of one source. It is kept at the next `commit`."""
        self._database.execute("INSERT OR REPLACE INTO sources VALUES (?, ?)", (source, skipped))
        for picture in pictures:
            row = (source, origin, split, fake, json.dumps(picture.boxes))
            id = self._database.execute("INSERT INTO samples VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            self._database.execute("INSERT INTO pictures VALUES (?, ?)", (id, picture.data))

    def commit(self) -> None:
        self._database.commit()
