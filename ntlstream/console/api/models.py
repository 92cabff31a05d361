"""The kept models."""

from typing import TypedDict

from ntlstream.console.api.routing import Call, plant_route
from ntlstream.store import registry
from ntlstream.store.answers import HoldJson, Stamp, stamp
from ntlstream.store.database import reading


class Model(TypedDict):
    """`promoted` is whether it passed the gate, and `reason` why."""

    version: str
    added_at: Stamp
    newest_tick: Stamp | None
    cause: str
    promoted: bool
    reason: str


class Models(TypedDict):
    """`description` is of the active model, a line each."""

    active: str | None
    hold: HoldJson | None
    description: list[str]
    models: list[Model]


@plant_route("GET", "/models")
def kept(call: Call) -> Models:
    """The kept models, the newest first."""
    from ntlstream.detection.describe import describe

    config, model = call.plant.config, call.plant.model()
    with reading(config) as db:
        active, entries, hold = registry.active_version(db), registry.entries(db), registry.hold(db)
    about = list(describe(model.bundle, config)) if model else []
    if registry.is_outdated(config, active):
        about = [f"Model {active} is from an earlier release, and has to be trained anew."]
    return {
        "active": active,
        "hold": hold.to_json() if hold else None,
        "description": about,
        "models": list(map(_model, reversed(entries))),
    }


def _model(entry: registry.Entry) -> Model:
    return Model(
        version=entry.version,
        added_at=stamp(entry.added_at),
        newest_tick=None if entry.newest_tick is None else stamp(entry.newest_tick),
        cause=entry.cause,
        promoted=entry.promoted,
        reason=entry.reason,
    )
