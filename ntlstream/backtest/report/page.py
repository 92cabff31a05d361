"""Puts the report together. Users' text reaches it only escaped, or as JSON for `textContent`."""

from importlib.resources import files
from math import ceil
from typing import Any

import jinja2
import msgspec
import numpy as np

from ntlstream.backtest.summary import Summary
from ntlstream.charts import series
from ntlstream.charts.evidence import row
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.profile import WINDOW
from ntlstream.records import Alert, Floats, Ints, Rows, Scores
from ntlstream.sources.recording import Recording
from ntlstream.stream.buffer import Buffer
from ntlstream.stream.grid import Grid
from ntlstream.times import MILLISECOND, format_duration
from ntlstream.wording import headline, moment

_LISTED = 2_000  # alerts, and as many faults
_WITH_TRENDS = 100  # alerts
_TAGS_LISTED, _TAGS_WITH_TRENDS = 6, 3


def render(
    summary: Summary, scores: Scores, config: Config, scorer: Bundle, recording: Recording
) -> str:
    period, extent = summary.period, summary.end - summary.start
    strongest = sorted(summary.alerts, key=lambda alert: -alert.peak_score)[:_LISTED]
    views = [_view(summary, alert.started_at, alert.ended_at) for alert in strongest]
    alerts = [_alert(summary, config, *pair) for pair in zip(strongest, views, strict=True)]
    close_ups = [
        (a.tags[:_TAGS_WITH_TRENDS], *view) for a, view in zip(strongest, views, strict=True)
    ]
    all_trends = _trends(close_ups[:_WITH_TRENDS], config, scorer, recording)
    for shown, trends in zip(alerts, all_trends, strict=False):
        for evidence in shown["evidence"]:
            evidence["trend"] = trends.get(evidence["tag"])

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


def _under_anomalies(summary: Summary) -> Ints:
    """Spans that do not overlap, although anomalies can."""
    spans: list[list[int]] = []
    for alert in sorted(summary.of_kind("anomaly"), key=lambda alert: alert.started_at):
        end = summary.end if alert.ended_at is None else alert.ended_at
        if spans and alert.started_at <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([alert.started_at, end])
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
        "started": moment(alert.started_at),
        "detected": moment(alert.detected_at),
        "lasted": f"{lasted}, still open" if alert.ended_at is None else lasted,
        "peak": alert.peak_score,
        "verdict": summary.verdict(alert),
        "headline": headline(alert),
        "evidence": [row(item, config) for item in alert.evidence[:_TAGS_LISTED]],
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
            "started": moment(start),
            "lasted": format_duration(end - start + summary.period),
            "delay": None if delay is None else format_duration(delay),
            "announcer": announcer,
        }
        for (start, end), delay, announcer in sorted(listed)
    ]


def _trends(
    close_ups: list[tuple[list[str], int, int]],
    config: Config,
    scorer: Bundle,
    recording: Recording,
) -> list[dict[str, dict[str, list[float]]]]:
    """Rows are made again from the recording, a chunk at a time, rather than kept from the run."""
    tags = [[tag for tag in wanted if tag in scorer.tags] for wanted, _, _ in close_ups]
    pieces: list[list[tuple[Ints, Floats]]] = [[] for _ in close_ups]
    grid, buffer = Grid(config), Buffer(WINDOW, Rows.empty())
    for inputs in recording.inputs() if close_ups else ():
        rows, _ = grid.feed(inputs)
        if len(rows) and rows.time[0] > max(end for _, _, end in close_ups):
            break
        recent = buffer.extend(rows)
        for (_, start, end), own, kept in zip(close_ups, tags, pieces, strict=True):
            low, high = len(recent) - len(rows) + rows.time.searchsorted([start, end + 1])
            if low < high:
                part = recent[max(low - WINDOW, 0) : high].with_tags(scorer.tags)
                columns = [scorer.tags.index(tag) for tag in own]
                lines = [
                    line[low - high :, columns] for line in (part.values, *scorer.expected(part))
                ]
                kept.append((recent.time[low:high].copy(), np.stack(lines)))
    trends = []
    for own, kept in zip(tags, pieces, strict=True):
        time = np.concatenate([time for time, _ in kept])
        joined = np.concatenate([lines for _, lines in kept], axis=1)
        trends.append({tag: series.trend(time, *joined[:, :, n]) for n, tag in enumerate(own)})
    return trends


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
