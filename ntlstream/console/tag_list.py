"""Each tag's kind, health and drift, from what is stored."""

from itertools import compress
from typing import Any

import numpy as np

from ntlstream.config.calculated import resting_on
from ntlstream.config.schema import Config
from ntlstream.detection import snapshot
from ntlstream.detection.features.kinds import Kind
from ntlstream.detection.watch import CONTEXT, WatchState
from ntlstream.store import alerts, history, registry, state, suspensions
from ntlstream.store.database import reading


def tag_list(config: Config) -> list[dict[str, Any]]:
    """Health is as of the newest stored row, and the first word that holds."""
    with reading(config) as db:
        checkpoint, version = state.last_checkpoint(db), registry.active_version(db)
        suspended, firing = suspensions.in_force(db), alerts.firing(db)
    kinds = {} if version is None else _kinds(config, version)
    watch = snapshot.decode(checkpoint.snapshot)[1] if checkpoint else WatchState()
    rows = history.newest_rows(config, CONTEXT)
    read = set(compress(rows.tags, ~np.isnan(rows.values[-1:].ravel())))
    marked = watch.outages.mark(rows, config, CONTEXT)[0] if len(rows) else rows
    tags = dict.fromkeys([*kinds, *rows.tags, *config.named_tags, *config.calculated])
    healths = {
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
            "area": config.tag(tag).area,
            "unit": config.tag(tag).unit,
            "role": config.tag(tag).role,
            "kind": kinds.get(tag) or config.tag(tag).kind,
            "health": next(health for health, own in healths.items() if tag in own),
            "drift": watch.wear.departures.get(tag, [0, 0])[0],
            "drift_a_day": watch.wear.departures.get(tag, [0, 0])[1],
            "suspension": suspended[tag].to_json() if tag in suspended else None,
        }
        for tag in tags
    ]


def _kinds(config: Config, version: str) -> dict[str, str | None]:
    if registry.is_outdated(config, version):
        return dict.fromkeys(registry.active_tags(config))
    bundle = registry.load_bundle(config, version)
    kinds = bundle.ensemble.profile.kinds
    names = {Kind.UNREAD: None, Kind.COUNTER: "totaliser"}
    return {
        tag: "angle" if turn else names.get(kind, kind.name.lower())
        for tag, kind, turn in zip(
            bundle.tags, map(Kind, kinds.kind.tolist()), kinds.turn, strict=True
        )
    }
