"""Which offset of a partition may be committed, when its jobs finish out of order."""

from dataclasses import dataclass, field

from facesieve.pipeline.job import Job


@dataclass
class Ledger:
    next_offset: int = 0
    committed: int | None = None
    unanswered: dict[int, Job | None] = field(default_factory=dict)  # by offset; None for a dead letter

    def take(self, offset: int, job: Job | None) -> None:
        self.unanswered[offset] = job
        self.next_offset = offset + 1

    def answered(self, offset: int) -> None:
        self.unanswered.pop(offset, None)

    @property
    def committable(self) -> int:
        """Every message before this offset has an answer that the broker acknowledged."""
        return min(self.unanswered, default=self.next_offset)

    def cancel_jobs(self) -> None:
        for job in filter(None, self.unanswered.values()):
            job.cancel()
