"""Fetching http and https sources. Errors name the host alone, because the rest of a URL may hold a secret."""

import contextlib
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


def download(
    uri: str, access: Access | None, part: range | None = None, visited: list[str] | None = None
) -> Iterator[bytes]:
    """The content, or the bytes in `part` of it. `visited` gets each URL that is asked, the last one last."""
    for _ in range(_REDIRECTS + 1):
        url = _parsed(uri)
        if visited is not None:
            visited.append(uri)
        try:
            with _get(url, access, part) as response:
                if location := response.get_redirect_location():
                    uri = urljoin(uri, location)
                    continue
                if response.status != (200 if part is None else 206):
                    code = ErrorCode.NOT_FOUND if response.status in (404, 410) else ErrorCode.DOWNLOAD_FAILED
                    raise JobError(
                        code, f"{url.host} answered HTTP {response.status}", response.status in _PASSING_STATUSES
                    )
                limits.check(response.length_remaining or 0, limits.SOURCE_BYTES, "bytes in a source")
                while chunk := response.read1(1 << 20):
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
def _get(url: Url, access: Access | None, part: range | None) -> Iterator[urllib3.BaseHTTPResponse]:
    host, secure = str(url.host).strip("[]"), url.scheme == "https"
    port = url.port or (443 if secure else 80)
    headers = urllib3.make_headers(user_agent="facesieve", basic_auth=url.auth and unquote(url.auth))
    headers["Host"] = f"{url.host}:{url.port}" if url.port else str(url.host)
    if part is not None:
        headers["Range"] = f"bytes={part.start}-{part.stop - 1}"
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
