"""Giving and lifting silences."""

from datetime import datetime
from typing import Annotated

import msgspec

from ntlstream.console.api.routing import Authored, Call, Done, duration_of, plant_route
from ntlstream.store import silences
from ntlstream.store.answers import SilenceJson
from ntlstream.times import from_datetime


class NewSilence(Authored):
    duration: str
    reason: str
    alert_id: str | None = None
    kind: str | None = None
    tag: str | None = None
    area: str | None = None
    starts_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


@plant_route("POST", "/silences")
def create(call: Call, body: NewSilence) -> SilenceJson:
    """Silences what matches all the conditions given, or with none the whole plant."""
    duration = duration_of(body.duration)
    alert_id = None if body.alert_id is None else call.alert(body.alert_id).id
    scope = silences.Scope(alert_id, body.kind, body.tag, body.area)
    config, start = call.plant.config, from_datetime(body.starts_at) if body.starts_at else None
    return silences.create(config, scope, duration, body.author, body.reason, start).to_json()


@plant_route("POST", r"/silences/{number:\d{1,15}}/lift")
def lift(call: Call, body: Authored) -> Done:
    """Ends a silence, or calls off a planned one."""
    silences.lift(call.plant.config, int(call.path["number"]), body.author)
    return {}
