"""Memory and time for one minute and for one hour of the same 360p video."""

import resource
import tempfile
import time
from pathlib import Path

import click
import psutil

from benchmarks.cases import joined
from benchmarks.contenders import peak_megabytes
from facesieve.pipeline import Analyzer
from facesieve.pipeline.sample_media import RATE, filmed, portrait, write_video


@click.command(help=__doc__)
@click.option("--every", default=5, show_default=True)
def main(every: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Analyzer(every=every) as analyzer:
        part = write_video(Path(folder, "part.mp4"), filmed(portrait(), 10 * RATE))
        analyzer.warm_up()
        for minutes in (1, 60):
            video = joined([part] * 6 * minutes, Path(folder, "whole.mp4"))
            started = time.perf_counter()
            frames = analyzer.analyze(video).frames_total
            spent = 1000 * (time.perf_counter() - started) / frames
            workers = sum(peak_megabytes(worker.pid) for worker in psutil.Process().children())
            supervisor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            click.echo(f"{minutes} min: {spent:.2f} ms a frame; peaks add up to {workers + supervisor:.0f} MB")


if __name__ == "__main__":
    main()
