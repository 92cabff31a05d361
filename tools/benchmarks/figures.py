"""The figures of BATADAL, SKAB, Tennessee Eastman and the simulated plant, by their protocols."""

import csv
from datetime import UTC, datetime

import numpy as np

from ntlstream.backtest.metrics import Metrics, Truth, evaluate, open_spans
from ntlstream.times import HOUR, SECOND, from_datetime
from tools.benchmarks.plants import Run, data

Runs = dict[str, list[Run]]  # by the name of the test
Figures = dict[str, float]


def judge(run: Run, period: int) -> Metrics:
    spans = open_spans(run.anomalies, int(run.time[-1]))
    truth = Truth.from_labels(run.time, run.labels)
    return evaluate(run.time, period, run.score, run.alerting, truth, spans).metrics


def batadal(runs: Runs) -> Figures:
    found = judge(runs.get("test_dataset", runs["dataset04"])[0], HOUR)
    return {
        "S": found.batadal_s or 0,
        "F1": found.f1 or 0,
        "false alerts": found.false_alerts or 0,
        "attacks caught": found.events_caught or 0,
        "average precision": found.average_precision or 0,
        "attacks named": _named([each[0] for each in runs.values()]),
    }


def _named(runs: list[Run]) -> int:
    """Attacks whose first alert ranks a target or a concealed tag among its top three."""
    alerts = [(alert, alert.ended_at or run.time[-1]) for run in runs for alert in run.anomalies]
    named = 0
    with (data() / "batadal" / "attacks.csv").open(newline="") as file:
        for attack in csv.DictReader(file):
            start, end = (
                from_datetime(datetime.strptime(attack[key], "%d/%m/%y %H").replace(tzinfo=UTC))
                for key in ("start", "end")
            )
            during = [a for a, until in alerts if a.detected_at <= end and until >= start]
            named += any(
                tag in attack["concealed"].split() or tag[2:] in attack["targets"].split()
                for alert in during[:1]
                for tag in alert.tags[:3]
            )
    return named


def skab(runs: Runs) -> Figures:
    figures: Figures = {}
    rest = [run for name, each in runs.items() if name != "valve1" for run in each]
    for part, chosen in (
        ("", [*runs["valve1"], *rest]),
        (", valve1", runs["valve1"]),
        (", rest", rest),
    ):
        if chosen:
            labels = np.concatenate([run.labels for run in chosen])
            loud = np.concatenate([run.alerting for run in chosen])
            hits, false = loud[labels == 1].sum(), loud[labels == 0].sum()
            figures[f"F1{part}"] = 2 * hits / (hits + false + (labels == 1).sum())
            figures[f"false-alarm rate{part}"] = false / (labels == 0).sum()
    return figures


def tep(runs: Runs) -> Figures:
    """Tuning has no normal file, so the three faults that barely show stand in for it."""
    faults = [each[0] for name, each in runs.items() if name != "normal"]
    quiet = runs.get("normal") or [runs[fault][0] for fault in ("3", "9", "15")]
    return {
        "detection": float(np.mean([run.alerting[run.labels == 1].mean() for run in faults])),
        "false-alarm rate": float(np.mean([run.alerting.mean() for run in quiet])),
    }


def simulated(runs: Runs) -> Figures:
    found = judge(runs["attacks"][0], 10 * SECOND)
    return {
        "false alerts in 30 days": len(runs["normal"][0].anomalies),
        "share of attacks caught": (found.events_caught or 0) / (found.events or 1),
        "recall": found.recall or 0,
    }
