"""A backtest: the live pipeline over a recording. It changes no state and notifies nobody."""

from collections import Counter
from collections.abc import Callable
from datetime import tzinfo
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ntlstream.backtest.baselines import BaselineRun, Baselines
from ntlstream.backtest.metrics import Truth, evaluate, open_spans
from ntlstream.backtest.protocol import AFTERMATH, Judgement, judge
from ntlstream.backtest.report.page import render
from ntlstream.backtest.summary import Entrant, Summary
from ntlstream.config.calculated import derived_tags
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.errors import UserError
from ntlstream.monitor import Monitor
from ntlstream.records import Alert, Ints, Scores, Status
from ntlstream.sources.recording import Recording
from ntlstream.store.parquet import scores_table
from ntlstream.times import format_duration
from ntlstream.wording import between, moment, some

_MUCH_UNSCORED = 0.1
_STANDING = 0.1  # of the normal time; a false alert that keeps to the budget is far shorter


def backtest(
    config: Config,
    scorer: Bundle,
    recording: Recording,
    out: Path,
    *,
    intervals: Ints | None = None,
    note: str | None = None,
    retrain: bool = False,
    progress: Callable[[float], None] = lambda done: None,
) -> Summary:
    """Write the four files into `out`. `intervals` take the place of the recording's labels."""
    monitor = Monitor(config, scorer)
    walk = None
    if retrain:
        from ntlstream.backtest.walk import WalkForward  # torch takes seconds to import

        walk = WalkForward(config, monitor, scorer)
    present = _present_tags(config, scorer, recording)
    out.mkdir(parents=True, exist_ok=True)

    expected = _expected_ticks(config, recording)
    baselines = Baselines(scorer.reference.with_tags(present), config, expected)
    parts: list[Scores] = []
    latest: dict[str, Alert] = {}
    skipped: Counter[str] = Counter()
    done = 0
    for step in walk.steps(recording) if walk else map(monitor.step, recording.inputs()):
        baselines.feed(step.rows)
        parts.append(step.scores)
        latest |= {alert.id: alert for alert in step.alerts}
        for rejection in step.rejections:
            skipped[rejection.reason] += rejection.count
        done += len(step.rows)
        progress(0.9 * min(done / expected, 1))
    if not done:
        raise UserError("The recording is shorter than one period. Give a longer one.")

    scores = _joined(parts, scorer.version)
    time, period = scores.time, config.period
    alerts = sorted(latest.values(), key=lambda alert: alert.started_at)
    truth = _truth(time, period, recording, intervals)
    anomalies = [alert for alert in alerts if alert.kind == "anomaly"]
    spans = open_spans(anomalies, int(time[-1]))
    ours = evaluate(time, period, scores.score, scores.alerting, truth, spans)
    judged = judge(time, period, scores.score, scores.alerting, truth, spans[:, 0], scores.ddcl)
    summary = Summary(
        plant=config.plant,
        zone=config.zone,
        model_version=scorer.version,
        budget=str(config.alerts.budget),
        period=period,
        start=int(time[0]),
        end=int(time[-1]),
        ticks=len(time),
        truth=truth,
        ours=Entrant("ntlstream", "ntlstream", scorer.hmm(config).level, 1, ours, judged),
        baselines=[_entrant(item, time, period, truth) for item in baselines.outcomes()],
        alerts=alerts,
        verdicts={a.id: verdict for a, verdict in zip(anomalies, judged.verdicts, strict=True)},
        warnings=[
            *_standing(time, period, anomalies, judged, config.zone),
            *_overlap(time, scorer.origin.start, scorer.origin.end, config.zone),
            *_missing([tag for tag in scorer.tags if tag not in present]),
            *_unknown([tag for tag in recording.heard() if tag not in scorer.tags]),
            *_unscored(scores, period),
            *_outside(time, period, intervals),
            *(f"{count:,} readings were skipped as {why}." for why, count in skipped.items()),
        ],
        retrainings=walk.retrainings if walk else [],
        note=note,
        out=out,
    )
    with (out / "scores.parquet").open("wb") as file:
        alike = groupby(parts, lambda part: part.model_version)
        tables = [scores_table(_joined(list(each), version)) for version, each in alike]
        pq.write_table(pa.concat_tables(tables), file)
    # msgspec writes null for a number that is not finite, so the files are always valid JSON.
    encoder = msgspec.json.Encoder()
    (out / "alerts.jsonl").write_bytes(encoder.encode_lines([alert.to_json() for alert in alerts]))
    (out / "metrics.json").write_bytes(
        msgspec.json.format(encoder.encode(summary.to_json())) + b"\n"
    )
    page = render(summary, scores, config, scorer, recording)
    (out / "report.html").write_text(page, encoding="utf-8")
    progress(1)
    return summary


def _entrant(item: BaselineRun, time: Ints, period: int, truth: Truth | None) -> Entrant:
    found = evaluate(time, period, item.score, item.alerting, truth)
    judged = judge(time, period, item.score, item.alerting, truth, found.spans[:, 0])
    return Entrant(item.key, item.name, item.threshold, item.every, found, judged)


def _present_tags(config: Config, scorer: Bundle, recording: Recording) -> tuple[str, ...]:
    heard = set(recording.heard())
    heard &= set(config.chosen_tags or heard)
    heard |= {tag for tag, read in derived_tags(config).items() if heard.issuperset(read)}
    present = tuple(tag for tag in scorer.tags if tag in heard)
    if not present:
        raise UserError(
            f"The recording has none of the model's tags ({some(scorer.tags)}). "
            "Give a recording of this plant, map its names under rename, or train a model on it."
        )
    return present


def _expected_ticks(config: Config, recording: Recording) -> int:
    """Roughly: a gap yields rows only while its last readings are held."""
    held = max(map(config.age_limit, recording.tags)) + config.period
    return int(np.minimum(np.diff(recording.time), held).sum()) // config.period + 1


def _joined(parts: list[Scores], version: str | None) -> Scores:
    return Scores(
        np.concatenate([part.time for part in parts]),
        np.concatenate([part.score for part in parts]),
        np.concatenate([part.ddcl for part in parts]),
        np.concatenate([part.alerting for part in parts]),
        np.concatenate([part.status for part in parts]),
        version,
    )


def _truth(time: Ints, period: int, recording: Recording, intervals: Ints | None) -> Truth | None:
    if intervals is not None:
        return Truth.from_intervals(time, period, intervals)
    if recording.labels is None or (recording.labels < 0).all():
        return None
    return Truth.from_labels(time, recording.labels_at(time))


def _standing(
    time: Ints, period: int, anomalies: list[Alert], judged: Judgement, zone: tzinfo
) -> list[str]:
    """Names the alert that was open for the most normal time, if that is much."""
    if not anomalies:
        return []
    spans, normal = open_spans(anomalies, int(time[-1])), time[judged.normal]
    covered = normal.searchsorted(spans[:, 1], "right") - normal.searchsorted(spans[:, 0])
    longest = int(covered.argmax())
    if covered[longest] < max(_STANDING * len(normal), AFTERMATH):
        return []
    opened, closed = spans[longest].tolist()
    unannounced = sum(
        by is None and opened < first <= closed
        for first, by in zip(judged.faults[:, 0].tolist(), judged.announcers, strict=True)
    )
    return [
        f"A standing alert: {anomalies[longest].id} opened at {moment(opened, zone)} and stood for "
        f"{format_duration(closed - opened + period)}, {covered[longest] / len(normal):.0%} of the "
        "normal time. "
        + (f"Faults that began under it unannounced: {unannounced:,}. " if unannounced else "")
        + "If the plant has changed, train on more recent rows or try --retrain."
    ]


def _overlap(time: Ints, start: int, end: int, zone: tzinfo) -> list[str]:
    inside = int(((time >= start) & (time <= end)).sum())
    if not inside:
        return []
    return [
        f"{inside:,} of {len(time):,} rows lie in the model's training range, "
        f"{between(start, end, zone)}. On rows that it was trained on, the figures are better than "
        "they would be live."
    ]


def _missing(tags: list[str]) -> list[str]:
    if not tags:
        return []
    return [f"The recording lacks {len(tags)} of the model's tags: {some(tags)}."]


def _unknown(tags: list[str]) -> list[str]:
    if not tags:
        return []
    return [
        f"The model does not know {len(tags)} of the recording's tags, which are not scored: "
        f"{some(tags)}. If one has a new name, map it under rename."
    ]


def _unscored(scores: Scores, period: int) -> list[str]:
    ticks = int(scores.time[-1] - scores.time[0]) // period + 1
    counts = np.bincount(scores.status, minlength=len(Status))
    stopped = f"The plant was stopped, and not judged, in {counts[Status.STOPPED]:,} ticks."
    said = [stopped] if counts[Status.STOPPED] else []
    share = 1 - (counts[Status.OK] + counts[Status.STOPPED]) / ticks
    if share < _MUCH_UNSCORED:
        return said
    causes = {
        "in gaps": ticks - len(scores.time),
        "with stale or missing readings": counts[Status.STALE],
        "while warming up": counts[Status.WARMING_UP],
    }
    listed = ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
    advice = " If readings come less often than the period, raise period or max_age."
    return [
        *said,
        f"{share:.0%} of the ticks have no score ({listed}). No fault can be seen there."
        + (advice if counts[Status.STALE] > _MUCH_UNSCORED * ticks else ""),
    ]


def _outside(time: Ints, period: int, intervals: Ints | None) -> list[str]:
    if intervals is None:
        return []
    outside = int(((intervals[:, 1] <= time[0] - period) | (intervals[:, 0] > time[-1])).sum())
    if not outside:
        return []
    return [f"{outside} of {len(intervals)} labelled intervals lie outside the recording."]
