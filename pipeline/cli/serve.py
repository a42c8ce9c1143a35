"""`facesieve serve`."""

import logging
import signal
from pathlib import Path
from typing import Any, Literal

import click

from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.cli.common import DEFAULT_ADDRESS, EXISTING_FILE, analyzer_options, option, refusing
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.models import DEFAULT_MODEL

log = logging.getLogger(__name__)


@click.command()
@option("--grpc", "address", metavar="HOST:PORT", default=DEFAULT_ADDRESS, help="Where the gRPC API listens.")
@option("--kafka", metavar="HOST:PORT[,...]", help="Take jobs from these brokers, and publish verdicts to them.")
@option("--kafka-option", metavar="KEY=VALUE", multiple=True, help="A setting of kafka-python. Can be repeated.")
@option("--group", default="facesieve", help="The consumer group.")
@option("--start-from", type=click.Choice(["earliest", "latest"]), default="earliest", help="Where a new group starts.")
@option(
    "--allow-path",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    help="A folder whose files jobs may name. Can be repeated.",
)
@option("--allow-host", metavar="HOST", multiple=True, help="A private host that jobs may name. Can be repeated.")
@option("--token", help="What callers must send as a bearer token.")
@option("--tls-cert", type=EXISTING_FILE, help="Serve TLS with this PEM certificate chain.")
@option("--tls-key", type=EXISTING_FILE, help="Its private key.")
@option("--tls-client-ca", type=EXISTING_FILE, help="Admit only callers with a certificate from this authority.")
@analyzer_options
def serve(
    address: str,
    kafka: str | None,
    kafka_option: tuple[str, ...],
    group: str,
    start_from: Literal["earliest", "latest"],
    allow_path: tuple[Path, ...],
    allow_host: tuple[str, ...],
    model: str | None,
    **settings: Any,
) -> None:
    """Answer jobs from Kafka and gRPC, until SIGTERM or Ctrl-C."""
    from facesieve.pipeline.service.grpc_server import GrpcSettings
    from facesieve.pipeline.service.kafka_settings import KafkaSettings, parse_options
    from facesieve.pipeline.service.outbox import KafkaUnavailableError
    from facesieve.pipeline.service.service import Service

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    logging.getLogger("facesieve").setLevel(logging.INFO)
    with refusing(ValueError):
        grpc = GrpcSettings(
            address, **{key: settings.pop(key) for key in ("token", "tls_cert", "tls_key", "tls_client_ca")}
        )
        options = parse_options(kafka_option)
        # The model is named, so a service never falls back to a weaker one.
        analyzer = Analyzer(model or DEFAULT_MODEL, access=Access(allow_path, allow_host), **settings)
    with analyzer:
        with refusing(KafkaUnavailableError, OSError):
            service = Service(analyzer, grpc, KafkaSettings(kafka, group, start_from, options) if kafka else None)
        with service:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: service.ending.set())
            log.info("ready on %s with %s and %d workers", service.address, analyzer.model.name, analyzer.workers)
            service.ending.wait()
            log.info("finishing the jobs in hand")
    if service.failure:
        raise click.ClickException(f"stopped, because jobs cannot be taken from Kafka: {service.failure}")
