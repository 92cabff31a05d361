"""What happened in a span."""

from typing import TypedDict

from ntlstream.console.api.routing import Call, plant_route
from ntlstream.errors import UserError
from ntlstream.handover.facts import Handover, gather
from ntlstream.handover.page import render
from ntlstream.system.clock import now
from ntlstream.times import parse_past


class HandoverPage(TypedDict):
    html: str


@plant_route("GET", "/handover", scans=True)
def facts(call: Call, start: str = "12h", end: str = "0s") -> Handover:
    """Each end is a time, by default in the plant's zone, or a duration for that long ago."""
    config, present = call.plant.config, now()
    try:
        first, last = (parse_past(text, config.zone, present) for text in (start, end))
    except ValueError as error:
        raise UserError(f"{error}.") from None
    return gather(config, first, last, present)


@plant_route("GET", "/handover/page", scans=True)
def page(call: Call, start: str = "12h", end: str = "0s") -> HandoverPage:
    """The same as the file that `ntlstream report` writes."""
    return {"html": render(facts(call, start, end))}
