"""Each tag's kind, health and drift, from what is stored."""

from itertools import compress
from typing import TYPE_CHECKING, Literal, TypedDict

import numpy as np

from ntlstream.config.calculated import resting_on
from ntlstream.config.schema import Config
from ntlstream.detection import snapshot
from ntlstream.detection.features.kinds import Kind
from ntlstream.detection.watch_state import CONTEXT, WatchState
from ntlstream.store import alerts, history, registry, state, suspensions
from ntlstream.store.answers import SuspensionJson
from ntlstream.store.database import reading

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

TagHealth = Literal[
    "suspended", "in_alert", "stopped", "no_reading", "not_learned", "drifting", "changed", "ok"
]


class TagJson(TypedDict):
    """`value` is that of the newest row. `drift` is from the tag's reference, in its unit."""

    tag: str
    description: str | None
    area: str | None
    unit: str | None
    role: str
    kind: str | None
    health: TagHealth
    value: float | None
    drift: float
    drift_a_day: float
    suspension: SuspensionJson | None


def tag_list(config: Config, active: "Bundle | None" = None) -> list[TagJson]:
    """Health is as of the newest stored row, and the first word that holds.

    The active model is loaded, unless it is given.
    """
    with reading(config) as db:
        checkpoint, version = state.last_checkpoint(db), registry.active_version(db)
        suspended, firing = suspensions.in_force(db), alerts.firing(db)
    kinds = {} if version is None else _kinds(config, version, active)
    watch = snapshot.decode(checkpoint.snapshot)[1] if checkpoint else WatchState()
    rows = history.newest_rows(config, CONTEXT + watch.behind)
    newest = zip(rows.tags, rows.values[-1:].ravel().tolist(), strict=False)
    read = {tag: value for tag, value in newest if not np.isnan(value)}
    marked = watch.outages.mark(rows, config, CONTEXT)[0] if len(rows) else rows
    tags = dict.fromkeys([*kinds, *rows.tags, *config.named_tags, *config.calculated])
    healths: dict[TagHealth, set[str]] = {
        "suspended": resting_on(suspended, config),
        "in_alert": {tag for each in firing if each.kind == "anomaly" for tag, _ in each.causes},
        "stopped": set(compress(rows.tags, marked.is_stopped[-1:].ravel())),
        "no_reading": tags.keys() - read,
        "not_learned": {tag for tag in tags if kinds.get(tag) is None},
        "drifting": {tag for each in firing if each.kind == "trend" for tag, _ in each.causes},
        "changed": {tag for each in firing if each.kind == "change" for tag, _ in each.causes},
        "ok": set(tags),
    }
    return [
        {
            "tag": tag,
            "description": config.tag(tag).description,
            "area": config.tag(tag).area,
            "unit": config.tag(tag).unit,
            "role": config.tag(tag).role,
            "kind": kinds.get(tag) or config.tag(tag).kind,
            "health": next(health for health, own in healths.items() if tag in own),
            "value": read.get(tag),
            "drift": watch.wear.departures.get(tag, [0, 0])[0],
            "drift_a_day": watch.wear.departures.get(tag, [0, 0])[1],
            "suspension": suspended[tag].to_json() if tag in suspended else None,
        }
        for tag in tags
    ]


def _kinds(config: Config, version: str, loaded: "Bundle | None") -> dict[str, str | None]:
    if registry.is_outdated(config, version):
        return dict.fromkeys(registry.active_tags(config))
    bundle = loaded or registry.load_bundle(config, version)
    kinds = bundle.ensemble.profile.kinds
    names = {Kind.UNREAD: None, Kind.COUNTER: "totaliser"}
    return {
        tag: "angle" if turn else names.get(kind, kind.name.lower())
        for tag, kind, turn in zip(
            bundle.tags, map(Kind, kinds.kind.tolist()), kinds.turn, strict=True
        )
    }
