"""What one job may ask of us. Past a limit, it gets a `limit_exceeded` error that names it."""

import msgspec

from facesieve.pipeline.verdict import ErrorCode, JobError

SOURCE_BYTES = 32 * 2**30
DURATION_SECONDS = 24 * 3600
FRAMES = 6_000_000
VIDEO_PIXELS = 8192 * 8192
STILL_PIXELS = 256_000_000
FACES = 1_000_000
DOWNLOAD_SECONDS = 3600
JOB_SECONDS = 48 * 3600
SPOOL_BYTES = 64 * 2**30  # of all jobs together
LIVE_WINDOW_BYTES = 512 * 2**20
PLAYLIST_BYTES = 16 * 2**20
STALL_SECONDS = 60  # without a byte of an upload or a stream
ID_BYTES = 512
URI_BYTES = 16 * 1024
METADATA_BYTES = 16 * 1024


def check(amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise JobError(ErrorCode.LIMIT_EXCEEDED, f"over the limit of {limit:,} {what}")


def check_metadata(metadata: dict[str, str]) -> None:
    check(len(msgspec.json.encode(metadata)), METADATA_BYTES, "bytes of metadata")
