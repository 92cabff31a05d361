"""The kept models."""

from typing import Literal, TypedDict

from ntlstream.console.api.routing import Call, plant_route
from ntlstream.store import history, registry, verdicts
from ntlstream.store.answers import HoldJson, Stamp, stamp
from ntlstream.store.database import reading
from ntlstream.training.limits import MIN_ROWS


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


class TrainingJson(TypedDict):
    """`off` is by `retrain_every: never`. `queued` is for an alert that was marked false.

    `too_few_rows` would be queued, but for the history. `cause` is why a training runs or failed.
    """

    state: Literal["running", "failed", "off", "queued", "too_few_rows", "idle"]
    cause: str | None
    last: Model | None


@plant_route("GET", "/training")
def training(call: Call) -> TrainingJson:
    """Whether a model is being trained, or will be for the alerts that were marked false."""
    config, trainer = call.plant.config, call.plant.training
    with reading(config) as db:
        entries, marked_at = registry.entries(db), verdicts.last_false_alert(db)
        enough = history.usable_rows(db) >= MIN_ROWS
    last = _model(entries[-1]) if entries else None
    if trainer and (cause := trainer.running or trainer.failure):
        return {"state": "running" if trainer.running else "failed", "cause": cause, "last": last}
    if config.training.retrain_every is None:
        return {"state": "off", "cause": None, "last": last}
    if entries and entries[-1].added_at < marked_at:
        return {"state": "queued" if enough else "too_few_rows", "cause": None, "last": last}
    return {"state": "idle", "cause": None, "last": last}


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
