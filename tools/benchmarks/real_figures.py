"""The figures of the real plants: the backtest's protocol for each case, pooled over a set."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path

import numpy as np

from ntlstream.backtest.metrics import Truth, evaluate, ratio
from ntlstream.backtest.protocol import Judgement, judge
from ntlstream.times import SECOND, WEEK
from ntlstream.wording import moment
from tools.benchmarks import real_sets
from tools.benchmarks.plants import Run

HEADINGS = (
    *("Announced", "Repeats", "False a week", "In alarm"),
    *("Changes and trends a week", "AP of `score`", "AP of `ddcl`"),
)


@dataclass(frozen=True)
class Judged:
    folder: Path
    period: int
    run: Run
    judgement: Judgement

    @property
    def is_ours(self) -> bool:
        return self.run.ddcl is not None


def judged(folder: Path, run: Run) -> Judged:
    period = real_sets.period_seconds(folder) * SECOND
    truth = Truth.from_labels(run.time, run.labels) if (run.labels >= 0).any() else None
    if run.ddcl is None:  # a baseline, whose alerts are its runs of `alerting`
        opened = evaluate(run.time, period, run.score, run.alerting, None).spans[:, 0]
    else:
        opened = np.array([alert.detected_at for alert in run.anomalies], np.int64)
    found = judge(run.time, period, run.score, run.alerting, truth, opened, run.ddcl)
    return Judged(folder, period, run, found)


def pooled(cases: Sequence[Judged]) -> list[str]:
    """A cell under each of `HEADINGS`. Counts and rates are pooled; shares and AP are means."""
    figures = [case.judgement.figures for case in cases]
    faults = sum(each.faults for each in figures)
    normal = sum(each.normal_time_seconds for each in figures) * SECOND
    scored = sum(int((~np.isnan(case.run.score)).sum()) * case.period for case in cases)
    slow = sum(alert.kind in ("change", "trend") for case in cases for alert in case.run.alerts)
    return [
        f"{sum(each.announced for each in figures)} of {faults}" if faults else "",
        f"{sum(each.repeats for each in figures)}" if faults else "",
        _mean([ratio(sum(each.false_alerts for each in figures) * WEEK, normal)], ".2f"),
        _mean([each.normal_time_in_alarm_share for each in figures], ".1%"),
        _mean([ratio(slow * WEEK, scored)], ".2f") if cases[0].is_ours else "",
        _mean([each.average_precision for each in figures], ".3f"),
        _mean([each.ddcl_average_precision for each in figures], ".3f"),
    ]


def led_by_a_culprit(cases: Sequence[Judged]) -> str:
    """Of the announced faults, those whose alert had a culprit as `tags[0]` in its first notice."""
    led = announced = 0
    for case in cases:
        culprits, anomalies = real_sets.culprits(case.folder), case.run.anomalies
        first_notice = {notice.id: notice for _, notice in reversed(case.run.notices)}
        for (first, last), by in zip(case.judgement.faults, case.judgement.announcers, strict=True):
            if by is not None:
                leader = set(first_notice[anomalies[by].id].tags[:1])
                announced += 1
                led += any(
                    leader & tags for start, end, tags in culprits if start <= last and end >= first
                )
    return f"{led} of {announced}"


def first_named(run: Run, tag: str, *, leading: bool) -> str:
    """When a notice first named the tag, and the kind of its alert."""
    for tick, notice in run.notices:
        if tag in notice.tags[: 1 if leading else None]:
            return f"{moment(tick, UTC)} ({notice.kind})"
    return "never"


def _mean(values: list[float | None], spec: str) -> str:
    known = [value for value in values if value is not None]
    return format(np.mean(known), spec) if known else ""
