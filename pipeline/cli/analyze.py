"""`facesieve analyze`."""

import contextlib
import functools
import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.cli.common import analyzer_options, evidence_option, expand, json_option, refusing
from facesieve.pipeline.cli.output import Printer
from facesieve.pipeline.job import Job
from facesieve.pipeline.media.naming import Source, Upload
from facesieve.pipeline.verdict import Verdict

_FILE = click.Path(dir_okay=False, path_type=Path)


def _ending_in(*suffixes: str) -> Callable[[click.Context, click.Parameter, Path | None], Path | None]:
    """With the file's name left out, as in `--report *.mp4`, the first video would be overwritten."""

    def check(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes and path.is_file():
            raise click.BadParameter(f"{path} exists and does not end in {suffixes[0]}, so it is not overwritten")
        return path

    return check


@click.command()
@click.argument("arguments", metavar="SOURCE...", nargs=-1, required=True)
@json_option
@click.option("--report", type=_FILE, metavar="FILE.html", callback=_ending_in(".html", ".htm"), help="Write a report.")
@click.option("--csv", type=_FILE, metavar="FILE.csv", callback=_ending_in(".csv"), help="Write a row for each source.")
@click.option("--annotated", type=click.Path(file_okay=False, path_type=Path), help="Write copies with boxes here.")
@evidence_option
@analyzer_options
def analyze(arguments: tuple[str, ...], as_json: bool, evidence: bool, **settings: Any) -> None:
    """Analyse files, folders, URLs, or - for standard input.

    Exits with 1 if any verdict is an error, and with 2 for a wrong call.
    """
    sources = expand(arguments)
    files = {name: settings.pop(name) for name in ("report", "csv", "annotated")}
    with contextlib.ExitStack() as stack:
        with refusing(OSError):
            analyzer, outputs = stack.enter_context(Analyzer(**settings)), None
            if any(files.values()):
                from facesieve.pipeline.report.outputs import Outputs

                outputs = stack.enter_context(Outputs(analyzer.bundle, **files))
        inspect = outputs.inspect if outputs and (files["report"] or files["annotated"]) else None
        submit = functools.partial(
            analyzer.submit, options=replace(analyzer.options, evidence=evidence), inspect=inspect
        )
        printer = stack.enter_context(Printer(as_json, len(sources)))
        for verdict in _in_order(submit, sources, 4 * analyzer.lanes, printer):
            printer.print(verdict)
            if outputs:
                outputs.add(verdict)
    sys.exit(1 if outputs and outputs.failed else printer.exit_code)


def _in_order(
    submit: Callable[[Source], Job], sources: list[str | Upload], at_once: int, printer: Printer
) -> Iterator[Verdict]:
    waiting = deque(sources)
    running: deque[Job] = deque()
    while waiting or running:
        while waiting and len(running) < at_once:
            running.append(submit(waiting.popleft()))
        with contextlib.suppress(TimeoutError):
            yield running[0].result(timeout=0.1)
            running.popleft()
        printer.show_progress(sum(job.progress.frames_done / (job.progress.frames_total or 1) for job in running))
