"""Time facesieve and its peers side by side, on your own VIDEOS (files or folders) or on made-up workloads."""

import contextlib
import json
import platform
import statistics
import tempfile
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import click
import numpy as np
from matplotlib.figure import Figure

from benchmarks.contenders import CONTENDERS, Outcome
from benchmarks.workloads import WORKLOADS
from facesieve.pipeline.cli.common import expand
from facesieve.pipeline.cores import usable_cores
from facesieve.pipeline.media.probe import probe
from facesieve.pipeline.sample_media import PORTRAIT

Row = dict[str, Any]
_DEFAULT = ("decode", "decode-needed", "cli", "cli-icaps", "python", "grpc", "kafka")


def measure(files: list[Path], names: tuple[str, ...], runs: int) -> list[Row]:
    """The contenders take turns, so that a slow spell of the machine falls on all alike."""
    results: dict[str, list[tuple[float, Outcome]]] = {name: [] for name in names}
    with contextlib.ExitStack() as stack:
        contenders = {name: CONTENDERS[name](stack, files) for name in names}
        # Fills the caches of compiled engines.
        for name in [name for name in names if name.startswith(("cli", "light-openvino"))]:
            contenders[name]([PORTRAIT])
        for _ in range(runs):
            for name, run in contenders.items():
                started = time.perf_counter()
                outcome = run(files)
                results[name].append((time.perf_counter() - started, outcome))
                if errors := [verdict.error for verdict in outcome.verdicts if verdict.error]:
                    raise click.ClickException(f"{name} failed: {errors[0].message}")
    plans = [probe(path, 1) for path in files]
    frames, duration = sum(plan.frames_total for plan in plans), sum(plan.duration_seconds for plan in plans)
    return [_row(name, timed, frames, duration) for name, timed in results.items()]


def _row(name: str, timed: list[tuple[float, Outcome]], frames: int, duration: float) -> Row:
    seconds, outcome = statistics.median(seconds for seconds, _ in timed), timed[-1][1]
    latencies = [latency for _, one in timed for latency in one.latencies]
    figures = {
        "seconds": seconds,
        "frames/s": frames / seconds,
        "analysed/s": sum(verdict.frames_analyzed for verdict in outcome.verdicts) / seconds,
        "faces/s": sum(len(track.faces) for verdict in outcome.verdicts for track in verdict.tracks) / seconds,
        "streams": duration / seconds,
        **{f"p{rank} s": float(np.percentile(latencies, rank)) if latencies else 0 for rank in (50, 99)},
        "peak MB": max(one.megabytes for _, one in timed),
    }
    stages = {stage: round(spent / outcome.stages.total(), 2) for stage, spent in outcome.stages.items()}
    return {
        "contender": name,
        **{key: float(f"{value:.3g}") or None for key, value in figures.items()},
        "stages": stages,
    }


def _table(rows: list[Row]) -> str:
    columns = [column for column in rows[0] if column != "stages"]
    lines = [columns, *([row[columns[0]], *(f"{row[c]:g}" if row[c] else "" for c in columns[1:])] for row in rows)]
    text = [f"{line[0]:16}" + "".join(f"{cell:>11}" for cell in line[1:]) for line in lines]
    return "\n".join(text + [f"workers' time in {row['contender']}: {row['stages']}" for row in rows if row["stages"]])


def _machine() -> dict[str, object]:
    named = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    versions = {name: metadata.version(name) for name in ("facesieve", "av", "openvino", "opencv-python-headless")}
    return {
        "cpu": named or platform.machine(),
        "cores": usable_cores(),
        "python": platform.python_version(),
        **versions,
    }


def _plot(results: dict[str, list[Row]], path: Path) -> None:
    figure = Figure((7, sum(1 + 0.3 * len(rows) for rows in results.values())), layout="constrained")
    for axes, (workload, rows) in zip(figure.subplots(len(results), squeeze=False).flat, results.items(), strict=True):
        axes.bar_label(axes.barh([row["contender"] for row in rows], [row["frames/s"] for row in rows]))
        axes.invert_yaxis()
        axes.set_title(f"{workload}: source frames a second")
    figure.savefig(path)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("videos", nargs=-1, type=click.Path(exists=True))
@click.option("--workload", "-w", "workloads", type=click.Choice([*WORKLOADS, "all"]), multiple=True)
@click.option("--contender", "-c", "names", type=click.Choice([*CONTENDERS, "all"]), multiple=True, default=_DEFAULT)
@click.option("--training", is_flag=True, help="Also time the shipped training recipes.")
@click.option("--runs", type=click.IntRange(1), default=3, help="The median of this many counts.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Write speed.json and speed.png here.")
def main(
    videos: tuple[str, ...],
    workloads: tuple[str, ...],
    names: tuple[str, ...],
    training: bool,
    runs: int,
    out: Path | None,
) -> None:
    names = tuple(CONTENDERS) if "all" in names else names
    workloads = tuple(WORKLOADS) if "all" in workloads else workloads or (() if videos else ("1080p",))
    click.echo(json.dumps(machine := _machine()))
    results = {}
    for workload in (*(["own videos"] if videos else []), *workloads):
        with tempfile.TemporaryDirectory() as folder:
            make = WORKLOADS.get(workload)
            files = make(Path(folder)) if make else [Path(str(name)).resolve() for name in expand(videos)]
            moving = not probe(files[0], 1).still
            results[workload] = measure(files, tuple(name for name in names if moving or name != "grpc-live"), runs)
        click.echo(f"\n{workload}, {len(files)} files\n{_table(results[workload])}")
    figures = {"start-up, as one still through the command, s": measure([PORTRAIT], ("cli",), runs)[0]["seconds"]}
    if training:
        from benchmarks.training import training_speeds

        figures |= {f"training {name}, images/s": round(speed, 1) for name, speed in training_speeds()}
    click.echo("".join(f"\n{name}: {value}" for name, value in figures.items()))
    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / "speed.json").write_text(
            json.dumps({"machine": machine, "results": results, **figures}, indent=2) + "\n"
        )
        _plot(results, out / "speed.png")


if __name__ == "__main__":
    main()
