"""Fetching s3:// sources, with the credentials and endpoint that the AWS tools would use."""

import functools
import threading
from collections.abc import Iterator
from typing import Any

from facesieve.pipeline import limits
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.verdict import ErrorCode, JobError

_CREATING = threading.Lock()  # clients are safe to share between threads, but making one is not


@functools.cache
def _client() -> Any:
    import boto3
    from botocore.config import Config

    return boto3.client("s3", config=Config(connect_timeout=10, read_timeout=30, retries={"total_max_attempts": 1}))


def download(uri: str, access: Access | None) -> Iterator[bytes]:
    """The key is taken as it stands, as `aws s3 cp` takes it."""
    bucket, _, key = uri.partition("://")[2].partition("/")
    if access is not None and bucket not in access.buckets:
        raise JobError(ErrorCode.FORBIDDEN, "--allow-bucket does not name this bucket")
    try:
        from botocore import exceptions
    except ImportError:
        raise JobError(ErrorCode.INVALID_JOB, "s3:// needs facesieve to be installed with its extra `s3`") from None
    try:
        with _CREATING:
            client = _client()
        found = client.get_object(Bucket=bucket, Key=key)
        with found["Body"]:
            limits.check(found["ContentLength"], limits.SOURCE_BYTES, "bytes in a source")
            yield from found["Body"].iter_chunks(1 << 20)
    except exceptions.ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        code = ErrorCode.NOT_FOUND if status == 404 else ErrorCode.DOWNLOAD_FAILED
        raise JobError(code, f"S3 answered {error.response['Error']['Code']}", status >= 500 or status == 429) from None
    except exceptions.ParamValidationError:
        raise JobError(ErrorCode.INVALID_JOB, "an S3 source is written s3://BUCKET/KEY") from None
    except exceptions.BotoCoreError as error:
        passing = not isinstance(error, exceptions.NoCredentialsError)
        raise JobError(
            ErrorCode.DOWNLOAD_FAILED, f"the download from S3 failed ({type(error).__name__})", passing
        ) from None
