"""Verdicts as CSV, one row each."""

import csv
from typing import TextIO

from facesieve.pipeline.verdict import Verdict
from facesieve.pipeline.wording import remark

_COLUMNS = (
    "source",
    "status",
    "score",
    "reason",
    "remark",
    "tracks",
    "duration_seconds",
    "complete",
    "sha256",
    "model",
)


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, quoted or not. An apostrophe makes it text."""
    return (
        f"'{text}"
        if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) or (text[:1] in "\t\r\n" and text)
        else text
    )


class Table:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        self._writer.writerow(_COLUMNS)

    def add(self, verdict: Verdict) -> None:
        self._writer.writerow(
            [
                _inert(verdict.source),
                verdict.status,
                verdict.score,
                verdict.error.code if verdict.error else verdict.reason,
                _inert(remark(verdict)),
                len(verdict.tracks),
                verdict.duration_seconds,
                str(verdict.complete).lower(),
                verdict.content_sha256,
                _inert(f"{verdict.model.name} {verdict.model.version}"),
            ]
        )
        self._file.flush()
