"""Send jobs to two instances while they, their workers and the broker fail, and check that none is lost."""

import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click

from benchmarks.broker import MockCluster
from benchmarks.instance import Instance
from facesieve.pipeline import sample_media
from facesieve.pipeline.service.kafka_settings import DEAD_LETTERS, VERDICTS

_FAULTS = ("worker", "instance", "broker", "worker", "instance")
_PATIENCE_SECONDS = 180


def _job(number: int, folder: Path) -> tuple[dict[str, Any] | bytes, str | None]:
    """A job, and the code of the error that it is to get. One in five is bad."""
    job, kind = {"id": f"job-{number}", "uri": (folder / "clip.mp4").as_uri()}, number % 20
    if kind == 3:
        return b"\xff no job", None
    if kind == 7:
        return {**job, "options": {"every": "often"}}, "invalid_job"
    if kind == 11:
        return {**job, "uri": (folder / "missing.mp4").as_uri()}, "not_found"
    if kind == 15:
        return {**job, "uri": (folder / "text.mp4").as_uri()}, "unreadable"
    return job, None


class _Run:
    def __init__(self, folder: Path, cluster: MockCluster, model: str) -> None:
        self._folder, self._cluster = folder, cluster
        self._arguments = [*cluster.serve_arguments(), "--allow-path", folder, "--model", model, "--workers", 1]
        self._verdicts, self._letters = cluster.reader(VERDICTS), cluster.reader(DEAD_LETTERS)
        self.instances = [Instance(*self._arguments) for _ in range(2)]
        self._expected: dict[str, str | None] = {}
        self._answers: Counter[str] = Counter()
        self._wrong = self._no_jobs = 0

    def send(self, numbers: range) -> None:
        jobs = [_job(number, self._folder) for number in numbers]
        self._expected |= {job["id"]: code for job, code in jobs if isinstance(job, dict)}
        self._no_jobs += sum(isinstance(job, bytes) or code == "invalid_job" for job, code in jobs)
        for number, (job, _) in zip(numbers, jobs, strict=True):
            self._cluster.send(job, partition=number % 4)

    def wait(self, answers: int) -> None:
        """Until this many ids are answered, or all."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while len(self._answers) < min(answers, len(self._expected)) and time.monotonic() < deadline:
            for verdict in self._verdicts.within(0.05):
                self._answers[verdict["id"]] += 1
                self._wrong += verdict.get("error", {}).get("code") != self._expected[verdict["id"]]

    def check_alive(self) -> None:
        for instance in self.instances:
            if instance.process.poll() is not None:
                raise RuntimeError(f"an instance ended by itself:\n{''.join(instance.log[-12:])}")

    def strike(self, fault: str, chance: random.Random) -> None:
        self.check_alive()
        index = chance.randrange(2)
        if fault == "worker":
            for worker in self.instances[index].workers():
                worker.kill()
        elif fault == "instance":
            self.instances[index].kill()
            self.instances[index] = Instance(*self._arguments)
        else:
            self._cluster.down()
            time.sleep(3)
            self._cluster.up()

    def outcome(self) -> dict[str, int]:
        deadline = time.monotonic() + _PATIENCE_SECONDS / 3
        while (uncommitted := self._cluster.uncommitted()) and time.monotonic() < deadline:
            time.sleep(0.5)
        self._answers.update(verdict["id"] for verdict in self._verdicts.within(1))
        letters = {(letter["partition"], letter["offset"]) for letter in self._letters.within(1)}
        return {
            "unanswered": len(self._expected.keys() - self._answers.keys()),
            "wrong answers": self._wrong,
            "dead letters missing": self._no_jobs - len(letters),
            "uncommitted": uncommitted,
            "duplicates": self._answers.total() - len(self._answers),
        }

    def short_behind_long(self) -> dict[str, float]:
        """Seconds from sending to the verdict, with both jobs on one partition."""

        def send(id: str, name: str) -> float:
            self._cluster.send({"id": id, "uri": (self._folder / name).as_uri()}, partition=0)
            return time.monotonic()

        def seconds(id: str, since: float) -> float:
            next(verdict for verdict in self._verdicts.within(_PATIENCE_SECONDS) if verdict["id"] == id)
            return round(time.monotonic() - since, 2)

        alone, long = seconds("alone", send("alone", "clip.mp4")), send("long", "long.mp4")
        time.sleep(0.5)
        behind = seconds("behind", send("behind", "clip.mp4"))
        return {"short job alone, s": alone, "short job behind a long one, s": behind, "long, s": seconds("long", long)}


def run(jobs: int, faults: tuple[str, ...], model: str, long_seconds: int) -> dict[str, float]:
    chance, portrait = random.Random(0), sample_media.portrait()
    with tempfile.TemporaryDirectory() as name, MockCluster() as cluster:
        folder = Path(name)
        sample_media.write_video(folder / "clip.mp4", sample_media.filmed(portrait, 30))
        long = sample_media.filmed(portrait, long_seconds * sample_media.RATE, 320, 180)
        sample_media.write_video(folder / "long.mp4", long, {"preset": "ultrafast"})
        (folder / "text.mp4").write_text("no video")
        trial = _Run(folder, cluster, model)
        try:
            trial.send(range(20))
            trial.wait(jobs)
            figures = {"jobs": jobs, "memory at the start, MB": round(sum(i.megabytes() for i in trial.instances))}
            trial.send(range(20, jobs))
            for number, fault in enumerate(faults, 1):
                trial.wait(20 + (jobs - 20) * number // (len(faults) + 3))
                trial.strike(fault, chance)
            trial.wait(jobs)
            figures |= trial.outcome()
            trial.check_alive()
            figures["memory at the end, MB"] = round(sum(instance.megabytes() for instance in trial.instances))
            return figures | trial.short_behind_long()
        finally:
            for instance in trial.instances:
                instance.kill()


def lost(figures: dict[str, float]) -> dict[str, float]:
    names = ("unanswered", "wrong answers", "dead letters missing", "uncommitted")
    return {name: figures[name] for name in names if figures[name]}


@click.command(help=__doc__)
@click.option("--jobs", type=click.IntRange(40), default=1000, show_default=True)
@click.option("--model", default="icaps-dino", show_default=True)
def main(jobs: int, model: str) -> None:
    figures = run(jobs, _FAULTS, model, long_seconds=300)
    click.echo(json.dumps(figures, indent=2))
    if lost(figures):
        raise click.ClickException(f"jobs were lost: {lost(figures)}")


if __name__ == "__main__":
    main()
