"""`facesieve submit` and `facesieve watch`: clients of a running service."""

import contextlib
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from facesieve.pipeline.assembly import blank_verdict, failed
from facesieve.pipeline.cli.common import (
    DEFAULT_ADDRESS,
    EVERY,
    EXISTING_FILE,
    FACES,
    evidence_option,
    expand,
    json_option,
    option,
    together,
)
from facesieve.pipeline.cli.output import Printer
from facesieve.pipeline.job import Progress
from facesieve.pipeline.media.naming import Live, Upload, public_name, scheme_of
from facesieve.pipeline.media.sources import file_error
from facesieve.pipeline.verdict import Error, ErrorCode, Model, Status, Verdict

if TYPE_CHECKING:
    from facesieve.pipeline.client import Client

_CALLS_AT_ONCE = 8

_connection_options = together(
    option("--server", metavar="HOST:PORT", default=DEFAULT_ADDRESS),
    option("--token", help="The service's token."),
    click.option("--tls", is_flag=True, help="Use TLS. Implied by the next three."),
    click.option("--tls-ca", type=EXISTING_FILE, help="Trust this authority, in place of the public ones."),
    click.option("--tls-cert", type=EXISTING_FILE, help="Our certificate, for mutual TLS."),
    click.option("--tls-key", type=EXISTING_FILE, help="Its private key."),
)


@contextlib.contextmanager
def _connected(server: str, token: str | None, tls: bool, **files: Path | None) -> Iterator[Client]:
    import grpc

    from facesieve.pipeline.client import Client

    if bool(files["tls_cert"]) != bool(files["tls_key"]):
        raise click.UsageError("--tls-cert and --tls-key go together")
    pems = [path.read_bytes() if (path := files[name]) else None for name in ("tls_ca", "tls_key", "tls_cert")]
    with Client(server, token, grpc.ssl_channel_credentials(*pems) if tls or any(pems) else None) as client:
        try:
            yield client
        except grpc.RpcError as error:
            advice = "; is `facesieve serve` running there?" if error.code() == grpc.StatusCode.UNAVAILABLE else ""
            raise click.ClickException(f"{server}: {error.details()}{advice}") from error


@click.command()
@click.argument("arguments", metavar="SOURCE...", nargs=-1, required=True)
@json_option
@evidence_option
@click.option(
    "--every", type=EVERY, metavar="N", help="Analyse one frame from each run of N.  [default: the service's]"
)
@click.option("--faces", type=FACES, help="[default: the service's]")
@click.option("--live", is_flag=True, help="Follow one live stream, with a verdict on each window.")
@_connection_options
def submit(
    arguments: tuple[str, ...],
    as_json: bool,
    evidence: bool,
    live: bool,
    every: int | None,
    faces: str | None,
    **connection: Any,
) -> None:
    """Have a running service analyse sources. Files and folders are uploaded, and URIs are fetched by the service."""
    sources = expand(arguments)
    options = {"every": every, "faces": faces, "evidence": evidence}
    if live:
        if len(sources) != 1 or not (isinstance(sources[0], Upload) or scheme_of(sources[0])):
            raise click.UsageError("--live takes one URL, or - for standard input")
        with _connected(**connection) as client, Printer(as_json) as printer:
            for event in client.events(Live(sources[0]), **options):  # type: ignore[arg-type]
                if not isinstance(event, Progress):
                    printer.print(event)
        sys.exit(printer.exit_code)
    with (
        ThreadPoolExecutor(_CALLS_AT_ONCE) as calls,
        _connected(**connection) as client,
        Printer(as_json, len(sources)) as printer,
    ):
        for verdict in calls.map(lambda source: _verdict(client, source, options), sources):
            printer.print(verdict)
    sys.exit(printer.exit_code)


def _verdict(client: Client, source: str | Upload, options: dict[str, Any]) -> Verdict:
    """Waits while the service is full. What is wrong with this source alone becomes its verdict."""
    import grpc

    while True:
        try:
            return client.analyze(source, **options)
        except OSError as failure:
            error = file_error(failure).error
            break
        except grpc.RpcError as failure:
            if failure.code() == grpc.StatusCode.INVALID_ARGUMENT:
                error = Error(ErrorCode.INVALID_JOB, failure.details() or "", retryable=False)
                break
            if failure.code() != grpc.StatusCode.RESOURCE_EXHAUSTED or isinstance(source, Upload):  # read only once
                raise
            time.sleep(0.25)
    return failed(blank_verdict("", public_name(source), Model("", "", "", "", 0), {}), error)


@click.command()
@json_option
@click.option(
    "--status",
    "statuses",
    type=click.Choice([s.value for s in Status]),
    multiple=True,
    help="Only these. Can be repeated.",
)
@click.option("--replay", is_flag=True, help="Begin with the recent verdicts that the service has kept.")
@_connection_options
def watch(as_json: bool, statuses: tuple[str, ...], replay: bool, **connection: Any) -> None:
    """Print a running service's verdicts as they come."""
    with _connected(**connection) as client, Printer(as_json) as printer, contextlib.suppress(KeyboardInterrupt):
        feed = client.watch(map(Status, statuses), "start" if replay else "")
        click.echo(f"Watching {connection['server']}", err=True)
        for news in feed:
            if news.verdict:
                printer.print(news.verdict)
            else:
                click.echo(f"facesieve: {news.missed} verdicts went by unread", err=True)
