"""Fetching http and https sources. Errors name the host alone, because the rest of a URL may hold a secret."""

import contextlib
import time
from collections.abc import Iterator
from urllib.parse import unquote, urljoin

import urllib3
from urllib3.exceptions import HTTPError, LocationParseError, SSLError
from urllib3.util import Url, parse_url

from facesieve.pipeline import limits
from facesieve.pipeline.media.access import Access, addresses
from facesieve.pipeline.verdict import ErrorCode, JobError

_REDIRECTS = 10
_TIMEOUT = urllib3.Timeout(connect=10, read=30)
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)


def download(uri: str, access: Access | None) -> Iterator[bytes]:
    started = time.monotonic()
    for _ in range(_REDIRECTS + 1):
        url = _parsed(uri)
        try:
            with _get(url, access) as response:
                if location := response.get_redirect_location():
                    uri = urljoin(uri, location)
                    continue
                if response.status != 200:
                    code = ErrorCode.NOT_FOUND if response.status in (404, 410) else ErrorCode.DOWNLOAD_FAILED
                    raise JobError(
                        code, f"{url.host} answered HTTP {response.status}", response.status in _PASSING_STATUSES
                    )
                limits.check(response.length_remaining or 0, limits.SOURCE_BYTES, "bytes in a source")
                while chunk := response.read1(1 << 20):
                    limits.check(time.monotonic() - started, limits.DOWNLOAD_SECONDS, "seconds for a download")
                    yield chunk
                return
        except SSLError as error:
            raise JobError(ErrorCode.DOWNLOAD_FAILED, f"TLS with {url.host} failed: {error}") from None
        except (HTTPError, OSError, ValueError) as error:
            message = f"the download from {url.host} failed ({type(error).__name__})"
            raise JobError(ErrorCode.DOWNLOAD_FAILED, message, retryable=not isinstance(error, ValueError)) from None
    raise JobError(ErrorCode.DOWNLOAD_FAILED, f"more than {_REDIRECTS} redirects")


def _parsed(uri: str) -> Url:
    with contextlib.suppress(LocationParseError):
        url = parse_url(uri)
        if url.scheme in ("http", "https") and url.host:
            return url
    raise JobError(ErrorCode.DOWNLOAD_FAILED, "the URL, or one that it redirects to, is not a valid http or https URL")


@contextlib.contextmanager
def _get(url: Url, access: Access | None) -> Iterator[urllib3.BaseHTTPResponse]:
    host, secure = str(url.host).strip("[]"), url.scheme == "https"
    port = url.port or (443 if secure else 80)
    headers = urllib3.make_headers(user_agent="facesieve", basic_auth=url.auth and unquote(url.auth))
    headers["Host"] = f"{url.host}:{url.port}" if url.port else str(url.host)
    candidates = addresses(host, port, access)
    for address in candidates:
        with (
            urllib3.HTTPSConnectionPool(address, port, server_hostname=host, assert_hostname=host)
            if secure
            else urllib3.HTTPConnectionPool(address, port)
        ) as pool:
            try:
                response = pool.urlopen(
                    "GET", url.request_uri, headers=headers, retries=False, timeout=_TIMEOUT, preload_content=False
                )
            except urllib3.exceptions.ConnectTimeoutError:  # also a refused connection
                if address == candidates[-1]:
                    raise
                continue
            with response:
                yield response
            return
