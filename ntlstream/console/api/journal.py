"""What operators have done."""

from ntlstream.console.api.routing import Call, plant_route
from ntlstream.store import journal
from ntlstream.store.answers import ActionJson
from ntlstream.store.database import reading


@plant_route("GET", "/journal")
def entries(call: Call) -> list[ActionJson]:
    """Recent actions, the newest first."""
    with reading(call.plant.config) as db:
        return [each.to_json() for each in reversed(journal.entries(db))]
