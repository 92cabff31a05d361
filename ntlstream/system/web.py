"""Outgoing HTTP: which proxy a request takes, and a blocking request with a login."""

import base64
import ssl
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from requests.utils import get_environ_proxies, select_proxy

from ntlstream.system.hosts import is_loopback

TIMEOUT_SECONDS = 5
MAX_BYTES = 4 << 20


class WebError(Exception):
    """Its text is the cause. It never holds an address or a login, which may be secret."""

    def __init__(self, cause: str, status: int = 0, body: bytes = b"") -> None:
        super().__init__(cause)
        self.status, self.body = status, body  # of an answer that was a refusal


def proxy_for(url: str) -> str | None:
    """From `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, as Apprise reads them."""
    if not (proxy := select_proxy(url, get_environ_proxies(url))):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        parts = urlsplit(proxy)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if _is_local(url) and not (usable and _is_local(proxy)):  # it would reach its own machine
        return None
    if not usable:
        raise WebError("the proxy variable is not like http://host:3128; mend it, or set NO_PROXY")
    return proxy


def _is_local(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


def fetch(
    url: str, ca_file: Path | None, login: tuple[str, str] | None, form: bytes | None = None
) -> bytes:
    """The answer to a GET, or to a POST of `form`. The login does not follow a redirect."""
    proxy, status, body = None, 0, b""
    try:
        request, proxy = Request(url, form), proxy_for(url)
        if login:
            encoded = base64.b64encode(":".join(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {encoded}")
        opener = build_opener(
            ProxyHandler({request.type: proxy} if proxy else {}),
            HTTPSHandler(context=ssl.create_default_context(cafile=ca_file)),
        )
        with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
            return bytes(response.read(MAX_BYTES))
    except HTTPError as error:
        cause, status = f"it answers {error.code}", error.code
        with error, suppress(OSError, HTTPException):
            body = error.read(1000)
    except (OSError, HTTPException, ValueError) as error:
        cause = type(getattr(error, "reason", error)).__name__
    raise WebError(cause + ", through the proxy" * bool(proxy), status, body)
