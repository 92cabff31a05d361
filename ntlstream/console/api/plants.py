"""How the plants are doing."""

import asyncio
from typing import Annotated

from aiohttp import web

from ntlstream.console import chart_data
from ntlstream.console.api.routing import (
    PEERS,
    ROSTER,
    Call,
    Done,
    daemon_route,
    plant_route,
    whole_number,
)
from ntlstream.console.peers import FORWARDED
from ntlstream.store.answers import Overview


@daemon_route("GET", "/plants")
async def plants(request: web.Request) -> list[Overview]:
    """Every plant's status, by name."""
    roster = request.app[ROSTER]
    absent, seen = list(roster.absent.values()), await asyncio.to_thread(roster.overviews)
    if FORWARDED not in request.headers:
        told = await request.app[PEERS].overviews({each.address for each in absent if each.address})
        seen = {each.plant: told.get(each.plant) or each.overview() for each in absent} | seen
    return [seen[name] for name in sorted(seen)]


@daemon_route("POST", "/token")
async def token(_: web.Request) -> Done:
    """Lets a page check a token: it does nothing, but a POST without the token is refused."""
    return {}


@plant_route("GET", "")
def overview(call: Call) -> Overview:
    """The object of `status --json`."""
    return call.plant.overview()


@plant_route("GET", "/scores")
def scores(
    call: Call, ticks: Annotated[int, whole_number(100_000)] = 1_000
) -> chart_data.Timeline | None:
    """The newest scores, thinned for a chart. Null while none is stored."""
    return chart_data.timeline(call.plant, ticks)
