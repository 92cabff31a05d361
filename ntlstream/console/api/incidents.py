"""What an alert turned out to be, and which past ones it looks like."""

from ntlstream.console.api.routing import Authored, Call, plant_route
from ntlstream.store import incidents, similar
from ntlstream.store.database import reading

_SHOWN = 5


class WriteUp(Authored):
    note: str = ""
    cause: str | None = None
    work_order: str | None = None


@plant_route("POST", "/alerts/{id}/notes")
def write_up(call: Call, body: WriteUp) -> incidents.Incident:
    """Adds a note, and replaces a cause or work order that is given. An empty one clears it."""
    config, alert = call.plant.config, call.alert()
    return incidents.write_up(config, alert, body.author, body.note, body.cause, body.work_order)


@plant_route("GET", "/alerts/{id}/similar")
def matches(call: Call) -> list[similar.Match]:
    """The past alerts that are most like it, the best first. Poor matches are left out."""
    alert = call.alert()
    with reading(call.plant.config) as db:
        return similar.matches(db, alert, call.plant.config, _SHOWN)
