"""Any tags over any span of the stored history."""

from typing import Annotated, TypedDict

from msgspec import Meta

from ntlstream.console.api.routing import Call, Csv, duration_of, plant_route
from ntlstream.console.history import download, view
from ntlstream.errors import UserError
from ntlstream.store import history, known_tags
from ntlstream.store.database import reading
from ntlstream.system.clock import now
from ntlstream.times import MILLISECOND, parse_instant

Tags = Annotated[tuple[str, ...], Meta(max_length=100, description="up to 100 tags, a `tag` each")]
Time = Annotated[str, Meta(description="an ISO 8601 time; with no offset, in the plant's zone")]
Length = Annotated[str, Meta(description="the span's length, unless both its ends are given")]


class History(TypedDict):
    """`span` is as asked for, in milliseconds. `timeline` is null if no row is stored in it."""

    span: tuple[int, int]
    timeline: view.Timeline | None
    tags: list[view.TagLines]


@plant_route("GET", "/history", scans=True)
def drawn(
    call: Call, tag: Tags = (), start: Time = "", end: Time = "", duration: Length = "24h"
) -> History:
    """Scores, readings and expected ranges, thinned so that every peak is kept.

    With no `start` or `end`, the span ends at the newest row.
    """
    first, last = _span(call, start, end, duration)
    found = view.read(call.plant, first, last, _known(call, tag))
    return {
        "span": (first // MILLISECOND, last // MILLISECOND),
        "timeline": view.timeline(call.plant, found) if found else None,
        "tags": view.tag_lines(found) if found else [],
    }


@plant_route("GET", "/history.csv", scans=True)
def spreadsheet(
    call: Call,
    tag: Tags = (),
    start: Time = "",
    end: Time = "",
    duration: Length = "24h",
    thinned: bool = False,
) -> Csv:
    """The score and readings of every row, or if `thinned`, the extremes that are drawn."""
    config, span, tags = call.plant.config, _span(call, start, end, duration), _known(call, tag)
    if thinned:
        return Csv(download.as_drawn(config, view.read(call.plant, *span, tags), tags))
    return Csv(download.every_row(config, *span, tags))


@plant_route("GET", "/history/tags")
def every_tag(call: Call) -> list[str]:
    """All that can be asked for, also those that have since left the plant."""
    return sorted(known_tags.of(call.plant.config))


def _span(call: Call, start: str, end: str, duration: str) -> tuple[int, int]:
    def instant(name: str, text: str) -> int:
        try:
            return parse_instant(text, call.plant.config.zone)
        except ValueError as error:
            raise UserError(f"{name}: {error}.") from None

    length = min(duration_of(duration), now())  # which keeps both ends within the calendar
    if end:
        last = instant("end", end)
    elif start:
        last = instant("start", start) + length
    else:
        with reading(call.plant.config) as db:
            last = history.newest_tick(db) or now()
    first = instant("start", start) if start else last - length
    if first > last:
        raise UserError("The span ends before it starts. Check its start and its end.")
    return first, last


def _known(call: Call, tags: tuple[str, ...]) -> tuple[str, ...]:
    known_tags.check(call.plant.config, tags)
    return tuple(dict.fromkeys(tags))
