"""Turns a typed function into a route. Its signature is all that the API's schema is made from.

    @plant_route("POST", "/alerts/{id}/ack")
    def acknowledge(call: Call, body: Ack) -> ActionJson:

`body` is the request's JSON. Any further parameter comes from the query string. The function runs
in a thread, since it reads the store and may load a model.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar, get_origin, get_type_hints

import msgspec
from aiohttp import web

from ntlstream.console.access import CALLER
from ntlstream.console.peers import FORWARDED, Peers
from ntlstream.console.plant import PlantHandle
from ntlstream.console.roster import Roster
from ntlstream.errors import UserError
from ntlstream.records import Alert
from ntlstream.store import alerts
from ntlstream.store.database import reading
from ntlstream.system.threads import in_thread
from ntlstream.times import parse_duration

ROSTER = web.AppKey("roster", Roster)
PEERS = web.AppKey("peers", Peers)

Function = TypeVar("Function", bound=Callable[..., Any])


class Authored(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """`author` is needed with the shared token, and ignored with a person's own."""

    author: str = ""


class Done(TypedDict):
    """An empty object."""


@dataclass(frozen=True)
class Csv:
    """An answer that is not JSON."""

    content: bytearray


class Failure(TypedDict):
    error: str


@dataclass(frozen=True)
class Call:
    plant: PlantHandle
    path: Mapping[str, str]

    def alert(self, alert_id: str | None = None) -> Alert:
        with reading(self.plant.config) as db:
            found = alerts.by_id(db, self.path["id"] if alert_id is None else alert_id)
        if found is None:
            raise web.HTTPNotFound(text="This plant has no alert with that id.")
        return found


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    about: str
    body: Any  # None if it takes none
    query: dict[str, tuple[Any, Any]]  # each parameter's type and default
    answer: Any
    handle: Callable[[web.Request], Awaitable[web.StreamResponse]]


ROUTES: list[Route] = []


def whole_number(most: int) -> msgspec.Meta:
    return msgspec.Meta(ge=1, le=most, description=f"a whole number from 1 to {most}")


def duration_of(text: str) -> int:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UserError(f"duration: {error}.") from None


def answer(content: object, status: int = 200) -> web.Response:
    if isinstance(content, Csv):
        return web.Response(body=content.content, content_type="text/csv", charset="utf-8")
    body = msgspec.json.encode(content)
    return web.Response(body=body, status=status, content_type="application/json")


def daemon_route(method: str, path: str) -> Callable[[Function], Function]:
    """For a coroutine that takes the request, and is about no one plant."""

    def register(function: Function) -> Function:
        async def handle(request: web.Request) -> web.Response:
            return answer(await function(request))

        ROUTES.append(_described(method, f"/api{path}", function, handle))
        return function

    return register


def plant_route(method: str, path: str, *, scans: bool = False) -> Callable[[Function], Function]:
    """One that `scans` reads a span of the history, and queues only behind others that do."""

    def register(function: Function) -> Function:
        async def handle(request: web.Request) -> web.StreamResponse:
            if (plant := request.app[ROSTER].running.get(request.match_info["plant"])) is None:
                return await _answer_for_absent(request, overview=not path)
            call, given = Call(plant, request.match_info), await _arguments(route, request)
            async with plant.scan_slots if scans else plant.request_slots:
                response = await in_thread(lambda: answer(function(call, **given)))
            if method == "POST" and plant.replicate:
                await plant.replicate()
            return response

        route = _described(method, "/api/plants/{plant:[^/]+}" + path, function, handle)
        ROUTES.append(route)
        return function

    return register


def _described(
    method: str,
    path: str,
    function: Callable[..., Any],
    handle: Callable[[web.Request], Awaitable[web.StreamResponse]],
) -> Route:
    types = get_type_hints(function, include_extras=True)
    _, *parameters = inspect.signature(function).parameters.values()
    query = {p.name: (types[p.name], p.default) for p in parameters if p.name != "body"}
    about = inspect.getdoc(function) or ""
    return Route(method, path, about, types.get("body"), query, types["return"], handle)


async def _arguments(route: Route, request: web.Request) -> dict[str, Any]:
    given = {}
    if route.body is not None:
        try:
            given["body"] = msgspec.json.decode(await request.read(), type=route.body)
        except (ValueError, RecursionError) as error:
            raise UserError(f"The body is not the JSON that this takes: {error}.") from None
        given["body"].author = request[CALLER].author(given["body"].author)
    for name, (kind, default) in route.query.items():
        if name not in request.query and default is not inspect.Parameter.empty:
            continue
        many = get_origin(getattr(kind, "__origin__", kind)) is tuple
        text = request.query.getall(name, []) if many else request.query.get(name)
        try:
            given[name] = msgspec.convert(text, kind, strict=False)
        except ValueError as error:
            wanted = msgspec.json.schema(kind).get("description")
            raise UserError(f"{name}: {f'give {wanted}' if wanted else error}.") from None
    return given


async def _answer_for_absent(request: web.Request, overview: bool) -> web.StreamResponse:
    absent = request.app[ROSTER].absent.get(request.match_info["plant"])
    if absent is None:
        raise web.HTTPNotFound(text="No plant of that name runs here.")
    address = None if FORWARDED in request.headers else absent.address
    if address and (response := await request.app[PEERS].forward(request, address)) is not None:
        return response
    if overview:
        return answer(absent.overview())
    raise web.HTTPServiceUnavailable(text=f"{absent.overview()['meaning'].rstrip('.')}.")
