"""What a backtest found, as `metrics.json` and as a table for people."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ntlstream.backtest.metrics import Evaluation, Metrics, Truth, ratio
from ntlstream.backtest.protocol import Figures, Judgement
from ntlstream.records import Alert
from ntlstream.times import SECOND, WEEK, format_duration, format_instant
from ntlstream.wording import between, headline, moment, printable

FORMAT = 1

_ALERTS_SHOWN = 10


@dataclass(frozen=True)
class Retraining:
    at: int
    cause: str
    version: str | None  # None if it failed
    promoted: bool
    reason: str


@dataclass(frozen=True)
class Entrant:
    """A detector in the comparison."""

    key: str
    name: str
    threshold: float
    every: int  # it scored one tick in so many
    evaluation: Evaluation
    judgement: Judgement


@dataclass(frozen=True)
class Summary:
    plant: str
    zone: ZoneInfo
    model_version: str
    budget: str
    period: int
    start: int
    end: int
    ticks: int
    truth: Truth | None
    ours: Entrant
    baselines: list[Entrant]
    alerts: list[Alert]  # anomalies, changes and trends
    verdicts: dict[str, str | None]  # by the id of each anomaly
    warnings: list[str]
    retrainings: list[Retraining]
    note: str | None
    out: Path

    @property
    def metrics(self) -> Metrics:
        return self.ours.evaluation.metrics

    @property
    def figures(self) -> Figures:
        return self.ours.judgement.figures

    def of_kind(self, *kinds: str) -> list[Alert]:
        return [alert for alert in self.alerts if alert.kind in kinds]

    @property
    def changes_and_trends_per_week(self) -> float | None:
        scored = self.end - self.start + self.period - self.metrics.blind_time_seconds * SECOND
        return ratio(len(self.of_kind("change", "trend")) * WEEK, round(scored))

    @property
    def entrants(self) -> list[Entrant]:
        return [self.ours, *self.baselines]

    @property
    def extent(self) -> str:
        return (
            f"{between(self.start, self.end, self.zone)} "
            f"({format_duration(self.end - self.start + self.period)}), "
            f"{self.ticks:,} rows at {format_duration(self.period)}"
        )

    @property
    def remarks(self) -> list[str]:
        promoted = sum(each.promoted for each in self.retrainings)
        retrained = (
            f"Retrainings: {len(self.retrainings)}, of which {promoted} passed the gate; "
            "metrics.json has the reasons. The level and ranges drawn are the first model's."
        )
        return [retrained] * bool(self.retrainings) + [
            f"{item.name} is slow, so it scored one tick in {item.every:,}."
            for item in self.baselines
            if item.every > 1
        ]

    def verdict(self, alert: Alert) -> str | None:
        """`fault`, `repeat` or `false`; None where the labels do not say, or for no anomaly."""
        return None if self.truth is None else self.verdicts.get(alert.id)

    def _is_announced(self, start: int) -> bool:
        """Of the labelled fault that starts then. Close ones share an announcement."""
        judged = self.ours.judgement
        return judged.announcers[judged.faults[:, 0].searchsorted(start, "right") - 1] is not None

    def to_json(self) -> dict[str, Any]:
        faults = [] if self.truth is None else self.truth.faults.tolist()
        return {
            "format": FORMAT,
            "protocol": asdict(self.figures),
            "plant": self.plant,
            "model_version": self.model_version,
            "note": self.note,
            "warnings": self.warnings,
            "start": format_instant(self.start),
            "end": format_instant(self.end),
            "ticks": self.ticks,
            "period_seconds": self.period / SECOND,
            "budget": self.budget,
            "threshold": self.ours.threshold,
            "labelled": self.truth is not None,
            **asdict(self.metrics),
            "changes": len(self.of_kind("change")),
            "trends": len(self.of_kind("trend")),
            "changes_and_trends_per_week": self.changes_and_trends_per_week,
            "baselines": {
                item.key: {"protocol": asdict(item.judgement.figures)}
                | {"threshold": item.threshold, "scored_one_tick_in": item.every}
                | asdict(item.evaluation.metrics)
                for item in self.baselines
            },
            "retrainings": [
                asdict(each) | {"at": format_instant(each.at)} for each in self.retrainings
            ],
            "faults": [
                {
                    "start": format_instant(start),
                    "end": format_instant(end),
                    "announced": self._is_announced(start),
                    "caught": delay is not None,
                    "delay_seconds": None if delay is None else delay / SECOND,
                }
                for (start, end), delay in zip(faults, self.ours.evaluation.delays, strict=True)
            ],
        }

    def comparison(self) -> dict[str, list[str]]:
        """A row of cells, one an entrant, under each heading."""
        rows = _UNLABELLED if self.truth is None else _LABELLED
        return {
            heading: [
                cell(item.judgement.figures, item.evaluation.metrics) for item in self.entrants
            ]
            for heading, cell in rows.items()
        }


def _number(value: float | None, spec: str = ".2f") -> str:
    return "n/a" if value is None else format(value, spec)


def _share(value: float | None) -> str:
    return "<0.1%" if value and value < 0.001 else _number(value, ".1%")


def _duration(seconds: float | None) -> str:
    return "n/a" if seconds is None else format_duration(seconds * SECOND)


_Cell = Callable[[Figures, Metrics], str]

_UNLABELLED: dict[str, _Cell] = {
    "Alerts": lambda f, m: f"{m.alerts:,}",
    "Alerts a week": lambda f, m: _number(m.alerts_per_week, ",.1f"),
    "Time in alarm": lambda f, m: _share(m.time_in_alarm_share),
    "Blind time": lambda f, m: _share(m.blind_time_share),
}
_LABELLED: dict[str, _Cell] = {
    "Faults announced": lambda f, m: f"{f.announced:,} of {f.faults:,}",
    "Repeats": lambda f, m: f"{f.repeats:,}",
    "False alerts": lambda f, m: f"{f.false_alerts:,} of {m.alerts:,}",
    "False alerts a week": lambda f, m: _number(f.false_alerts_per_week, ",.1f"),
    "Normal time in alarm": lambda f, m: _share(f.normal_time_in_alarm_share),
    "Average precision": lambda f, m: _number(f.average_precision),
    "Average precision of ddcl": lambda f, m: _number(f.ddcl_average_precision),
    "Median delay": lambda f, m: _duration(f.median_delay_seconds),
    "Blind time": lambda f, m: _share(m.blind_time_share),
    "Precision": lambda f, m: _number(m.precision),
    "Recall": lambda f, m: _number(m.recall),
    "F1": lambda f, m: _number(m.f1),
}


def print_summary(summary: Summary) -> None:
    console = Console(markup=False, highlight=False, emoji=False)

    def say(line: str = "", style: str = "") -> None:
        console.print(Text(printable(line), style), soft_wrap=True)

    say(f"Backtest of {summary.plant} with model {summary.model_version}", "bold")
    say(summary.extent)
    if summary.note:
        say(summary.note)
    table = Table("", box=box.SIMPLE_HEAD)
    for item in summary.entrants:
        table.add_column(item.name, justify="right", style="bold" if item is summary.ours else "")
    for heading, cells in summary.comparison().items():
        table.add_row(heading, *cells)
    console.print(table)

    for line in (*_strongest(summary), *_changes_and_trends(summary), *summary.remarks):
        say(line)
    if summary.truth is None:
        say("No labels. To judge the alerts, set files.label_column or give --labels.")
    for warning in summary.warnings:
        say(f"Warning: {warning}", "yellow")
    say(f"Report: {summary.out / 'report.html'}", "bold")


def _strongest(summary: Summary) -> Iterator[str]:
    anomalies = summary.of_kind("anomaly")
    strongest = sorted(anomalies, key=lambda alert: -alert.peak_score)[:_ALERTS_SHOWN]
    if len(strongest) < len(anomalies):
        yield f"The {len(strongest)} strongest of {len(anomalies):,} alerts:"
    for alert in sorted(strongest, key=lambda alert: alert.started_at):
        why = headline(alert, summary.zone) if alert.evidence else ""
        mark = {"false": " (false alert)", "repeat": " (repeat)"}.get(summary.verdict(alert) or "")
        yield f"{moment(alert.started_at, summary.zone)}  {why}{mark or ''}"
    if strongest:
        yield ""


def _changes_and_trends(summary: Summary) -> Iterator[str]:
    alerts = summary.of_kind("change", "trend")
    if not alerts:
        return
    rate = _number(summary.changes_and_trends_per_week, ",.1f")
    first = f" The first {_ALERTS_SHOWN}:" if len(alerts) > _ALERTS_SHOWN else ""
    yield f"Changes and trends, counted apart: {len(alerts):,}, or {rate} a week.{first}"
    for alert in alerts[:_ALERTS_SHOWN]:
        yield f"{moment(alert.started_at, summary.zone)}  {alert.kind}: {alert.summary}"
    yield ""
