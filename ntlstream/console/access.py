"""Who may read and who may act.

1. A change needs the token, in a header. There are no cookies, so a browser adds nothing by
   itself to a request that another site makes.
2. So does reading, unless the console is on loopback and was asked for by a loopback name, with no
   proxy between. This stops DNS rebinding, where the browser sends the attacking site's name.
3. What a browser marks as coming from another site is refused, token or not.
"""

import hmac
import os
import secrets
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from ntlstream.config.http import HttpSettings
from ntlstream.errors import UserError
from ntlstream.system.hosts import is_loopback

HEADERS = {
    # Plotly sets styles inline.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")


def stored_token(path: Path) -> str:
    """Made on first use, and readable by its owner alone."""
    if not path.exists() or not path.stat().st_size:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(f"{secrets.token_urlsafe(24)}\n")
    token = path.read_text(errors="replace").strip()
    if len(token) < 16 or not token.isascii():
        raise UserError(f"{path}: not a token of 16 or more characters. Delete it for a new one.")
    return token


def check(request: web.Request, settings: HttpSettings, token: str) -> None:
    headers = request.headers
    origin = headers.get("Origin")
    own = (f"http://{request.host}", f"https://{request.host}", settings.url, None)
    if origin not in own or headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise web.HTTPForbidden(
            text="Another site's page may not use this. Behind a proxy, set http.url."
        )
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and hmac.compare_digest(
        given.encode(errors="replace"), token.encode()
    ):
        return
    if request.method not in ("GET", "HEAD") or not settings.local or not _is_direct(request):
        raise web.HTTPUnauthorized(
            text="This needs the token from http.token, or else from the file http.token in the "
            "state folder. Send it as `Authorization: Bearer TOKEN`.",
            headers={"WWW-Authenticate": "Bearer"},
        )


def _is_direct(request: web.Request) -> bool:
    try:
        host = urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        return False
    return is_loopback(host) and not any(name in request.headers for name in _PROXY_HEADERS)
