"""The HTTP server: checks access, and serves the API, the pages and the probes."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from ntlstream.config.http import HttpSettings
from ntlstream.console import access, metrics
from ntlstream.console.api.routing import PEERS, ROSTER, ROUTES, answer
from ntlstream.console.history.background import keep_summaries
from ntlstream.console.peers import Peers
from ntlstream.console.roster import Roster
from ntlstream.errors import UserError
from ntlstream.store.tokens import Tokens

_HERE, _CHARTS = Path(__file__).with_name("static"), Path(str(files("ntlstream.charts")))
_OPEN = "open"  # the prefix of routes' names that hold no data, and need no token
_LONGEST_ADDRESS = 65_536  # History's holds up to 100 tags, which overflow aiohttp's 8,190 bytes


class Console:
    def __init__(
        self, settings: HttpSettings, state_dir: Path, named: Tokens | None = None
    ) -> None:
        """Takes the port at once, so that a clash stops the daemon before it has done anything."""
        self._settings, self._named = settings, named or Tokens.within(state_dir)
        path = state_dir / "http.token"
        self.token = (
            settings.token.get_secret_value() if settings.token else access.stored_token(path)
        )
        self.token_place = "the setting http.token" if settings.token else str(path)
        family = socket.AF_INET6 if ":" in settings.address[0] else socket.AF_INET
        try:
            self._socket = socket.create_server(settings.address, family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise UserError(
                f"http.listen: cannot listen on {settings.listen}: {cause}. Choose another port, "
                "or an address of this machine."
            ) from None
        port = self._socket.getsockname()[1]
        self.url = settings.link(port)
        self.own_url = HttpSettings(listen=settings.listen).link(port)  # with no proxy between

    def close(self) -> None:
        self._socket.close()

    @asynccontextmanager
    async def serving(self, roster: Roster) -> AsyncIterator[None]:
        app = web.Application(middlewares=[self._guard], client_max_size=16_384)
        app[ROSTER], app[PEERS] = roster, Peers(self.token)
        app.add_routes(web.route(each.method, each.path, each.handle) for each in ROUTES)
        app.add_routes([web.get("/metrics", metrics.respond), *_open_routes()])
        quiet = logging.Logger("http", logging.CRITICAL)  # aiohttp would log a bad request's token
        runner = web.AppRunner(
            app, access_log=None, logger=quiet, shutdown_timeout=1, max_line_size=_LONGEST_ADDRESS
        )
        await runner.setup()
        summarising = asyncio.create_task(keep_summaries(roster))
        try:
            await web.SockSite(runner, self._socket).start()
            yield
        finally:
            summarising.cancel()
            await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if not (request.match_info.route.name or "").startswith(_OPEN):
                caller = await access.admit(request, self._settings, self.token, self._named)
                request[access.CALLER] = caller
            response = await handler(request)
        except web.HTTPException as error:
            response = answer({"error": error.text}, error.status)
            for name in {"WWW-Authenticate", "Allow"} & set(error.headers):
                response.headers[name] = error.headers[name]
        except UserError as error:
            response = answer({"error": str(error)}, 400)
        except Exception:  # a failing request must not stop the plant
            structlog.get_logger().exception("a request failed", path=request.path)
            response = answer({"error": "An internal error. The daemon's log has it."}, 500)
        response.headers.update(access.HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _open_routes() -> list[web.RouteDef]:
    assets = {path.name: path for folder in (_HERE, _CHARTS) for path in folder.glob("*.*s")}
    assets["plotly.js"] = Path(str(files("plotly") / "package_data" / "plotly.min.js"))

    async def asset(request: web.Request) -> web.StreamResponse:
        if (path := assets.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound
        return web.FileResponse(path, headers={"Cache-Control": "no-cache"})

    async def page(_: web.Request) -> web.StreamResponse:
        return web.FileResponse(_HERE / "index.html")

    async def probe(request: web.Request) -> web.Response:
        roster = request.app[ROSTER]
        good = roster.alive() if request.path == "/healthz" else roster.ready()
        return web.Response(text="ok\n" if good else "not ok\n", status=200 if good else 503)

    handlers = {"/": page, "/plants/{rest:.*}": page, "/static/{name}": asset}
    return [
        web.get(path, handler, name=f"{_OPEN}{number}")
        for number, (path, handler) in enumerate(
            {**handlers, "/healthz": probe, "/readyz": probe}.items()
        )
    ]
