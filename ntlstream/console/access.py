"""Who may read and who may act, and under which name.

1. A change needs the shared token or an operator's own, in a header. There are no cookies, so a
   browser adds nothing by itself to a request that another site makes.
2. Reading needs any token, unless the console is on loopback and was asked for by a loopback name,
   with no proxy between. This stops DNS rebinding, where the browser sends the other site's name.
3. What a browser marks as coming from another site is refused, token or not.
4. A person's own token signs with their name, whatever the request says. Once anybody has one, a
   name that comes with the shared token is marked, so that it cannot be taken for theirs.
"""

import hmac
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import HttpVersion11, web

from ntlstream.config.http import HttpSettings
from ntlstream.errors import UserError
from ntlstream.store.journal import checked_author
from ntlstream.store.tokens import PREFIX, Holder, Tokens
from ntlstream.system.hosts import is_loopback
from ntlstream.system.threads import in_thread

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
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")  # how their names begin
_WHO_AM_I = "/api/token"  # a POST that changes nothing


@dataclass(frozen=True)
class Caller:
    holder: Holder | None = None  # None with the shared token, or with none
    marked: bool = False

    def author(self, claimed: str) -> str:
        """The name for the journal."""
        if self.holder:
            return self.holder.name
        claimed = checked_author(claimed)
        return f"shared token ({claimed})" if self.marked else claimed


CALLER = web.RequestKey("caller", Caller)


def stored_token(path: Path) -> str:
    """Made on first use, and readable by its owner alone."""
    if not path.exists() or not path.stat().st_size:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(f"{secrets.token_urlsafe(24)}\n")
    token = path.read_text(errors="replace").strip()
    if len(token) < 16 or not token.isascii():
        raise UserError(f"{path}: not a token of 16 or more characters. Delete it for a new one.")
    return token


async def admit(request: web.Request, settings: HttpSettings, shared: str, named: Tokens) -> Caller:
    """Raises the refusal, if there is one. A group's tokens are on a network disk, so it waits."""
    headers, reads = request.headers, request.method in ("GET", "HEAD")
    own = (f"http://{request.host}", f"https://{request.host}", settings.url, None)
    foreign = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if foreign or headers.get("Origin") not in own:
        raise web.HTTPForbidden(
            text="Another site's page may not use this. Behind a proxy, set http.url."
        )
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    given = given if scheme.lower() == "bearer" else ""
    if hmac.compare_digest(given.encode(errors="replace"), shared.encode()):
        return Caller(marked=not reads and await in_thread(named.in_use))
    if given.startswith(PREFIX) and (holder := await _holder_of(given, named)):
        if holder.revoked_at:
            raise _unauthorized("This token has been revoked. Ask for a new one.")
        if holder.role != "operator" and not reads and request.path != _WHO_AM_I:
            raise web.HTTPForbidden(text="Your token is read-only. Ask for an operator's.")
        return Caller(holder)
    if reads and settings.local and _is_direct(request):
        return Caller()
    raise _unauthorized(
        "This needs a token: your own from `ntlstream tokens add`, or the shared one from "
        "http.token or the file of that name in the state folder. Send it as "
        "`Authorization: Bearer TOKEN`."
    )


async def _holder_of(token: str, named: Tokens) -> Holder | None:
    try:
        return await in_thread(lambda: named.holder_of(token))
    except OSError as error:
        raise web.HTTPServiceUnavailable(
            text=f"The daemon cannot read the folder of tokens: {error.strerror}."
        ) from None


def _unauthorized(why: str) -> web.HTTPUnauthorized:
    return web.HTTPUnauthorized(text=why, headers={"WWW-Authenticate": "Bearer"})


def _is_direct(request: web.Request) -> bool:
    """A bare `proxy_pass` of nginx adds no header and rewrites the host, but speaks HTTP/1.0."""
    try:
        host = urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        return False
    forwarded = any(name.lower().startswith(_PROXY_HEADERS) for name in request.headers)
    return is_loopback(host) and not forwarded and request.version >= HttpVersion11
