"""Stored history, cut down to what the charts draw. Times are milliseconds since the epoch."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, TypedDict

from ntlstream.charts import evidence
from ntlstream.config.schema import Config
from ntlstream.console.history import view as history_view
from ntlstream.console.history.view import Timeline
from ntlstream.console.plant import PlantHandle
from ntlstream.records import Alert, Evidence, Query
from ntlstream.store import history
from ntlstream.store.database import reading
from ntlstream.times import MILLISECOND

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

_CHARTED = 6  # tags
_ZOOMABLE = 12_000  # points: these charts are zoomed without asking again


class Trends(TypedDict):
    span: tuple[int, int] | None
    evidence: list[evidence.EvidenceRow]


class Explanation(Trends):
    timeline: Timeline | None


def timeline(plant: PlantHandle, ticks: int) -> Timeline | None:
    with reading(plant.config) as db:
        end = history.newest_tick(db)
    return None if end is None else _timeline(plant, end - ticks * plant.config.period, end, None)


def explanation(plant: PlantHandle, alert: Alert) -> Explanation:
    config, period = plant.config, plant.config.period
    if not alert.evidence:
        return {"evidence": [], "timeline": None, "span": None}
    with reading(config) as db:
        newest = history.newest_tick(db) or alert.detected_at
    last = alert.ended_at or newest
    margin = max((last - alert.started_at) // 2, 40 * period)
    view = alert.started_at - 2 * margin, last + margin
    start, end = evidence.charted_span(alert.evidence[0], view, period)
    model = plant.model(alert.model_version)
    bundle = model.bundle if model else None
    return {
        "span": (alert.started_at // MILLISECOND, last // MILLISECOND),
        "evidence": _charted(config, bundle, alert.evidence, alert.started_at, view),
        "timeline": _timeline(plant, start, end, alert.model_version),
    }


def window(plant: PlantHandle, query: Query) -> Trends:
    from ntlstream.training.history.stored import around

    bundle = plant.bundle()
    rows, items = around(plant.config, bundle, query)
    view = (int(rows.time[0]), int(rows.time[-1])) if len(rows) else (query.start, query.end)
    return {
        "span": (query.start // MILLISECOND, query.end // MILLISECOND),
        "evidence": _charted(plant.config, bundle, items, query.start, view),
    }


def _charted(
    config: Config,
    bundle: "Bundle | None",
    items: Sequence[Evidence],
    dated: int,
    view: tuple[int, int],
) -> list[evidence.EvidenceRow]:
    table, period = [evidence.row(item, config, dated) for item in items], config.period
    if bundle is None or not items:
        return table
    before = max(evidence.rows_before(item, period) for item in items) * period
    read = lru_cache(1)(partial(history.read_rows, config))  # most tags have the same span
    for shown, item in zip(table[:_CHARTED], items, strict=False):
        start, end = evidence.charted_span(item, view, period)
        shown["trend"] = evidence.chart(item, bundle, read(start - before, end), start)
    return table


def _timeline(plant: PlantHandle, start: int, end: int, version: str | None) -> Timeline | None:
    found = history_view.read(plant, start, end, (), _ZOOMABLE)
    return None if found is None else history_view.timeline(plant, found, version)
