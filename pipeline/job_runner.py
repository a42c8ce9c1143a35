"""Takes one job from its source to its verdict, on a thread of the supervisor."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from facesieve.engines.bundle import Calibration, FaceLimits, ModelError
from facesieve.pipeline import limits
from facesieve.pipeline.assembly import Assembly, failed
from facesieve.pipeline.job import Job, Progress, Window
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.media.naming import FileSource, Live, Source
from facesieve.pipeline.media.sources import local_file
from facesieve.pipeline.media.spool import SpoolFile
from facesieve.pipeline.options import Options
from facesieve.pipeline.pool import Pool
from facesieve.pipeline.scoring import Judgement
from facesieve.pipeline.sightings import SeenSpan
from facesieve.pipeline.survey import survey
from facesieve.pipeline.verdict import Error, ErrorCode, JobError, Verdict

log = logging.getLogger(__name__)

# Called with the file while it is still at hand, its verdict, and every track in full with a few crops of each.
Inspect = Callable[[Path, Verdict, list[Judgement]], None]


@dataclass
class JobRunner:
    job: Job
    known: Verdict  # what is known of it so far
    options: Options
    inspect: Inspect | None
    pool: Pool
    access: Access | None
    calibration: Calibration
    face_limits: FaceLimits

    def run(self, source: Source) -> None:
        job = self.job
        try:
            if job.cancelled.is_set():
                raise JobError(ErrorCode.CANCELLED, "the job was cancelled")
            job.cancelled.after(limits.JOB_SECONDS)
            limits.check_metadata(self.known.metadata)
            verdict = self._live(source) if isinstance(source, Live) else self._file(source)
        except Exception as failure:  # whatever happened, the job must be answered
            verdict = failed(self.known, self._error(failure))
        job.cancel()  # drops its spans that are still queued
        job.emit(self._stamped(verdict))

    def _error(self, failure: Exception) -> Error:
        if self.job.cancelled.overdue:
            return Error(ErrorCode.LIMIT_EXCEEDED, f"over the limit of {limits.JOB_SECONDS:,} seconds for a job", False)
        if self.job.cancelled.is_set():
            return Error(ErrorCode.CANCELLED, "the job was cancelled", retryable=False)
        if isinstance(failure, JobError):
            return failure.error
        if isinstance(failure, ModelError):
            return Error(ErrorCode.INTERNAL, f"the model does not load: {failure}", retryable=True)
        log.error("the job failed", exc_info=failure, extra={"job": self.job.id})
        return Error(ErrorCode.INTERNAL, f"the job ended early ({type(failure).__name__})", retryable=False)

    def _file(self, source: FileSource) -> Verdict:
        options = Options(self.options.every, self.options.faces, self.options.evidence or self.inspect is not None)
        with local_file(source, self.access, self.job.cancelled) as file:
            self.known = replace(self.known, content_sha256=file.sha256)
            plan, spans = survey(self.pool, file.path, options, self.job.cancelled)
            duration = round(plan.duration_seconds, 3)
            self.known = replace(
                self.known, complete=plan.complete, duration_seconds=duration, frames_total=plan.frames_total
            )
            whole, frames_done = Assembly(options.faces), 0
            self.job.emit(Progress(0, plan.frames_total))
            for span, seen in zip(plan.spans, spans, strict=True):
                whole.add(seen)
                frames_done += span.frames
                self.job.emit(Progress(frames_done, plan.frames_total))
                if len(plan.spans) > 1:
                    self._announce([seen], self.known)
            verdict, judgements = self._verdict(whole, self.known)
            if self.inspect:
                self.inspect(file.path, verdict, judgements)
            return verdict

    def _live(self, live: Live) -> Verdict:
        from facesieve.pipeline.live.stream import LiveStream

        stream, whole = LiveStream(live, self.access, self.job.cancelled), Assembly(self.options.faces)
        for cut in stream:
            with SpoolFile() as file:
                file.write(cut.content)
                plan, spans = survey(self.pool, file.path, self.options, self.job.cancelled)
                parts = [seen.later_by(cut.start_seconds) for seen in spans]
            for seen in parts:
                whole.add(seen)
            duration, frames = (
                round(cut.start_seconds + plan.duration_seconds, 3),
                self.known.frames_total + plan.frames_total,
            )
            self.known = replace(self.known, duration_seconds=duration, frames_total=frames)
            self._announce(parts, replace(self.known, complete=True))
            limits.check(duration, limits.DURATION_SECONDS, "seconds of video")
        if stream.failures and not whole.frames:
            raise stream.failures[0]
        return self._verdict(whole, replace(self.known, complete=stream.whole, content_sha256=stream.sha256))[0]

    def _announce(self, spans: list[SeenSpan], known: Verdict) -> None:
        part = Assembly(self.options.faces)
        for seen in spans:
            part.add(seen)
        if times := [round(frame.seconds, 3) for seen in spans for frame in seen.frames]:
            self.job.emit(Window(times[0], times[-1], self._verdict(part, known)[0]))

    def _verdict(self, assembly: Assembly, known: Verdict) -> tuple[Verdict, list[Judgement]]:
        if not assembly.frames:
            raise JobError(ErrorCode.UNREADABLE, "no frame could be decoded: the video is damaged or encrypted")
        judgements = assembly.judge(self.calibration, self.face_limits)
        return self._stamped(assembly.verdict(known, judgements, self.options.evidence)), judgements

    def _stamped(self, verdict: Verdict) -> Verdict:
        return replace(verdict, model=replace(verdict.model, runtime=self.pool.runtime, every=self.options.every))
