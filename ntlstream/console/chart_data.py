"""Stored history, cut down to what the charts draw. Times are milliseconds since the epoch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ntlstream.charts import series
from ntlstream.charts.evidence import row
from ntlstream.config.schema import Config
from ntlstream.console.plant import PlantHandle
from ntlstream.detection.profile import WINDOW
from ntlstream.records import Alert, Evidence, Query, Scores
from ntlstream.store import alerts, history
from ntlstream.store.database import reading
from ntlstream.times import MILLISECOND

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

_REACH = 5_000  # ticks read on either side of an alert's strongest evidence, at most
_CHARTED = 6  # tags


def timeline(plant: PlantHandle, ticks: int) -> dict[str, Any] | None:
    with reading(plant.config) as db:
        end = history.newest_tick(db)
    return None if end is None else _timeline(plant, end - ticks * plant.config.period, end, None)


def explanation(plant: PlantHandle, alert: Alert) -> dict[str, Any]:
    config, period = plant.config, plant.config.period
    if not alert.evidence:
        return {"evidence": [], "timeline": None, "span": None}
    with reading(config) as db:
        newest = history.newest_tick(db) or alert.detected_at
    last, at = alert.ended_at or newest, alert.evidence[0].at
    margin = max((last - alert.started_at) // 2, 40 * period)
    start = max(alert.started_at - 2 * margin, at - _REACH * period)
    end = min(last + margin, at + _REACH * period)
    model = plant.model(alert.model_version)
    return {
        "span": [alert.started_at // MILLISECOND, last // MILLISECOND],
        "evidence": _charted(config, model.bundle if model else None, alert.evidence, start, end),
        "timeline": _timeline(plant, start, end, alert.model_version),
    }


def window(plant: PlantHandle, query: Query) -> dict[str, Any]:
    from ntlstream.training.history.stored import around

    bundle = plant.bundle()
    rows, evidence = around(plant.config, bundle, query)
    start, end = (int(rows.time[0]), int(rows.time[-1])) if len(rows) else (query.start, query.end)
    return {
        "span": [query.start // MILLISECOND, query.end // MILLISECOND],
        "evidence": _charted(plant.config, bundle, evidence, start, end),
    }


def _charted(
    config: Config, bundle: "Bundle | None", evidence: Sequence[Evidence], start: int, end: int
) -> list[dict[str, Any]]:
    items = [row(item, config) for item in evidence]
    rows = history.read_rows(config, start - WINDOW * config.period, end)
    if bundle is None or not (within := rows.time >= start).any():
        return items
    rows = rows.with_tags(bundle.tags)
    lines = (rows.values, *bundle.expected(rows))
    for item in items[:_CHARTED]:
        if item["tag"] in bundle.tags:
            column = bundle.tags.index(item["tag"])
            item["trend"] = series.trend(
                rows.time[within], *(each[within, column] for each in lines)
            )
    return items


def _timeline(
    plant: PlantHandle, start: int, end: int, version: str | None
) -> dict[str, Any] | None:
    config, period = plant.config, plant.config.period
    table = history.read_scores(config, start, end)
    if not len(table):
        return None
    time = table["time"].cast("int64").to_numpy()
    score, ddcl, alerting = (table[name].to_numpy() for name in ("score", "ddcl", "alerting"))
    scores = Scores(time, score, ddcl, alerting, np.zeros(len(time), np.uint8), None)
    with reading(config) as db:
        found = alerts.anomalies(db, start, end)
    spans = np.array([(each.started_at, each.ended_at or time[-1]) for each in found], np.int64)
    extent, model = end - start, plant.model(version)
    regions = series.regions(spans.reshape(-1, 2), period, extent)
    unwatched = series.regions(series.blind_spans(scores, period), period, extent)
    return series.timeline(scores, period, []) | {
        "level": model and model.level,
        "regions": regions,
        "lanes": [
            {"name": "Alerts", "kind": "ntlstream", "spans": regions},
            {"name": "Blind", "kind": "blind", "spans": unwatched},
        ],
        "period": period / MILLISECOND,
    }
