"""How the outcome of a run with faults differs from that of an undisturbed one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ntlstream.records import PLANT_KINDS, Rows
from ntlstream.store import alerts, history, rejections
from ntlstream.store.database import verify
from tools.faults.rig import Rig

TOLERANCE = 1e-4  # the size of a batch changes a score's last bits


def differences(calm: Rig, rough: Rig, published: Rows) -> Iterator[str]:
    """In history, scores, alerts and their notices. Health alerts are the caller's to judge."""
    verify(rough.config)
    if not rough.holds(published):
        yield "the stored rows are not those that were published"
    tags = tuple(sorted(history.stored_tags(calm.config)))
    rows, other = (history.read_rows(rig.config).with_tags(tags) for rig in (calm, rough))
    if not np.array_equal(rows.time, other.time):
        yield f"the ticks differ: {len(rows):,} and {len(other):,}"
        return
    if not np.array_equal(rows.values, other.values, equal_nan=True):
        yield "the rows differ"
    elif not np.array_equal(rows.is_held, other.is_held):
        yield "the rows differ in which values are held"
    if (counts := _late(calm)) != _late(rough):
        yield f"the counts of late readings differ: {counts} and {_late(rough)}"
    scores, others = (history.read_scores(rig.config) for rig in (calm, rough))
    for name in scores.column_names:
        if not same(scores[name].to_pylist(), others[name].to_pylist()):
            yield f"the column {name} differs"
    yield from _differences_in_alerts(calm, rough)


def _differences_in_alerts(calm: Rig, rough: Rig) -> Iterator[str]:
    expected, stored = (
        [each.to_json() for each in alerts.list_alerts(rig.config) if not each.is_health]
        for rig in (calm, rough)
    )
    if not same(expected, stored):
        yield "the alerts differ"
    first: dict[str, dict[str, Any]] = {}
    for notice in _of_the_plant(rough):
        if not same(first.setdefault(notice["delivery_key"], notice), notice):
            yield f"the key {notice['delivery_key']} came with two bodies"
    if not same(_of_the_plant(calm), list(first.values())):
        yield "the notices differ, or their order does"
    due = {f"{each['id']}-{n + 1}" for each in stored for n in range(each["revision"])}
    if due != first.keys():
        yield f"notices are missing or unasked for: {sorted(due ^ first.keys())}"


def _late(rig: Rig) -> int:
    return rejections.list_rejections(rig.config)[0].get("late", 0)


def _of_the_plant(rig: Rig) -> list[dict[str, Any]]:
    return [notice for notice in rig.notices if notice["kind"] in PLANT_KINDS]


def same(one: Any, other: Any) -> bool:
    match one, other:
        case float(), float():
            return bool(abs(one - other) <= TOLERANCE * max(1, abs(one)))
        case list(), list():
            return len(one) == len(other) and all(map(same, one, other))
        case dict(), dict():
            return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    return bool(one == other)
