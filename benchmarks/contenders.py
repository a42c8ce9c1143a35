"""What is timed: facesieve through each interface, and its peers. Each runs a list of files."""

import contextlib
import io
import itertools
import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import av
import psutil

from benchmarks.broker import MockCluster
from benchmarks.instance import FACESIEVE, Instance
from facesieve.pipeline import Analyzer, Live, Upload, Verdict
from facesieve.pipeline.client import Client
from facesieve.pipeline.cores import usable_cores
from facesieve.pipeline.service.kafka_settings import VERDICTS

_AT_ONCE = 4 * usable_cores()


@dataclass
class Outcome:
    verdicts: list[Verdict] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)  # from handing a file over to its verdict, under this load
    megabytes: float = 0.0  # the peak of the largest process
    stages: Counter[str] = field(default_factory=Counter)


Run = Callable[[list[Path]], Outcome]
Contender = Callable[[contextlib.ExitStack, list[Path]], Run]  # starts whatever stays warm between runs


def peak_megabytes(pid: int) -> float:
    peaks = [0.0]
    with contextlib.suppress(psutil.Error, OSError):
        for process in [psutil.Process(pid), *psutil.Process(pid).children()]:
            status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
            peaks += [int(kilobytes) / 1024 for kilobytes in status.split()[:1]]
    return max(peaks)


def _command(*command: str) -> Contender:
    """A whole command, with its start-up."""

    def run(files: list[Path]) -> Outcome:
        outcome = Outcome()
        with subprocess.Popen([*command, *files], stdout=subprocess.PIPE) as process:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output = process.communicate(timeout=0.1)[0]
                    break
                outcome.megabytes = max(outcome.megabytes, peak_megabytes(process.pid))
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} ended with status {process.returncode}")
        outcome.verdicts = [Verdict.from_json(line) for line in output.splitlines()]
        return outcome

    return lambda *_: run


def _in_parallel(analyze: Callable[[Path], Verdict], files: list[Path]) -> Outcome:
    def timed(path: Path) -> tuple[Verdict, float]:
        started = time.perf_counter()
        return analyze(path), time.perf_counter() - started

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        verdicts, latencies = zip(*threads.map(timed, files), strict=True)
    return Outcome(list(verdicts), list(latencies))


def _python(stack: contextlib.ExitStack, _: list[Path]) -> Run:
    analyzer = stack.enter_context(Analyzer())
    analyzer.warm_up()

    def run(files: list[Path]) -> Outcome:
        before, outcome = analyzer.load().stage_seconds, _in_parallel(analyzer.analyze, files)
        outcome.stages = analyzer.load().stage_seconds - before
        return outcome

    return run


def _service(stack: contextlib.ExitStack, files: list[Path], *arguments: str) -> Instance:
    return stack.enter_context(Instance(*arguments, *{f"--allow-path={path.parent}" for path in files}))


def _grpc(source: Callable[[Path], str | Path | Live]) -> Contender:
    def start(stack: contextlib.ExitStack, files: list[Path]) -> Run:
        client = stack.enter_context(Client(_service(stack, files).grpc))
        return lambda files: _in_parallel(lambda path: client.analyze(source(path)), files)

    return start


def _as_live(path: Path) -> Live:
    return Live(Upload(_as_transport_stream(path)))


def _as_transport_stream(path: Path) -> Iterator[bytes]:
    content = io.BytesIO()
    with av.open(path) as source, av.open(content, "w", "mpegts") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux(video=0) if packet.size):
            packet.stream = stream
            output.mux(packet)
    content.seek(0)
    yield from Upload.of_file(content, "").chunks


def _kafka(stack: contextlib.ExitStack, files: list[Path]) -> Run:
    cluster = stack.enter_context(MockCluster())
    verdicts, partitions = cluster.reader(VERDICTS), itertools.cycle(range(4))
    _service(stack, files, *cluster.serve_arguments())

    def run(files: list[Path]) -> Outcome:
        started, outcome = time.perf_counter(), Outcome()
        for path in files:
            cluster.send(path.as_uri(), partition=next(partitions))
        for _ in files:
            outcome.verdicts.append(Verdict.from_json(json.dumps(verdicts.take(1, 3600)[0])))
            outcome.latencies.append(time.perf_counter() - started)
        return outcome

    run(files[:1])  # until the instance has joined its group
    return run


def _peer(name: str) -> Contender:
    return _command(sys.executable, "-m", "benchmarks.peers", name)


_ANALYZE = (*FACESIEVE, "analyze", "--json")
CONTENDERS: dict[str, Contender] = {
    "decode": _peer("decode"),
    "decode-needed": _peer("decode-needed"),
    "cli": _command(*_ANALYZE),
    "cli-icaps": _command(*_ANALYZE, "--model=icaps"),
    "cli-cgn": _command(*_ANALYZE, "--model=cgn"),
    "cli-cgn-yolo": _command(*_ANALYZE, "--model=cgn", "--detector=yolo"),
    "cli-viola-jones": _command(*_ANALYZE, "--detector=viola-jones"),
    "cli-one-worker": _command(*_ANALYZE, "--workers=1"),
    "python": _python,
    "grpc": _grpc(Path.as_uri),
    "grpc-upload": _grpc(Path),
    "grpc-live": _grpc(_as_live),
    "kafka": _kafka,
    **{name: _peer(name) for name in ("light-openvino", "light-eager", "xception", "paper")},
}
