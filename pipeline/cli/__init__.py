"""The `facesieve` command. Each subcommand imports what it alone needs when it runs, to keep start-up short."""

import logging

import click

from facesieve.pipeline.cli.analyze import analyze
from facesieve.pipeline.cli.demo import demo
from facesieve.pipeline.cli.doctor import doctor
from facesieve.pipeline.cli.remote import submit, watch
from facesieve.pipeline.cli.serve import serve


@click.group(
    commands=[analyze, serve, submit, watch, demo, doctor],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="facesieve")
def main() -> None:
    """Find deepfaked faces in video and pictures."""
    logging.basicConfig(format="facesieve: %(message)s")
    logging.getLogger("facesieve.pipeline.devices").setLevel(logging.INFO)  # says which parts of a GPU it chose
