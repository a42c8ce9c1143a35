"""What the service counts, as Prometheus reads it. No label holds anything that a job says."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.media.spool import SpoolFile
from facesieve.pipeline.verdict import ErrorCode, Status, Verdict


class Metrics(Collector):
    """The service sets the three functions as its parts start."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer
        self.jobs_in_hand: dict[str, Callable[[], int]] = {}
        self.undelivered: Callable[[], int] = int
        self.lag: Callable[[], Mapping[int, int]] = dict
        self.registry = registry = CollectorRegistry()
        self._jobs = Counter("facesieve_jobs", "Verdicts, by status.", ["status"], registry=registry)
        self._errors = Counter("facesieve_errors", "Error verdicts, by code.", ["code"], registry=registry)
        self._frames = Counter("facesieve_source_frames", "Frames in the files that were analysed.", registry=registry)
        self.dead_letters = Counter("facesieve_dead_letters", "Kafka messages that were no job.", registry=registry)
        for counter, labels in ((self._jobs, Status), (self._errors, ErrorCode)):
            for label in labels:
                counter.labels(label)  # so that a rate sees the first of each
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, verdict: Verdict) -> None:
        self._jobs.labels(verdict.status).inc()
        if verdict.error:
            self._errors.labels(verdict.error.code).inc()
        else:
            self._frames.inc(verdict.frames_total)

    def collect(self) -> Iterator[Metric]:
        load = self._analyzer.load()
        yield CounterMetricFamily("facesieve_analyzed_frames", "Frames that were searched.", load.frames_analyzed)
        yield CounterMetricFamily("facesieve_faces", "Faces that were scored.", load.faces)
        yield CounterMetricFamily("facesieve_worker_restarts", "Workers that were replaced.", load.restarts)
        yield GaugeMetricFamily("facesieve_lanes", "Spans that can be worked on at once.", self._analyzer.lanes)
        yield GaugeMetricFamily("facesieve_queued_spans", "Spans in work or waiting for a worker.", load.tasks)
        yield GaugeMetricFamily("facesieve_spool_bytes", "Size of the temporary copies.", SpoolFile.total_bytes)
        yield GaugeMetricFamily("facesieve_undelivered", "Messages that Kafka has yet to take.", self.undelivered())
        in_hand = {entrance: count() for entrance, count in self.jobs_in_hand.items()}
        for family, values in (
            (CounterMetricFamily("facesieve_stage_seconds", "Workers' time.", labels=["stage"]), load.stage_seconds),
            (GaugeMetricFamily("facesieve_jobs_in_hand", "Unanswered jobs.", labels=["entrance"]), in_hand),
            (GaugeMetricFamily("facesieve_kafka_lag", "Uncommitted jobs.", labels=["partition"]), self.lag()),
        ):
            for label, value in values.items():
                family.add_metric([str(label)], value)
            yield family
