"""`facesieve serve`."""

import logging
import signal
import sys
from pathlib import Path
from typing import Any

import click

from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.cli.common import DEFAULT_ADDRESS, EXISTING_FILE, analyzer_options, option, refusing, together
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.models import DEFAULT_MODEL
from facesieve.pipeline.service.listening import Listening

log = logging.getLogger(__name__)

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_listening_options = together(
    option("--grpc", metavar="HOST:PORT", default=DEFAULT_ADDRESS, help="Where the gRPC API listens."),
    option("--metrics", metavar="HOST:PORT", help="Serve /metrics, /live and /ready over HTTP here."),
    option("--token", help="What callers must send as a bearer token."),
    option("--tls-cert", type=EXISTING_FILE, help="Serve gRPC over TLS, with this PEM certificate chain."),
    option("--tls-key", type=EXISTING_FILE, help="Its private key."),
    option("--tls-client-ca", type=EXISTING_FILE, help="Admit only callers with a certificate from this authority."),
)
_kafka_options = together(
    option("--kafka", metavar="HOST:PORT[,...]", help="Take jobs from these brokers, and publish verdicts to them."),
    option("--kafka-option", metavar="KEY=VALUE", multiple=True, help="A setting of kafka-python. Can be repeated."),
    option("--kafka-password", help="For SASL."),
    option("--group", default="facesieve", help="The consumer group."),
    option("--start-from", type=click.Choice(["earliest", "latest"]), default="earliest", help="For a new group."),
    option("--osprey", metavar="TOPIC", help="Also publish each verdict here, as an Osprey action."),
)
_access_options = together(
    option("--allow-path", type=_FOLDER, multiple=True, help="A folder whose files jobs may name. Can be repeated."),
    option("--allow-host", metavar="HOST", multiple=True, help="A private host that jobs may name. Can be repeated."),
    option("--allow-bucket", metavar="NAME", multiple=True, help="An S3 bucket that jobs may name. Can be repeated."),
)


@click.command()
@_listening_options
@_kafka_options
@_access_options
@option("--log-format", type=click.Choice(["json", "text"]), help="[default: text on a terminal, else json]")
@analyzer_options
def serve(model: str | None, log_format: str | None, **settings: Any) -> None:
    """Answer jobs from Kafka and gRPC, until SIGTERM or Ctrl-C."""
    from facesieve.pipeline.service import logs
    from facesieve.pipeline.service.kafka_settings import KafkaSettings, parse_options
    from facesieve.pipeline.service.outbox import KafkaUnavailableError
    from facesieve.pipeline.service.service import Service

    def take(*names: str) -> list[Any]:
        return [settings.pop(name) for name in names]

    logs.set_up(log_format == "json" if log_format else not sys.stderr.isatty())
    with refusing(ValueError):
        listening = Listening(*take("grpc", "metrics", "token", "tls_cert", "tls_key", "tls_client_ca"))
        options, password = parse_options(settings.pop("kafka_option")), settings.pop("kafka_password")
        options |= {"sasl_plain_password": password} if password else {}
        kafka = KafkaSettings(*take("kafka", "group", "start_from", "osprey"), options=options)  # type: ignore[misc]
        if kafka.osprey_topic and not kafka.servers:
            raise ValueError("--osprey needs --kafka")
        access = Access(*take("allow_path", "allow_host", "allow_bucket"))
        analyzer = Analyzer(model or DEFAULT_MODEL, access=access, **settings)  # named, so never a weaker one
    with analyzer:
        with refusing(KafkaUnavailableError, OSError):
            service = Service(analyzer, listening, kafka if kafka.servers else None)
        with service:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: service.ending.set())
            addresses = {"grpc": service.address, "metrics": service.metrics_address}
            log.info("ready, with %s on %d workers", analyzer.model.name, analyzer.workers, extra=addresses)
            service.ending.wait()
            log.info("finishing the jobs in hand")
    if service.failure:
        raise click.ClickException(f"stopped, because jobs cannot be taken from Kafka: {service.failure}")
