"""The verdict. It has the same fields here, in JSON and in `proto/v1`. A field that is None is absent from both."""

from enum import StrEnum

import msgspec

SCHEMA_VERSION = 1


class Status(StrEnum):
    ERROR = "error"
    LIKELY_FAKE = "likely_fake"
    INCONCLUSIVE = "inconclusive"
    NO_FACE = "no_face"
    NO_MANIPULATION_FOUND = "no_manipulation_found"


class Reason(StrEnum):
    """Why a verdict or a track is inconclusive."""

    BETWEEN_THRESHOLDS = "between_thresholds"
    FACE_TOO_SMALL = "face_too_small"
    FACE_TOO_BRIEF = "face_too_brief"
    FACE_TOO_BLURRED = "face_too_blurred"
    INCOMPLETE = "incomplete"


class ErrorCode(StrEnum):
    INVALID_JOB = "invalid_job"
    NOT_FOUND = "not_found"
    FORBIDDEN = "forbidden"
    DOWNLOAD_FAILED = "download_failed"
    EMPTY_FILE = "empty_file"
    NO_VIDEO = "no_video"
    UNREADABLE = "unreadable"
    LIMIT_EXCEEDED = "limit_exceeded"
    WORKER_FAILED = "worker_failed"
    CANCELLED = "cancelled"
    INTERNAL = "internal"


class _Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Box(_Record, frozen=True):
    x: int
    y: int
    width: int
    height: int


class Face(_Record, frozen=True):
    time_seconds: float
    box: Box
    score: float


class Segment(_Record, frozen=True):
    start_seconds: float
    end_seconds: float
    score: float


class Evidence(_Record, frozen=True):
    time_seconds: float
    score: float
    jpeg: bytes  # base64 in JSON


class Track(_Record, frozen=True, kw_only=True):
    id: int
    status: Status
    reason: Reason | None = None
    score: float
    segments: list[Segment]
    faces: list[Face]
    evidence: list[Evidence] = []


class Model(_Record, frozen=True):
    name: str
    version: str
    detector: str
    runtime: str
    every: int


class Error(_Record, frozen=True):
    code: ErrorCode
    message: str
    retryable: bool


class Verdict(_Record, frozen=True, kw_only=True):
    schema_version: int
    id: str
    source: str
    content_sha256: str
    analyzed_at: str
    status: Status
    reason: Reason | None = None
    error: Error | None = None
    score: float | None = None
    complete: bool
    truncated: bool
    width: int
    height: int
    duration_seconds: float
    frames_total: int
    frames_analyzed: int
    tracks: list[Track]
    model: Model
    metadata: dict[str, str]

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Verdict:
        return msgspec.json.decode(text, type=cls)


class JobError(Exception):
    """Ends one job with an `error` verdict. The message goes into the verdict, so it must hold no secret."""

    def __init__(self, code: ErrorCode, message: str, retryable: bool = False) -> None:
        super().__init__(code, message, retryable)
        self.error = Error(code, message, retryable)

    def __str__(self) -> str:
        return self.error.message
