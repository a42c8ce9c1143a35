"""Verdicts on a terminal: JSON lines for programs, or a table for people, with a progress bar on standard error."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Self

import click
import msgspec

from facesieve.pipeline.job import Window
from facesieve.pipeline.verdict import Status, Verdict
from facesieve.pipeline.wording import clock, remark

if TYPE_CHECKING:
    from rich.progress import Progress

_COLOURS = {
    Status.LIKELY_FAKE: "red",
    Status.INCONCLUSIVE: "yellow",
    Status.NO_MANIPULATION_FOUND: "green",
    Status.ERROR: "magenta",
}
_STATUS_WIDTH = max(map(len, Status))


def _row(event: Verdict | Window) -> str:
    if isinstance(event, Window):
        name = f"window {clock(event.start_seconds)}-{clock(event.end_seconds)}"
        return _row(msgspec.structs.replace(event.verdict, source=name))
    verdict = event
    status = click.style(f"{verdict.status:{_STATUS_WIDTH}}", fg=_COLOURS.get(verdict.status))
    score = "-" if verdict.score is None else f"{verdict.score:.2f}"
    length = clock(verdict.duration_seconds) if verdict.duration_seconds else "-"
    text = (verdict.source or verdict.id) + (f"  ({note})" if (note := remark(verdict)) else "")
    # A file's name must not be able to drive the terminal.
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return f"{status}  {score:>5}  {len(verdict.tracks):>5}  {length:>7}  {text}"


class Printer:
    """Prints each verdict as it comes. `total` is how many will come, if that is known."""

    def __init__(self, as_json: bool, total: int | None = None) -> None:
        self._as_json, self._headed = as_json, False
        self._statuses: Counter[Status] = Counter()
        self._bar: Progress | None = None
        if total is not None and sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(console=console.Console(stderr=True), transient=True, redirect_stdout=False)
            self._task = self._bar.add_task("Analysing", total=total)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        if not self._as_json and self._statuses.total() > 1:
            click.echo("\n" + ", ".join(f"{self._statuses[s]} {s}" for s in Status if self._statuses[s]))

    @property
    def exit_code(self) -> int:
        return 1 if self._statuses[Status.ERROR] else 0

    def show_progress(self, unprinted: float) -> None:
        """`unprinted` is the work done on sources whose verdicts are not printed yet, counted in sources."""
        if self._bar:
            self._bar.update(self._task, completed=self._statuses.total() + unprinted)

    def print(self, event: Verdict | Window) -> None:
        shares_terminal = self._bar if sys.stdout.isatty() else None
        if shares_terminal:
            shares_terminal.stop()
        if self._as_json:
            click.echo(msgspec.json.encode(event))
        else:
            if not self._headed:
                click.secho(f"{'STATUS':{_STATUS_WIDTH}}  SCORE  FACES   LENGTH  SOURCE", bold=True)
                self._headed = True
            click.echo(_row(event))
        if isinstance(event, Verdict):
            self._statuses[event.status] += 1
        self.show_progress(0)
        if shares_terminal:
            shares_terminal.start()
