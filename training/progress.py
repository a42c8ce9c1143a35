"""A progress bar on standard error, where that is a terminal."""

import sys
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import Progress


def tracked[T](items: Iterable[T], total: int, description: str, done: int = 0) -> Iterator[T]:
    bar = Progress(
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )
    with bar:
        task = bar.add_task(description, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
