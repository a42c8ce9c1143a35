"""Checks a GPU machine: runs the GPU tests, compares verdicts with the CPU's, and times each stage and the whole."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import click

from benchmarks.workloads import WORKLOADS
from facesieve.pipeline import Analyzer, Verdict
from facesieve.pipeline.cores import usable_cores
from facesieve.pipeline.gpu_survey import GpuSurvey, survey_gpus
from facesieve.pipeline.media.folders import media_files

Row = dict[str, object]
_PARTS = ("nvidia.dali", "tensorrt", "torch")
_LEAST_JOBS = 96
_ROUNDS = 3
_TOLERANCE = 0.02


def _tests(folder: Path, absent: list[str]) -> Row:
    """A test may be skipped only for a part that is not installed."""
    report, tests = folder / "tests.xml", Path(__file__).parents[1] / "tests"
    files = [f"{tests}/test_{name}.py" for name in ("cuda_kernels", "dali", "gpu_engines", "gpu_workers")]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "gpu", f"--junit-xml={report}", *files]
    status = subprocess.run(command, env={**os.environ, "FACESIEVE_TEST_GPU": "required"}).returncode
    passed, failed = 0, []
    for case in ElementTree.parse(report).iter("testcase"):
        troubles = [part for part in case if part.tag in ("failure", "error", "skipped")]
        passed += not troubles
        if any(
            part.tag != "skipped" or not any(name in part.get("message", "") for name in absent) for part in troubles
        ):
            failed.append(case.get("name"))
    return {"stage": "tests", "passed": passed, "failed": failed, "ok": not failed and status == 0}


def _analyse(analyzer: Analyzer, paths: list[Path]) -> tuple[list[Verdict], float]:
    """The verdicts, and source frames a second."""
    started = time.perf_counter()
    verdicts = [job.result() for job in [analyzer.submit(path) for path in paths]]
    return verdicts, sum(verdict.frames_total for verdict in verdicts) / (time.perf_counter() - started)


def _whole(paths: list[Path], model: str | None) -> Iterator[Row]:
    verdicts = {}
    for device in ("cuda", "cpu"):
        started = time.perf_counter()
        with Analyzer(model, device=device) as analyzer:
            analyzer.warm_up()
            row: Row = {"stage": f"whole, {analyzer.model.runtime}", "start, s": time.perf_counter() - started}
            rounds = [_analyse(analyzer, paths) for _ in range(_ROUNDS)]
            verdicts[device], times = rounds[0][0], analyzer.load().stage_seconds
            row |= {"workers": analyzer.workers, "source frames/s": statistics.median(rate for _, rate in rounds)}
            row |= {f"share of time, {stage}": seconds / sum(times.values()) for stage, seconds in times.items()}
            yield row | {"ok": not analyzer.load().restarts}
    pairs = list(zip(verdicts["cuda"], verdicts["cpu"], strict=True))
    gaps = [abs((ours.score or 0) - (theirs.score or 0)) for ours, theirs in pairs]
    same = statistics.mean(ours.status == theirs.status for ours, theirs in pairs)
    mean = statistics.mean(gaps)
    yield {
        "stage": "verdicts",
        "mean score gap": mean,
        "largest": max(gaps),
        "same status": same,
        "ok": mean <= _TOLERANCE,
    }


def _rows(found: GpuSurvey, videos: list[Path], folder: Path, model: str | None, tests: bool) -> Iterator[Row]:
    from benchmarks.gpu_stages import Stages

    absent = [part for part in _PARTS if not (find_spec(part.split(".")[0]) and find_spec(part))]
    yield {"stage": "machine", "parts": str(found), "not installed": absent, "cores": usable_cores()}
    if tests:
        yield _tests(folder, absent)
    paths = videos or WORKLOADS["1080p"](folder)
    paths *= -(-_LEAST_JOBS // len(paths))
    yield from _whole(paths, model)
    stages = Stages(found)
    yield from stages.kernels()
    yield from stages.networks()
    if found.dali:
        yield stages.decoding(paths, lanes=16)


@click.command(help=__doc__)
@click.argument("videos", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default="gpu.json", show_default=True)
@click.option("--model", help="For the whole. The default is that of `analyze`.")
@click.option("--tests/--no-tests", default=True)
def main(videos: tuple[Path, ...], out: Path, model: str | None, tests: bool) -> None:
    if (found := survey_gpus()).missing:
        raise click.ClickException(found.missing)
    rows, paths = [], [file for path in videos for file in (media_files(path) if path.is_dir() else [path])]
    with tempfile.TemporaryDirectory() as folder:
        for row in _rows(found, paths, Path(folder), model, tests):
            rows.append(row)
            out.write_text(json.dumps(rows, indent=2) + "\n", encoding="utf-8")
            click.echo("; ".join(f"{k} {v:,.3f}" if isinstance(v, float) else f"{k} {v}" for k, v in row.items()))
    sys.exit(0 if all(row.get("ok", True) for row in rows) else 1)


if __name__ == "__main__":
    main()
