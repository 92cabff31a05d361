"""Puts the report together. Users' text reaches it only escaped, or as JSON for `textContent`."""

from importlib.resources import files
from itertools import zip_longest
from math import ceil
from typing import Any

import jinja2
import msgspec
import numpy as np

from ntlstream.backtest.report.alarm_time import alarm_time
from ntlstream.backtest.report.trends import Trends
from ntlstream.backtest.summary import Summary
from ntlstream.charts import evidence, series
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.records import Alert, Ints, Scores
from ntlstream.sources.recording import Recording
from ntlstream.times import MILLISECOND, format_duration
from ntlstream.wording import headline, moment

_LISTED = 2_000  # alerts, and as many faults
_WITH_TRENDS = 100  # alerts
_MISSED_WITH_TRENDS = 30  # faults; each is scored again
_TAGS_LISTED, _TAGS_WITH_TRENDS = 6, 3


def render(
    summary: Summary, scores: Scores, config: Config, scorer: Bundle, recording: Recording
) -> str:
    period, extent = summary.period, summary.end - summary.start
    strongest = _strongest_first(summary)[:_LISTED]
    views = [_view(summary, alert.started_at, alert.ended_at) for alert in strongest]
    alerts = [_alert(summary, config, *pair) for pair in zip(strongest, views, strict=True)]
    in_alarm, trends = (
        alarm_time(summary.of_kind("anomaly"), scores, period),
        Trends(config, scorer),
    )
    for page in alerts:
        if in_alarm and page["id"] in in_alarm.by_alert:
            page["inAlarm"] = format_duration(in_alarm.by_alert[page["id"]])
    for alert, page, view in zip(strongest[:_WITH_TRENDS], alerts, views, strict=False):
        for item, shown in zip(alert.evidence[:_TAGS_WITH_TRENDS], page["evidence"], strict=False):
            trends.of_evidence(shown, item, view)
    faults = _faults(summary, scores, trends)
    trends.read(recording)

    lanes = [(item.name, item.key, item.evaluation.spans) for item in summary.entrants]
    if summary.truth is not None:
        lanes.insert(0, ("Labelled faults", "faults", summary.truth.faults))
    lanes.append(("Blind", "blind", series.blind_spans(scores, period)))
    data = {
        "timeline": series.timeline(scores, period, views[:_WITH_TRENDS])
        | {
            "level": summary.ours.threshold,
            "regions": series.regions(_under_anomalies(summary), period, extent),
            "lanes": [
                {"name": name, "kind": kind, "spans": series.regions(spans, period, extent)}
                for name, kind, spans in lanes
            ],
        },
        "alerts": sorted(alerts, key=lambda alert: alert["span"]),
        "faults": faults,
        "zone": summary.zone.key,
    }
    here, shared = files(__package__), files("ntlstream.charts")
    template: jinja2.Template = jinja2.Template(
        (here / "report.html").read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return template.render(
        summary=summary,
        metrics=summary.metrics,
        figures=summary.figures,
        table=summary.comparison(),
        limits=_limits(summary),
        in_alarm=in_alarm,
        # In JSON, "<" occurs only inside strings, where its escape means the same.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
        style=(shared / "page.css").read_text("utf-8"),
        scripts=[
            (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
            (shared / "charts.js").read_text("utf-8"),
            (shared / "evidence.js").read_text("utf-8"),
            (here / "report.js").read_text("utf-8"),
        ],
    )


def _strongest_first(summary: Summary) -> list[Alert]:
    """Changes and trends have no score, so the earliest take turns with the anomalies."""
    anomalies = sorted(summary.of_kind("anomaly"), key=lambda alert: -alert.peak_score)
    pairs = zip_longest(anomalies, summary.of_kind("change", "trend"))
    return [alert for pair in pairs for alert in pair if alert]


def _under_anomalies(summary: Summary) -> Ints:
    spans = sorted(
        (alert.started_at, summary.end if alert.ended_at is None else alert.ended_at)
        for alert in summary.of_kind("anomaly")
    )
    return np.array(spans, np.int64).reshape(-1, 2)


def _view(summary: Summary, start: int, end: int | None) -> tuple[int, int]:
    """A span with enough on either side to show what normal looks like."""
    end = summary.end if end is None else end
    margin = max((end - start) // 2, 40 * summary.period)
    return max(start - 2 * margin, summary.start), min(end + margin, summary.end)


def _alert(summary: Summary, config: Config, alert: Alert, view: tuple[int, int]) -> dict[str, Any]:
    end = summary.end if alert.ended_at is None else alert.ended_at
    lasted = format_duration(max(end - alert.started_at, summary.period))
    return {
        "id": alert.id,
        "kind": alert.kind,
        "span": [alert.started_at // MILLISECOND, end // MILLISECOND],
        "view": [instant // MILLISECOND for instant in view],
        "started": moment(alert.started_at, summary.zone),
        "detected": moment(alert.detected_at, summary.zone),
        "lasted": f"{lasted}, still open" if alert.ended_at is None else lasted,
        "resolution": alert.resolution,
        "peak": alert.peak_score,
        "verdict": summary.verdict(alert),
        "headline": headline(alert, summary.zone),
        "evidence": [
            evidence.row(item, config, alert.started_at) for item in alert.evidence[:_TAGS_LISTED]
        ],
    }


def _faults(summary: Summary, scores: Scores, trends: Trends) -> list[dict[str, Any]]:
    """Of too many to list, the missed ones are kept first."""
    judged, anomalies = summary.ours.judgement, summary.of_kind("anomaly")
    ids = [None if index is None else anomalies[index].id for index in judged.announcers]
    faults = zip(judged.faults.tolist(), judged.delays, ids, strict=True)
    listed = sorted(faults, key=lambda fault: fault[1] is not None)[:_LISTED]
    pages = []
    for rank, ((start, end), delay, announcer) in enumerate(listed):
        page: dict[str, Any] = {
            "span": [start // MILLISECOND, end // MILLISECOND],
            "view": [instant // MILLISECOND for instant in _view(summary, start, end)],
            "started": moment(start, summary.zone),
            "lasted": format_duration(end - start + summary.period),
            "delay": None if delay is None else format_duration(delay),
            "announcer": announcer,
            "peak": None,
            "closest": [],
        }
        within = slice(*scores.time.searchsorted([start, end + 1]))
        if delay is None and not np.isnan(score := scores.score[within]).all():
            page["peak"] = float(np.nanmax(score))
            if rank < _MISSED_WITH_TRENDS:
                peak_at = int(scores.time[within][np.nanargmax(score)])
                trends.of_missed(page["closest"], (start, end), peak_at)
        pages.append(page)
    return sorted(pages, key=lambda page: page["span"])


def _limits(summary: Summary) -> list[str]:
    """What the report leaves out in order to stay small."""
    limits = []
    if summary.ticks > series.TIMELINE_POINTS:
        each = ceil(summary.ticks / series.TIMELINE_POINTS)
        limits.append(
            f"Each point of the timeline is the highest of up to {each:,} rows, so no peak is "
            "lost, and very many close regions are drawn as one. scores.parquet has every row."
        )
    if len(summary.alerts) > _WITH_TRENDS:
        limits.append(f"The {_WITH_TRENDS} strongest alerts have trends.")
    if len(summary.alerts) > _LISTED:
        limits.append(f"The {_LISTED:,} strongest alerts are listed; alerts.jsonl has all.")
    if summary.figures.faults - summary.figures.announced > _MISSED_WITH_TRENDS:
        limits.append(f"The first {_MISSED_WITH_TRENDS} missed faults have trends.")
    if summary.figures.faults > _LISTED:
        limits.append(f"{_LISTED:,} faults are listed, missed ones first; metrics.json has all.")
    return limits
