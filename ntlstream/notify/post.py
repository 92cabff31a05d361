"""One HTTP request to a secret address, and what its outcome means."""

import asyncio
import errno
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import cached_property

import aiohttp
import msgspec
from pydantic import AnyHttpUrl
from yarl import URL

from ntlstream.notify.channel import Answer
from ntlstream.system.web import WebError, proxy_for


class Endpoint:
    def __init__(self, url: str, spacing: float = 0, timeout: float = 10) -> None:
        """`spacing` is the least time between requests. Both times are in seconds."""
        # Left to itself, aiohttp decodes escapes such as %2F, which breaks a signed address.
        self._url = URL(str(AnyHttpUrl(url)), encoded=True)
        self._spacing, self._timeout = spacing, timeout
        self._free_at = 0.0

    @cached_property
    def _proxy(self) -> str | None:
        return proxy_for(str(self._url))

    async def post(self, body: object, headers: Mapping[str, str] | None = None) -> Answer:
        """Bytes go as they are, and all else as JSON."""
        if (early := self._free_at - time.monotonic()) > 0:  # even no sleep lets others go first
            await asyncio.sleep(early)
        proxy = None
        try:
            proxy = self._proxy
            # No session is kept: alerts are so rare that its connection would have timed out.
            async with aiohttp.request(
                "POST",
                self._url,
                data=body if isinstance(body, bytes) else msgspec.json.encode(body),
                headers={"Content-Type": "application/json", **(headers or {})},
                allow_redirects=False,
                proxy=proxy,
                timeout=aiohttp.ClientTimeout(total=self._timeout),
            ) as response:
                answer = _answer(response.status, response.headers.get("Retry-After", ""))
        except (aiohttp.ClientError, OSError, ValueError, WebError) as error:
            answer = Answer("retry", _cause(error, self._timeout))
        finally:
            self._free_at = time.monotonic() + self._spacing
        if proxy and answer.cause:
            return replace(answer, cause=f"{answer.cause}, through the proxy")
        return answer


def _answer(status: int, retry_after: str) -> Answer:
    if 200 <= status < 300:
        return Answer("accepted")
    if status in (407, 408, 425, 429) or status >= 500:
        return Answer("retry", f"HTTP {status}", _seconds(retry_after))
    if status < 400:
        return Answer("rejected", f"HTTP {status}, a redirect; set url to the final address")
    return Answer("rejected", f"HTTP {status}")


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0


def _cause(error: Exception, timeout: float) -> str:
    """aiohttp's own messages are not used, as they contain the secret address."""
    match error:
        case WebError():
            return str(error)
        case aiohttp.ClientHttpProxyError():
            return f"HTTP {error.status}"
        case TimeoutError():
            return f"no answer within {timeout:g}s"
        case aiohttp.ClientConnectorCertificateError():
            return "its certificate is not trusted; name your CA's file in SSL_CERT_FILE"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientConnectorDNSError():
            return "the host name is not known"
        case OSError(errno=int(code)) if code in errno.errorcode:
            return os.strerror(code)
    return type(error).__name__
