"""The one pipeline behind every entrance."""

import logging
import threading
import uuid
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, Self

import msgspec

from facesieve.engines.bundle import ModelError, load_detector
from facesieve.pipeline import limits
from facesieve.pipeline.assembly import Assembly, blank_verdict, failed
from facesieve.pipeline.cores import usable_cores
from facesieve.pipeline.job import Job, Progress, Window
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.media.sources import Source, local_file, public_name
from facesieve.pipeline.models import calibration_of, choose_classifier
from facesieve.pipeline.options import FaceRule, Options
from facesieve.pipeline.pool import Pool
from facesieve.pipeline.survey import survey
from facesieve.pipeline.verdict import Error, ErrorCode, JobError, Model, Verdict

log = logging.getLogger(__name__)

Device = Literal["auto", "cpu", "cuda"]
_SOURCE_CHARACTERS = 4096


class Analyzer:
    """Holds the workers. It may be shared by threads, and is best kept for many jobs.

    A bad source never raises: it gets a verdict with the status `error`. A model that cannot be had raises `ModelError`.
    `access` limits what sources may be read. Without it, any may.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        detector: str | Path = "yolo",
        *,
        every: int = Options.every,
        faces: FaceRule = Options.faces,
        device: Device = "auto",
        workers: int | None = None,
        access: Access | None = None,
    ) -> None:
        if device not in ("auto", "cpu"):
            raise ModelError(f"device {device} is not available: this version of facesieve analyses on the CPU only")
        if workers is not None and workers < 1:
            raise ValueError(f"workers must be 1 or more, not {workers}")
        self.options = Options(every, faces)
        detector_bundle, classifier = load_detector(detector), choose_classifier(model)
        self.calibration = calibration_of(classifier)
        self._smallest_face = classifier.manifest.smallest_face_pixels
        self._model = Model(classifier.manifest.name, classifier.digest, detector_bundle.digest, "", every)
        self._access = access
        self._pool = Pool((detector_bundle, classifier), workers or usable_cores())
        self._pool.start(1)
        # Jobs beyond this many wait their turn before they open or download anything.
        self.capacity = max(32, 8 * self._pool.size)
        self._threads = ThreadPoolExecutor(self.capacity, "facesieve-job")
        self._jobs: weakref.WeakSet[Job] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._finalize = weakref.finalize(self, self._pool.close)

    @property
    def workers(self) -> int:
        return self._pool.size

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
    ) -> Job:
        """Start a job. `metadata` is handed back in the verdict. `options` takes the place of the analyzer's own."""
        job, options = Job(id or uuid.uuid4().hex), options or self.options
        metadata = msgspec.convert(metadata or {}, dict[str, str])
        known = blank_verdict(job.id, public_name(source)[:_SOURCE_CHARACTERS], self._model, metadata)
        with self._lock:
            self._jobs.add(job)
        self._threads.submit(self._run, job, source, known, options)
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

    def _run(self, job: Job, source: Source, known: Verdict, options: Options) -> None:
        try:
            if job.cancelled.is_set():
                raise JobError(ErrorCode.CANCELLED, "the job was cancelled")
            limits.check_metadata(known.metadata)
            with local_file(source, self._access, job.cancelled) as file:
                known = msgspec.structs.replace(known, content_sha256=file.sha256)
                verdict = self._analyse(job, file.path, known, options)
        except JobError as failure:
            verdict = failed(known, failure.error)
        except ModelError as failure:
            verdict = failed(known, Error(ErrorCode.INTERNAL, f"the model does not load: {failure}", retryable=True))
        except Exception as failure:  # a fault of ours; the job must still be answered
            if not job.cancelled.is_set():
                log.exception("job %r failed", job.id)
            code = ErrorCode.CANCELLED if job.cancelled.is_set() else ErrorCode.INTERNAL
            verdict = failed(known, Error(code, f"the job ended early ({type(failure).__name__})", retryable=False))
        job.cancel()  # drops its spans that are still queued
        job.emit(self._stamped(verdict, options))

    def _stamped(self, verdict: Verdict, options: Options) -> Verdict:
        return msgspec.structs.replace(verdict, model=msgspec.structs.replace(self.model, every=options.every))

    def _analyse(self, job: Job, path: Path, known: Verdict, options: Options) -> Verdict:
        plan, spans = survey(self._pool, path, options, job.cancelled)
        known = msgspec.structs.replace(
            known,
            complete=plan.complete,
            duration_seconds=round(plan.duration_seconds, 3),
            frames_total=plan.frames_total,
        )
        whole, frames_done = Assembly(options.faces), 0
        job.emit(Progress(0, plan.frames_total))
        for span, seen in zip(plan.spans, spans, strict=True):
            whole.add(seen)
            frames_done += span.frames
            job.emit(Progress(frames_done, plan.frames_total))
            if len(plan.spans) > 1 and seen.frames:
                part = Assembly(options.faces)
                part.add(seen)
                verdict = self._stamped(part.verdict(known, self.calibration, self._smallest_face), options)
                job.emit(Window(round(seen.frames[0].seconds, 3), round(seen.frames[-1].seconds, 3), verdict))
        if not whole.frames:
            raise JobError(ErrorCode.UNREADABLE, "no frame could be decoded: the video is damaged or encrypted")
        return whole.verdict(known, self.calibration, self._smallest_face)
