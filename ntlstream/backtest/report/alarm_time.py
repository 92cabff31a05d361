"""Whose the time in alarm is.

An anomaly's end is its last abnormal row, but it closes only once calm has lasted. So the plant is
in alarm for longer than its anomalies last.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ntlstream.backtest.metrics import open_spans
from ntlstream.records import Alert, Scores
from ntlstream.times import format_duration


@dataclass(frozen=True)
class AlarmTime:
    by_alert: dict[str, int]  # these add up to the whole. An overlap goes to the one that ends last
    closing: int  # of that whole, after the anomaly's end

    def __str__(self) -> str:
        total = sum(self.by_alert.values())
        whole, lasted, closing = map(format_duration, (total, total - self.closing, self.closing))
        return (
            f"In alarm for {whole} in all: {lasted} while anomalies lasted, and {closing} after "
            "their ends, until it was calm for long enough to close them. Time that they share is "
            "counted once."
        )


def alarm_time(anomalies: Sequence[Alert], scores: Scores, period: int) -> AlarmTime | None:
    loud = scores.time[scores.alerting & ~np.isnan(scores.score)]
    if not anomalies or not len(loud):
        return None
    ordered = sorted(anomalies, key=lambda alert: alert.detected_at)
    opened, ended = open_spans(ordered, int(scores.time[-1])).T
    latest_end = np.maximum.accumulate(ended)
    owner = latest_end.searchsorted(latest_end[(opened.searchsorted(loud, "right") - 1).clip(0)])
    ticks = np.bincount(owner, minlength=len(ordered)).tolist()
    by_alert = {alert.id: count * period for alert, count in zip(ordered, ticks, strict=True)}
    return AlarmTime(by_alert, int((loud > ended[owner]).sum()) * period)
