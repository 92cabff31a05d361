"""How well alarms match labelled faults, tick by tick.

Every decision is taken as it was known at its tick: there is no point adjustment. Labels are
1 (fault), 0 (normal) or -1 (unknown, left out). A figure that is undefined is None, never NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ntlstream.detection.features.trailing import runs
from ntlstream.records import Alert, Flags, Floats, Ints
from ntlstream.times import SECOND, WEEK

Labels = NDArray[np.int8]


@dataclass(frozen=True)
class Truth:
    labels: Labels  # one a tick
    faults: Ints  # (faults, 2): the first and the last tick of each

    @classmethod
    def from_labels(cls, time: Ints, labels: Labels) -> Self:
        """A fault is a run of ticks labelled 1, with any gap inside it."""
        return cls(labels, time[runs(labels == 1)])

    @classmethod
    def from_intervals(cls, time: Ints, period: int, intervals: Ints) -> Self:
        """Faults as (start, end), both inclusive; all other time is normal.

        Intervals that overlap are one fault, and those outside the ticks are dropped. One that
        falls between two ticks belongs to the later, whose row is the first that can show it.
        """
        faults: list[list[int]] = []
        for start, end in sorted(intervals.tolist()):
            first = -(-start // period) * period
            last = max(end // period * period, first)
            if faults and first <= faults[-1][1]:
                faults[-1][1] = max(faults[-1][1], last)
            elif len(time) and first <= time[-1] and last >= time[0]:
                faults.append([first, last])
        labels = np.zeros(len(time), np.int8)
        for first, last in faults:
            labels[time.searchsorted(first) : time.searchsorted(last, "right")] = 1
        found = np.array(faults, np.int64).reshape(-1, 2)
        return cls(labels, found.clip(time[0], time[-1]) if faults else found)


@dataclass(frozen=True)
class Metrics:
    """The fields are the keys of `metrics.json`. Those with a default need labels."""

    alerts: int
    alerts_per_week: float | None
    time_in_alarm_seconds: float
    time_in_alarm_share: float | None
    blind_time_seconds: float
    blind_time_share: float | None
    events: int | None = None
    events_caught: int | None = None
    events_missed: int | None = None
    median_delay_seconds: float | None = None
    mean_delay_seconds: float | None = None
    false_alerts: int | None = None
    false_alerts_per_week: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    false_alarm_rate: float | None = None
    average_precision: float | None = None
    batadal_s: float | None = None


@dataclass(frozen=True)
class Evaluation:
    metrics: Metrics
    spans: Ints  # (runs, 2): the first and the last tick of each run of `alerting`
    verdicts: Labels  # each alert: 1 met a fault, 0 was false, -1 met only unknown labels
    delays: list[int | None]  # each fault; None if it was missed


def evaluate(
    time: Ints,
    period: int,
    score: Floats,
    alerting: Flags,
    truth: Truth | None,
    alerts: Ints | None = None,
) -> Evaluation:
    """Judge one detector. A tick is blind if its score is NaN or it is missing from `time`.

    `alerts` is (alerts, 2): the first and the last tick of each, and they may overlap. By default
    an alert is a run of `alerting`.
    """
    scored = ~np.isnan(score)
    in_alarm = runs(alerting)
    spans = in_alarm if alerts is None else time.searchsorted(alerts, "right") - 1
    ticks = int(time[-1] - time[0]) // period + 1 if len(time) else 0
    seen, loud = int(scored.sum()), int((alerting & scored).sum())
    unlabelled = Metrics(
        alerts=len(spans),
        alerts_per_week=ratio(len(spans) * WEEK, seen * period),
        time_in_alarm_seconds=loud * period / SECOND,
        time_in_alarm_share=ratio(loud, seen),
        blind_time_seconds=(ticks - seen) * period / SECOND,
        blind_time_share=ratio(ticks - seen, ticks),
    )
    if truth is None:
        return Evaluation(unlabelled, time[in_alarm], np.full(len(spans), -1, np.int8), [])

    faulty, normal = truth.labels == 1, truth.labels == 0
    verdicts = np.select([_meets(faulty, spans), _meets(normal, spans)], [1, 0], -1)
    false_alerts = int((verdicts == 0).sum())
    hit = alerting & scored & faulty
    delays = _delays(time[hit], truth.faults)
    caught = [delay / SECOND for delay in delays if delay is not None]
    durations = truth.faults[:, 1] - truth.faults[:, 0] + period
    hits, positives = int(hit.sum()), int(durations.sum()) // period
    false_ticks, normal_ticks = int((alerting & normal & scored).sum()), int(normal[scored].sum())
    recall, false_alarm_rate = ratio(hits, positives), ratio(false_ticks, normal_ticks)
    metrics = replace(
        unlabelled,
        events=len(delays),
        events_caught=len(caught),
        events_missed=len(delays) - len(caught),
        median_delay_seconds=float(np.median(caught)) if caught else None,
        mean_delay_seconds=float(np.mean(caught)) if caught else None,
        false_alerts=false_alerts,
        false_alerts_per_week=ratio(false_alerts * WEEK, normal_ticks * period),
        precision=ratio(hits, hits + false_ticks),
        recall=recall,
        f1=None if recall is None else 2 * hits / (hits + false_ticks + positives),
        false_alarm_rate=false_alarm_rate,
        average_precision=average_precision(truth.labels, score),
        batadal_s=_s(delays, durations, recall, false_alarm_rate),
    )
    return Evaluation(metrics, time[in_alarm], verdicts.astype(np.int8), delays)


def open_spans(alerts: Sequence[Alert], end: int) -> Ints:
    """(alerts, 2): from each one's detection to its end, or to `end` if it is still open."""
    spans = [
        (each.detected_at, max(end if each.ended_at is None else each.ended_at, each.detected_at))
        for each in alerts
    ]
    return np.array(spans, np.int64).reshape(-1, 2)


def batadal_s(labels: Labels, alarms: Flags) -> float | None:
    """BATADAL's ranking score for evenly spaced ticks; None without both faults and normal time."""
    time = np.arange(len(labels))
    truth = Truth.from_labels(time, labels)
    return evaluate(time, 1, np.zeros(len(labels)), alarms, truth).metrics.batadal_s


def average_precision(labels: Labels, score: Floats) -> float | None:
    """Blind ticks rank below all others. None without both faults and normal time."""
    if not ((labels == 1).any() and (labels == 0).any()):
        return None
    score = np.where(np.isnan(score), -np.inf, score)
    ranked = np.sort(score[labels >= 0])
    levels, faults = np.unique(score[labels == 1], return_counts=True)
    flagged = len(ranked) - ranked.searchsorted(levels)
    return float((faults * faults[::-1].cumsum()[::-1] / flagged).sum() / faults.sum())


def _s(
    delays: list[int | None], durations: Ints, recall: float | None, false_alarms: float | None
) -> float | None:
    """The mean of timeliness and balanced accuracy. A missed fault is late by its whole length."""
    if recall is None or false_alarms is None:
        return None
    late = [1 if d is None else d / length for d, length in zip(delays, durations, strict=True)]
    return float(1 - np.mean(late) + (recall + 1 - false_alarms) / 2) / 2


def _delays(hits: Ints, faults: Ints) -> list[int | None]:
    following = np.append(hits, np.iinfo(np.int64).max)[hits.searchsorted(faults[:, 0])]
    return [
        int(hit - first) if hit <= last else None
        for hit, (first, last) in zip(following, faults, strict=True)
    ]


def _meets(flags: Flags, spans: Ints) -> Flags:
    before = np.concatenate([[0], np.cumsum(flags)])
    return before[spans[:, 1] + 1] > before[spans[:, 0]]


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
