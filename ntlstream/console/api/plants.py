"""How the plants are doing."""

import asyncio
from typing import Annotated, TypedDict

from aiohttp import web

from ntlstream.console import chart_data
from ntlstream.console.access import CALLER
from ntlstream.console.api.routing import (
    PEERS,
    ROSTER,
    Call,
    daemon_route,
    plant_route,
    whole_number,
)
from ntlstream.console.history.view import Timeline
from ntlstream.console.peers import FORWARDED
from ntlstream.store.answers import Overview
from ntlstream.store.tokens import Role


class Identity(TypedDict):
    """`name` is null for the shared token."""

    name: str | None
    role: Role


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
async def token(request: web.Request) -> Identity:
    """Whose token this is. It changes nothing, but a POST without a token is refused."""
    holder = request[CALLER].holder
    return {"name": holder.name if holder else None, "role": holder.role if holder else "operator"}


@plant_route("GET", "")
def overview(call: Call) -> Overview:
    """The object of `status --json`."""
    return call.plant.overview()


@plant_route("GET", "/scores")
def scores(call: Call, ticks: Annotated[int, whole_number(100_000)] = 1_000) -> Timeline | None:
    """The newest scores, thinned for a chart. Null while none is stored."""
    return chart_data.timeline(call.plant, ticks)
