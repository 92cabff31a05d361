"""Puts the report together. Users' text reaches it only escaped, or as JSON for `textContent`."""

from importlib.resources import files
from itertools import zip_longest
from math import ceil
from typing import Any

import jinja2
import msgspec
import numpy as np

from ntlstream.backtest.summary import Summary
from ntlstream.charts import evidence, series
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.records import Alert, Evidence, Ints, Rows, Scores
from ntlstream.sources.recording import Recording
from ntlstream.stream.buffer import Buffer
from ntlstream.times import MILLISECOND, format_duration
from ntlstream.wording import headline, moment

_LISTED = 2_000  # alerts, and as many faults
_WITH_TRENDS = 100  # alerts
_TAGS_LISTED, _TAGS_WITH_TRENDS = 6, 3


def render(
    summary: Summary, scores: Scores, config: Config, scorer: Bundle, recording: Recording
) -> str:
    period, extent = summary.period, summary.end - summary.start
    strongest = _strongest_first(summary)[:_LISTED]
    views = [_view(summary, alert.started_at, alert.ended_at) for alert in strongest]
    alerts = [_alert(summary, config, *pair) for pair in zip(strongest, views, strict=True)]
    wanted = [
        (shown, item, evidence.charted_span(item, view, period))
        for alert, page, view in zip(strongest[:_WITH_TRENDS], alerts, views, strict=False)
        for item, shown in zip(alert.evidence[:_TAGS_WITH_TRENDS], page["evidence"], strict=False)
    ]
    _add_trends(wanted, config, scorer, recording)

    lanes = [(item.name, item.key, item.evaluation.spans) for item in summary.entrants]
    if summary.truth is not None:
        lanes.insert(0, ("Labelled faults", "faults", summary.truth.faults))
    lanes.append(("Blind", "blind", series.blind_spans(scores, period)))
    faults = _faults(summary)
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


def _faults(summary: Summary) -> list[dict[str, Any]]:
    """Of too many to list, the missed ones are kept first."""
    judged, anomalies = summary.ours.judgement, summary.of_kind("anomaly")
    ids = [None if index is None else anomalies[index].id for index in judged.announcers]
    faults = zip(judged.faults.tolist(), judged.delays, ids, strict=True)
    listed = sorted(faults, key=lambda fault: fault[1] is not None)[:_LISTED]
    return [
        {
            "span": [start // MILLISECOND, end // MILLISECOND],
            "view": [instant // MILLISECOND for instant in _view(summary, start, end)],
            "started": moment(start, summary.zone),
            "lasted": format_duration(end - start + summary.period),
            "delay": None if delay is None else format_duration(delay),
            "announcer": announcer,
        }
        for (start, end), delay, announcer in sorted(listed)
    ]


def _add_trends(
    wanted: list[tuple[dict[str, Any], Evidence, tuple[int, int]]],
    config: Config,
    scorer: Bundle,
    recording: Recording,
) -> None:
    """Gives each row of a table the chart of its evidence over its span.

    Rows are made again from the recording, a chunk at a time, rather than kept from the run.
    """
    if not wanted:
        return
    period, waiting = config.period, sorted(wanted, key=lambda each: -each[2][1])
    longest = max(
        (end - start) // period + evidence.rows_before(item, period)
        for _, item, (start, end) in wanted
    )
    buffer, recent = Buffer(longest + 1, Rows.empty()), Rows.empty()

    def add_next() -> None:
        shown, item, (start, end) = waiting.pop()
        first, stop = recent.time.searchsorted([start, end + 1])
        rows = recent[max(first - evidence.rows_before(item, period), 0) : stop]
        shown["trend"] = evidence.chart(item, scorer, rows, start)

    spans = [
        (start - evidence.rows_before(i, period) * period, end) for _, i, (start, end) in wanted
    ]
    for chunk in recording.rows_around(config, spans):
        recent = buffer.extend(chunk)
        while waiting and len(recent) and waiting[-1][2][1] <= recent.time[-1]:
            add_next()
        if not waiting:
            return
    while waiting:
        add_next()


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
    if summary.figures.faults > _LISTED:
        limits.append(f"{_LISTED:,} faults are listed, missed ones first; metrics.json has all.")
    return limits
