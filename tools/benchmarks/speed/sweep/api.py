"""Each route of the console, over HTTP on loopback, for a plant with so many rows stored."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, suppress
from functools import cache, partial
from typing import Any

import aiohttp

from ntlstream.config.load import load_config
from ntlstream.console.api.routing import ROUTES
from ntlstream.console.plant import PlantHandle
from ntlstream.console.roster import Roster
from ntlstream.console.server import Console
from ntlstream.store.vitals import Vitals
from ntlstream.system.clock import now
from tools.benchmarks.speed.bench import Bench
from tools.benchmarks.speed.sweep import stored
from tools.benchmarks.speed.sweep.case import Case, Cost, seconds

PLANT = "/api/plants/sweep"
_ALL_TIME = {"start": "{start}", "end": "{end}"}
# A route that is not here is asked with no query, or with only an author in its body.
GIVEN: dict[str, dict[str, Any]] = {
    "GET /alerts": {"limit": 10_000},
    "GET /handover": _ALL_TIME,
    "GET /handover/page": _ALL_TIME,
    "GET /history": _ALL_TIME | {"tag": "{tag}"},
    "GET /history.csv": _ALL_TIME | {"tag": "{tag}"},
    "GET /scores": {"ticks": 100_000},
    "POST /alerts/{id}/notes": {"note": "n"},
    "POST /alerts/{id}/verdict": {"verdict": "fault"},
    "POST /review/{number}/verdict": {"verdict": "normal"},
    "POST /silences": {"duration": "1h", "reason": "r", "tag": "{tag}"},
    "POST /tags/resume": {"tag": "{tag}"},
    "POST /tags/suspend": {"duration": "1h", "reason": "r", "tag": "{tag}"},
}
AFTER = {
    "GET /review/{number}": ["POST /review"],
    "POST /review/{number}/verdict": ["POST /review"],
    "POST /silences/{number}/lift": ["POST /silences"],
    "POST /review/{number}/undo": ["POST /review", "POST /review/{number}/verdict"],
    "POST /tags/resume": ["POST /tags/suspend"],
}


class _Health:
    rows_by_status, rejections = Counter[str](), Counter[str]()

    def vitals(self) -> Vitals:
        return Vitals(now(), "ok")


def cases(bench: Bench) -> Iterator[Case]:
    for method, path in [*((each.method, each.path) for each in ROUTES), ("GET", "/metrics")]:
        plain = re.sub(r"\{(\w+):[^{}]*(\{[^{}]*\})?\}", r"{\1}", path)
        route = f"{method} {plain.removeprefix('/api/plants/{plant}') or '/'}"
        yield Case(f"API {route}", stored.ROWS, "rows", partial(_cost, bench, route))


@cache
def _handle(bench: Bench, rows: int) -> PlantHandle:
    """All routes share it, as drawing a review takes seconds."""
    config = load_config(stored.stored(bench, rows).copy(bench, "http: {listen: '127.0.0.1:0'}"))
    (handle := PlantHandle(config, _Health(), {})).model()
    return handle


def _cost(bench: Bench, route: str, rows: int) -> Cost:
    """The client's share is in it, and loading the model is not."""
    plant, handle = stored.stored(bench, rows), _handle(bench, rows)
    config = handle.config
    names, stack = plant.names | {"number": "1"}, AsyncExitStack()

    async def connect() -> aiohttp.ClientSession:
        await stack.enter_async_context(console.serving(Roster({"sweep": handle})))
        login = {"Authorization": f"Bearer {console.token}"}
        return await stack.enter_async_context(
            aiohttp.ClientSession(console.own_url, headers=login)
        )

    async def ask(route: str) -> None:
        method, _, path = route.format_map(names).partition(" ")
        given = {
            name: value.format_map(names) if isinstance(value, str) else value
            for name, value in GIVEN.get(route, {}).items()
        }
        sent = {"params": given} if method == "GET" else {"json": {"author": "a", **given}}
        url = path if path.startswith(("/api", "/metrics")) else PLANT + path.rstrip("/")
        async with client.request(method, url, **sent) as response:  # type: ignore[arg-type]
            answer = await response.read()
        if not response.ok:
            raise RuntimeError(f"{route}: {answer!r}")

    with closing(Console(config.http, config.state_dir)) as console, asyncio.Runner() as loop:
        client = loop.run(connect())
        try:
            for before in ["GET /", *AFTER.get(route, [])]:
                with suppress(RuntimeError):  # an earlier route has done it
                    loop.run(ask(before))
            return Cost(seconds(lambda: loop.run(ask(route)), once=route.startswith("POST")))
        finally:
            loop.run(stack.aclose())
