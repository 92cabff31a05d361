"""The figures that a backtest leads with: which faults got an alert of their own, and at what cost.

An alert earns credit only by opening, so one that stands through every fault announces none.
Rates are taken over normal time, which is scored, so a blind detector does not look quiet.
"""

from dataclasses import dataclass

import numpy as np

from ntlstream.backtest.metrics import Truth, average_precision, ratio
from ntlstream.records import Flags, Floats, Ints
from ntlstream.times import SECOND, WEEK

SLACK = 5  # ticks by which a label may be early or late
AFTERMATH = 60  # ticks in which a plant still recovers from a fault


@dataclass(frozen=True)
class Figures:
    """The keys under `protocol` in `metrics.json`. Without labels, all scored time is normal."""

    faults: int
    announced: int
    repeats: int
    false_alerts: int
    false_alerts_per_week: float | None
    normal_time_in_alarm_share: float | None
    average_precision: float | None
    ddcl_average_precision: float | None
    median_delay_seconds: float | None
    normal_time_seconds: float


@dataclass(frozen=True)
class Judgement:
    figures: Figures
    faults: Ints  # (faults, 2): the first and the last tick of each, close ones joined
    announcers: list[int | None]  # each fault: the index of the alert that announced it
    delays: list[int | None]  # each fault: until that alert; 0 if it came early
    verdicts: list[str | None]  # each alert: fault, repeat or false; None if it counts neither way
    normal: Flags  # each tick


def judge(
    time: Ints,
    period: int,
    score: Floats,
    alerting: Flags,
    truth: Truth | None,
    detected_at: Ints,
    ddcl: Floats | None = None,
) -> Judgement:
    """`detected_at` holds the tick at which each anomaly opened, in any order."""
    if truth is None:
        truth = Truth(np.zeros(len(time), np.int8), np.empty((0, 2), np.int64))
    faults = _joined(truth.faults, AFTERMATH * period)
    scored, clear = ~np.isnan(score), truth.labels == 0
    for first, last in faults + np.array([-SLACK, AFTERMATH]) * period:
        clear[time.searchsorted(first) : time.searchsorted(last, "right")] = False
    normal = clear & scored

    is_false = clear[time.searchsorted(detected_at, "right") - 1]
    verdicts: list[str | None] = ["false" if false else None for false in is_false]
    order = np.argsort(detected_at, kind="stable")
    opened = detected_at[order]
    announcers: list[int | None] = []
    delays: list[int | None] = []
    for first, last in faults.tolist():
        low = opened.searchsorted(first - SLACK * period)
        own = order[low : opened.searchsorted(last + SLACK * period, "right")].tolist()
        for index in own:
            verdicts[index] = "fault" if index == own[0] else "repeat"
        announcers.append(own[0] if own else None)
        delays.append(max(int(detected_at[own[0]]) - first, 0) if own else None)

    waits = [delay / SECOND for delay in delays if delay is not None]
    false_alerts, normal_ticks = int(is_false.sum()), int(normal.sum())
    if ddcl is not None:
        ddcl = np.where(scored, ddcl, np.nan)
    figures = Figures(
        faults=len(faults),
        announced=len(waits),
        repeats=verdicts.count("repeat"),
        false_alerts=false_alerts,
        false_alerts_per_week=ratio(false_alerts * WEEK, normal_ticks * period),
        normal_time_in_alarm_share=ratio(int((alerting & normal).sum()), normal_ticks),
        average_precision=average_precision(truth.labels, score),
        ddcl_average_precision=None if ddcl is None else average_precision(truth.labels, ddcl),
        median_delay_seconds=float(np.median(waits)) if waits else None,
        normal_time_seconds=normal_ticks * period / SECOND,
    )
    return Judgement(figures, faults, announcers, delays, verdicts, normal)


def _joined(faults: Ints, apart: int) -> Ints:
    """Faults that are less than `apart` apart are one."""
    if not len(faults):
        return faults
    separate = faults[1:, 0] - faults[:-1, 1] >= apart
    return np.column_stack([faults[np.r_[True, separate], 0], faults[np.r_[separate, True], 1]])
