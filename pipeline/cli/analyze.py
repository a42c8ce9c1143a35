"""`facesieve analyze`."""

import contextlib
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click

from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.cli.common import analyzer_options, evidence_option, expand, json_option, refusing
from facesieve.pipeline.cli.output import Printer
from facesieve.pipeline.job import Job
from facesieve.pipeline.media.sources import Upload
from facesieve.pipeline.options import Options
from facesieve.pipeline.verdict import Verdict


@click.command()
@click.argument("arguments", metavar="SOURCE...", nargs=-1, required=True)
@json_option
@evidence_option
@analyzer_options
def analyze(arguments: tuple[str, ...], as_json: bool, evidence: bool, **settings: Any) -> None:
    """Analyse files, folders, URLs, or - for standard input.

    Exits with 1 if any verdict is an error, and with 2 for a wrong call.
    """
    sources = expand(arguments)
    with refusing():
        analyzer = Analyzer(**settings)
    with analyzer, Printer(as_json, len(sources)) as printer:
        for verdict in _in_order(analyzer, sources, replace(analyzer.options, evidence=evidence), printer):
            printer.print(verdict)
    sys.exit(printer.exit_code)


def _in_order(analyzer: Analyzer, sources: list[str | Upload], options: Options, printer: Printer) -> Iterator[Verdict]:
    """Keeps a few jobs for each worker under way."""
    waiting = deque(sources)
    running: deque[Job] = deque()
    while waiting or running:
        while waiting and len(running) < 4 * analyzer.workers:
            running.append(analyzer.submit(waiting.popleft(), options=options))
        with contextlib.suppress(TimeoutError):
            yield running[0].result(timeout=0.1)
            running.popleft()
        printer.show_progress(sum(job.progress.frames_done / (job.progress.frames_total or 1) for job in running))
