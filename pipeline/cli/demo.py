"""`facesieve demo`."""

import sys
import tempfile
from pathlib import Path

import click

from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.cli.common import json_option, refusing
from facesieve.pipeline.cli.output import Printer
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.media.naming import Upload


@click.command()
@json_option
def demo(as_json: bool) -> None:
    """Start the service, send it three clips over gRPC, and print the verdicts."""
    from facesieve.pipeline import sample_media
    from facesieve.pipeline.client import Client
    from facesieve.pipeline.service.listening import Listening
    from facesieve.pipeline.service.service import Service

    pictures = {
        "portrait.mp4": sample_media.portrait(),
        "portrait-tampered.mp4": sample_media.tampered_portrait(),
        "no-face.mp4": sample_media.faceless(),
    }
    click.echo(
        "Starting the service. The first run also downloads 88 MB of weights and compiles the engines.", err=True
    )
    with (
        refusing(),
        Analyzer(workers=1, access=Access()) as analyzer,
        Service(analyzer, Listening("127.0.0.1:0")) as service,
        Client(service.address) as client,
        tempfile.TemporaryDirectory() as folder,
        Printer(as_json) as printer,
    ):
        click.echo(f"Sending clips made from a public-domain NASA portrait to {service.address} over gRPC.\n", err=True)
        for name, picture in pictures.items():
            clip = sample_media.write_video(Path(folder, name), sample_media.filmed(picture, 90))
            printer.print(client.analyze(Upload([clip.read_bytes()], name)))
    click.echo(
        "\nThis shows the wiring, and is no measure of accuracy. Next: facesieve analyze YOUR_VIDEO", err=as_json
    )
    sys.exit(printer.exit_code)
