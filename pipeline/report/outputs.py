"""The files that one run of `analyze` writes."""

import contextlib
import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path

import av

from facesieve.engines.bundle import Bundle, ClassifierManifest
from facesieve.pipeline.report.annotate import write_annotated
from facesieve.pipeline.report.page import Report
from facesieve.pipeline.report.table import Table
from facesieve.pipeline.scoring import Judgement
from facesieve.pipeline.verdict import Verdict

log = logging.getLogger(__name__)


class Outputs(contextlib.ExitStack):
    """Opens its files at once, so that a wrong path is known before the work. The report is written on leaving."""

    def __init__(
        self, bundle: Bundle[ClassifierManifest], report: Path | None, csv: Path | None, annotated: Path | None
    ) -> None:
        super().__init__()
        self.failed = False
        self._annotated, self._report, self._table = annotated, Report(bundle) if report else None, None
        if annotated:
            annotated.mkdir(parents=True, exist_ok=True)
        if csv:  # the byte-order mark tells Excel that this is UTF-8
            self._table = Table(self.enter_context(csv.open("w", encoding="utf-8-sig", newline="")))
        if report and self._report:
            self.callback(self._report.write, self.enter_context(report.open("w", encoding="utf-8")))

    def inspect(self, path: Path, verdict: Verdict, judgements: list[Judgement]) -> None:
        if self._report:
            self._report.inspect(verdict, judgements)
        for stem in _stems(self._annotated, verdict.source) if self._annotated else ():
            try:
                write_annotated(path, judgements, stem)
            except FileExistsError:
                continue
            except (OSError, av.FFmpegError) as error:
                log.error("no annotated copy of %r could be written: %s", verdict.source, error)
                self.failed = True
            return

    def add(self, verdict: Verdict) -> None:
        for output in (self._report, self._table):
            if output:
                output.add(verdict)


def _stems(folder: Path, source: str) -> Iterator[Path]:
    """Names to try in turn: no file is ever overwritten."""
    name = re.sub(r"[^\w.-]+", "_", Path(source).stem).strip(".-")[:60] or "input"
    return (folder / f"{name}.annotated{f'-{number}' if number > 1 else ''}" for number in itertools.count(1))
