"""The one pipeline behind every entrance."""

import threading
import uuid
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import msgspec

from facesieve.pipeline.assembly import blank_verdict, failed
from facesieve.pipeline.devices import Device, plan_workers
from facesieve.pipeline.job import Job
from facesieve.pipeline.job_runner import Inspect, JobRunner
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.media.naming import Source, public_name
from facesieve.pipeline.models import calibration_of, choose_classifier, choose_detector
from facesieve.pipeline.options import FaceRule, Options
from facesieve.pipeline.pool import Load, Pool
from facesieve.pipeline.verdict import Error, Model, Verdict

_SOURCE_CHARACTERS = 4096


class Analyzer:
    """Holds the workers. It may be shared by threads, and is best kept for many jobs.

    A bad source never raises: it gets a verdict with the status `error`. A model that cannot be had raises
    `ModelError`. `access` limits what sources may be read. Without it, any may.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        detector: str | Path | None = None,
        *,
        every: int = Options.every,
        faces: FaceRule = Options.faces,
        device: Device = "auto",
        workers: int | None = None,
        access: Access | None = None,
    ) -> None:
        if workers is not None and workers < 1:
            raise ValueError(f"workers must be 1 or more, not {workers}")
        self.options = Options(every, faces)
        self.bundle = choose_classifier(model)
        finder = choose_detector(detector, self.bundle)
        self.calibration = calibration_of(self.bundle)
        self._model = Model(self.bundle.manifest.name, self.bundle.digest, finder.digest, "", every)
        self._access = access
        self._pool = Pool(plan_workers(finder, self.bundle, device, workers))
        self._pool.start(1)
        # Jobs beyond this many wait their turn before they open or download anything.
        self.capacity = max(32, 8 * self._pool.lanes)
        self._threads = ThreadPoolExecutor(self.capacity, "facesieve-job")
        self._jobs: weakref.WeakSet[Job] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._finalize = weakref.finalize(self, self._pool.close)

    @property
    def workers(self) -> int:
        return self._pool.size

    @property
    def lanes(self) -> int:
        """How many spans are worked on at once."""
        return self._pool.lanes

    def load(self) -> Load:
        return self._pool.load()

    @property
    def model(self) -> Model:
        return msgspec.structs.replace(self._model, runtime=self._pool.runtime)

    def warm_up(self) -> None:
        """Start all workers now and wait for them. Otherwise each starts when there is first work for it."""
        self._pool.wait_until_ready()

    def analyze(
        self,
        source: Source,
        *,
        id: str | None = None,
        metadata: Mapping[str, str] | None = None,
        options: Options | None = None,
    ) -> Verdict:
        job = self.submit(source, id=id, metadata=metadata, options=options)
        try:
            return job.result()
        finally:
            job.cancel()  # matters only if the wait was interrupted

    def submit(
        self,
        source: Source,
        *,
        id: str | None = None,
        metadata: Mapping[str, str] | None = None,
        options: Options | None = None,
        inspect: Inspect | None = None,
    ) -> Job:
        """Start a job. `metadata` is handed back in the verdict. `options` takes the place of the analyzer's own."""
        job, options = Job(id or uuid.uuid4().hex), options or self.options
        metadata = msgspec.convert(metadata or {}, dict[str, str])
        known = blank_verdict(job.id, public_name(source)[:_SOURCE_CHARACTERS], self._model, metadata)
        with self._lock:
            self._jobs.add(job)
        face_limits = self.bundle.manifest.face_limits
        runner = JobRunner(job, known, options, inspect, self._pool, self._access, self.calibration, face_limits)
        self._threads.submit(runner.run, source)
        return job

    def refusal(self, id: str, error: Error, metadata: dict[str, str]) -> Verdict:
        """The verdict on a request that could not become a job."""
        return failed(blank_verdict(id, "", self.model, metadata), error)

    def close(self) -> None:
        """Cancel unfinished jobs and stop the workers."""
        with self._lock:
            for job in self._jobs:
                job.cancel()
        self._threads.shutdown(wait=False)
        self._finalize()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
