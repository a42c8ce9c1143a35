"""What several subcommands share."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from facesieve.engines.bundle import ModelError
from facesieve.pipeline.media.folders import media_files
from facesieve.pipeline.media.naming import Upload, scheme_of
from facesieve.pipeline.options import LARGEST_EVERY, Options


class Refusal(click.ClickException):
    """A call that cannot be carried out as it was made."""

    exit_code = 2


@contextlib.contextmanager
def refusing(*kinds: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (ModelError, *kinds)
    try:
        yield
    except caught as error:
        raise Refusal(str(error)) from error


def option[Command: Callable[..., Any]](name: str, *aliases: str, **settings: Any) -> Callable[[Command], Command]:
    """An option that is also an environment variable: --allow-path is FACESIEVE_ALLOW_PATH."""
    variable = "FACESIEVE_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *aliases, envvar=variable, show_envvar=True, **settings)


def together[Command: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


DEFAULT_ADDRESS = "127.0.0.1:50051"
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EVERY = click.IntRange(1, LARGEST_EVERY)
FACES = click.Choice(["all", "largest"])
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON verdict a line.")
evidence_option = click.option("--evidence", is_flag=True, help="Attach the most suspect crops of each flagged track.")
analyzer_options = together(
    option("--model", metavar="NAME_OR_DIR", help="icaps-dino (the default), icaps, cgn, or a bundle's folder."),
    option("--detector", metavar="NAME_OR_DIR", help="yolo, viola-jones (the default for cgn), or a bundle's folder."),
    option("--every", type=EVERY, metavar="N", default=Options.every, help="Analyse one frame from each run of N."),
    option("--faces", type=FACES, default=Options.faces, help="Judge every face, or each frame's largest."),
    option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto"),
    option(
        "--workers", type=click.IntRange(1), metavar="N", help="Worker processes.  [default: one for each core or GPU]"
    ),
)


def expand(arguments: Iterable[str]) -> list[str | Upload]:
    """A folder stands for the media in it, and - for standard input."""
    sources: list[str | Upload] = []
    for argument in arguments:
        if argument == "-":
            if any(isinstance(source, Upload) for source in sources):
                raise click.UsageError("standard input (-) can be read only once")
            sources.append(Upload.of_file(sys.stdin.buffer, "-"))
        elif argument and not scheme_of(argument) and os.path.isdir(argument):  # noqa: PTH112 (Path raises on odd names)
            # An empty folder stays, and gets an error verdict.
            sources += [str(path) for path in media_files(Path(argument))] or [argument]
        else:
            sources.append(argument)
    return sources
