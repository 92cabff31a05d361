"""The review queue: windows of history that operators are asked about."""

from typing import TypedDict

from aiohttp import web

from ntlstream.console import chart_data
from ntlstream.console.api.alerts import Judged, Judgement
from ntlstream.console.api.routing import Authored, Call, Done, plant_route
from ntlstream.records import Query
from ntlstream.store import journal, reviews, verdicts
from ntlstream.store.answers import Stamp, stamp
from ntlstream.store.database import reading

WINDOWS = 20
_WINDOW = r"/review/{number:\d{1,15}}"


class Window(TypedDict):
    id: int
    start: Stamp
    end: Stamp
    score: float


class Review(TypedDict):
    """`contamination` is the share of the history that is faults, going by the answers."""

    waiting: list[Window]
    contamination: float | None


class Drawn(TypedDict):
    waiting: int


@plant_route("GET", "/review")
def queue(call: Call) -> Review:
    """The windows that wait for an answer."""
    from ntlstream.training.history.stored import estimated_contamination

    with reading(call.plant.config) as db:
        waiting = reviews.unanswered(db)
    return {
        "waiting": [
            {"id": number, "start": stamp(each.start), "end": stamp(each.end), "score": each.score}
            for number, each in waiting.items()
        ],
        "contamination": estimated_contamination(call.plant.config),
    }


@plant_route("POST", "/review")
def begin(call: Call, body: Authored) -> Drawn:
    """Draws windows, if none wait."""
    from ntlstream.training.history.stored import review_queue

    author = journal.checked_author(body.author)
    count = len(review_queue(call.plant.config, call.plant.bundle(), WINDOWS))
    journal.record(call.plant.config, author, "began a review", None, f"of {count} windows")
    return {"waiting": count}


@plant_route("GET", _WINDOW)
def window(call: Call) -> chart_data.Trends:
    """The trends of the tags that stand out in one window."""
    return chart_data.window(call.plant, _waiting(call)[1])


@plant_route("POST", f"{_WINDOW}/verdict")
def judge(call: Call, body: Judgement) -> Judged:
    """Says what a waiting window was."""
    verdicts.judge_window(call.plant.config, *_waiting(call), body.verdict, body.author)
    return {"verdict": body.verdict}


@plant_route("POST", f"{_WINDOW}/undo")
def undo(call: Call, body: Authored) -> Done:
    """Takes back a window's answer, so that it waits again."""
    verdicts.withdraw_from_window(call.plant.config, int(call.path["number"]), body.author)
    return {}


def _waiting(call: Call) -> tuple[int, Query]:
    number = int(call.path["number"])
    with reading(call.plant.config) as db:
        found = reviews.unanswered(db).get(number)
    if found is None:
        raise web.HTTPNotFound(text="That window is not waiting for an answer.")
    return number, found
