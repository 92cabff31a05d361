"""The JSON API. Each call runs in a thread, since it reads the store and may load a model."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from aiohttp import web

from ntlstream.console import chart_data
from ntlstream.console.peers import FORWARDED, Peers
from ntlstream.console.plant import PlantHandle
from ntlstream.console.roster import Roster
from ntlstream.errors import UserError
from ntlstream.records import Alert, Query
from ntlstream.store import alerts, journal, outbox, registry, reviews, silences, verdicts
from ntlstream.store.database import reading
from ntlstream.store.overview import described
from ntlstream.system.threads import in_thread
from ntlstream.times import SECOND, format_instant, from_datetime, parse_duration

ROSTER = web.AppKey("roster", Roster)
PEERS = web.AppKey("peers", Peers)
REVIEW_WINDOWS = 20

Shape = TypeVar("Shape")
routes: list[web.RouteDef] = []


class _Authored(msgspec.Struct, forbid_unknown_fields=True):
    author: str


class _Ack(_Authored):
    note: str = ""


class _Verdict(_Authored):
    verdict: Literal["fault", "normal", "unfit"]


class _Silence(_Authored):
    duration: str
    reason: str
    alert_id: str | None = None
    kind: str | None = None
    tag: str | None = None
    area: str | None = None
    starts_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


@dataclass(frozen=True)
class _Call:
    plant: PlantHandle
    path: Mapping[str, str]
    query: Mapping[str, str]
    body: bytes

    def parse(self, shape: type[Shape]) -> Shape:
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (ValueError, RecursionError) as error:
            raise UserError(f"The body is not the JSON that this takes: {error}.") from None

    def count(self, name: str, default: int, most: int) -> int:
        text = self.query.get(name, str(default))
        if not (text.isdecimal() and len(text) < 10 and 0 < int(text) <= most):
            raise UserError(f"{name}: give a whole number from 1 to {most}.")
        return int(text)

    def alert(self, alert_id: str | None = None) -> Alert:
        with reading(self.plant.config) as db:
            found = alerts.by_id(db, self.path["id"] if alert_id is None else alert_id)
        if found is None:
            raise web.HTTPNotFound(text="This plant has no alert with that id.")
        return found

    def window(self) -> tuple[int, Query]:
        number = int(self.path["number"])
        with reading(self.plant.config) as db:
            found = reviews.unanswered(db).get(number)
        if found is None:
            raise web.HTTPNotFound(text="That window is not waiting for an answer.")
        return number, found


def answer(content: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(content)
    return web.Response(body=body, status=status, content_type="application/json")


def _route(method: str, path: str) -> Callable[[Callable[[_Call], object]], None]:
    def register(function: Callable[[_Call], object]) -> None:
        async def handle(request: web.Request) -> web.Response:
            if (plant := request.app[ROSTER].running.get(request.match_info["plant"])) is None:
                return await _answer_for_absent(request, overview=not path)
            call = _Call(plant, request.match_info, request.query, await request.read())
            async with plant.request_slots:
                content = await in_thread(lambda: function(call))
            if method == "POST" and plant.replicate:
                await plant.replicate()
            return answer(content)

        routes.append(web.route(method, "/api/plants/{plant:[^/]+}" + path, handle))

    return register


async def _answer_for_absent(request: web.Request, overview: bool) -> web.Response:
    absent = request.app[ROSTER].absent.get(request.match_info["plant"])
    if absent is None:
        raise web.HTTPNotFound(text="No plant of that name runs here.")
    address = None if FORWARDED in request.headers else absent.address
    if address and (response := await request.app[PEERS].forward(request, address)) is not None:
        return response
    if overview:
        return answer(absent.overview())
    raise web.HTTPServiceUnavailable(text=f"{absent.overview()['meaning'].rstrip('.')}.")


async def _plants(request: web.Request) -> web.Response:
    roster = request.app[ROSTER]
    absent, seen = list(roster.absent.values()), await asyncio.to_thread(roster.overviews)
    if FORWARDED not in request.headers:
        told = await request.app[PEERS].overviews({each.address for each in absent if each.address})
        seen = {each.plant: told.get(each.plant) or each.overview() for each in absent} | seen
    return answer([seen[name] for name in sorted(seen)])


async def _token(_: web.Request) -> web.Response:
    """Lets a page check a token: it does nothing, but a POST without the token is refused."""
    return answer({})


routes += [web.get("/api/plants", _plants), web.post("/api/token", _token)]


@_route("GET", "")
def _overview(call: _Call) -> object:
    return call.plant.overview()


@_route("GET", "/scores")
def _scores(call: _Call) -> object:
    return chart_data.timeline(call.plant, call.count("ticks", 1_000, 100_000))


@_route("GET", "/alerts")
def _alerts(call: _Call) -> object:
    with reading(call.plant.config) as db:
        judged = verdicts.on_alerts(db)
        newest = alerts.newest(db, call.count("limit", 100, 10_000))
        return [
            described(db, alert, call.plant.config.zone) | {"verdict": judged.get(alert.id)}
            for alert in newest
        ]


@_route("GET", "/alerts/{id}")
def _alert(call: _Call) -> object:
    alert = call.alert()
    with reading(call.plant.config) as db:
        return described(db, alert, call.plant.config.zone) | {
            "verdict": verdicts.on_alerts(db).get(alert.id),
            "journal": [each.to_json() for each in journal.entries(db, alert_id=alert.id)],
            "deliveries": [
                asdict(each)
                | {"queued_at": _at(each.queued_at), "settled_at": _at(each.settled_at)}
                for each in outbox.deliveries(db, alert.id)
            ],
        }


@_route("GET", "/alerts/{id}/explanation")
def _explanation(call: _Call) -> object:
    return chart_data.explanation(call.plant, call.alert())


@_route("POST", "/alerts/{id}/ack")
def _acknowledge(call: _Call) -> object:
    given = call.parse(_Ack)
    return journal.acknowledge(call.plant.config, call.alert(), given.author, given.note).to_json()


@_route("POST", "/alerts/{id}/verdict")
def _judge_alert(call: _Call) -> object:
    given, alert = call.parse(_Verdict), call.alert()
    verdicts.judge_alert(call.plant.config, alert, given.verdict, given.author)
    return {"verdict": given.verdict}


@_route("POST", "/silences")
def _silence(call: _Call) -> object:
    given = call.parse(_Silence)
    try:
        duration = parse_duration(given.duration)
    except ValueError as error:
        raise UserError(f"duration: {error}.") from None
    alert_id = None if given.alert_id is None else call.alert(given.alert_id).id
    scope = silences.Scope(alert_id, given.kind, given.tag, given.area)
    config, start = call.plant.config, from_datetime(given.starts_at) if given.starts_at else None
    return silences.create(config, scope, duration, given.author, given.reason, start).to_json()


@_route("POST", r"/silences/{number:\d{1,15}}/lift")
def _lift(call: _Call) -> object:
    silences.lift(call.plant.config, int(call.path["number"]), call.parse(_Authored).author)
    return {}


@_route("GET", "/journal")
def _journal(call: _Call) -> object:
    with reading(call.plant.config) as db:
        return [each.to_json() for each in reversed(journal.entries(db))]


@_route("GET", "/review")
def _review(call: _Call) -> object:
    from ntlstream.training.history.stored import estimated_contamination

    with reading(call.plant.config) as db:
        waiting = reviews.unanswered(db)
    return {
        "waiting": [
            {"id": number, "start": _at(each.start), "end": _at(each.end), "score": each.score}
            for number, each in waiting.items()
        ],
        "contamination": estimated_contamination(call.plant.config),
    }


@_route("POST", "/review")
def _begin_review(call: _Call) -> object:
    from ntlstream.training.history.stored import review_queue

    author = journal.checked_author(call.parse(_Authored).author)
    count = len(review_queue(call.plant.config, call.plant.bundle(), REVIEW_WINDOWS))
    journal.record(call.plant.config, author, "began a review", None, f"of {count} windows")
    return {"waiting": count}


@_route("GET", r"/review/{number:\d{1,15}}")
def _window(call: _Call) -> object:
    return chart_data.window(call.plant, call.window()[1])


@_route("POST", r"/review/{number:\d{1,15}}/verdict")
def _judge_window(call: _Call) -> object:
    given, (number, query) = call.parse(_Verdict), call.window()
    verdicts.judge_window(call.plant.config, number, query, given.verdict, given.author)
    return {"verdict": given.verdict}


@_route("GET", "/models")
def _models(call: _Call) -> object:
    from ntlstream.detection.describe import describe

    config, model = call.plant.config, call.plant.model()
    with reading(config) as db:
        active, entries, hold = registry.active_version(db), registry.entries(db), registry.hold(db)
    history: list[dict[str, Any]] = [
        asdict(entry) | {"added_at": _at(entry.added_at), "newest_tick": _at(entry.newest_tick)}
        for entry in reversed(entries)
    ]
    about = list(describe(model.bundle, config)) if model else []
    if registry.is_outdated(config, active):
        about = [f"Model {active} is from an earlier release, and has to be trained anew."]
    held = hold and hold.to_json()
    return {"active": active, "hold": held, "description": about, "models": history}


def _at(instant: int | None) -> str | None:
    return None if instant is None else format_instant(instant // SECOND * SECOND)
