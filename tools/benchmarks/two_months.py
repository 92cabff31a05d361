"""Sixty simulated days with seasons, nightly stops, a recurring leak and two wearing parts.

python -m tools.benchmarks.two_months
"""

from itertools import count
from math import pi, sin
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import torch

from ntlstream.backtest.metrics import Truth
from ntlstream.backtest.protocol import judge
from ntlstream.backtest.walk import WalkForward
from ntlstream.config.schema import Config
from ntlstream.monitor import Monitor
from ntlstream.records import Alert, Flags, Ints, Status, Step
from ntlstream.sources.recording import Recording
from ntlstream.sources.simulator import START, simulate, simulation
from ntlstream.sources.simulator.control import Control
from ntlstream.sources.simulator.process import Process
from ntlstream.sources.simulator.tags import ACTUATORS
from ntlstream.times import DAY, HOUR, MINUTE, SECOND, WEEK, format_duration
from ntlstream.training.suite import train
from tools.benchmarks.tables import print_rows

TRAINING_DAYS, DAYS = 7, 60
BEGINS = START + TRAINING_DAYS * DAY
WARMING, SALTING = 4.0, 30.0  # °C and µS/cm at the season's height: eight and four deviations
NIGHT = 23 * HOUR, 5 * HOUR  # nothing runs, and nobody draws water
LEAK, LEAK_LASTS = 0.06, 2 * HOUR  # m³/h, about 3 % of the flow
LEAKS: Ints = BEGINS + (2 + 5 * np.arange(12)) * DAY + (7 + np.arange(12)) * HOUR
# From which day each part wears. By the last day, its error is its tag's whole normal range.
WEARING = {"PIT503": 10, "FIT503": 25}  # a transmitter drifts, and the concentrate valve erodes
_STEP = 10 * SECOND


def worn(tag: str, time: Any) -> Any:
    """As a share of the tag's normal range."""
    return np.maximum((time - BEGINS) / DAY - WEARING[tag], 0) / (DAYS - WEARING[tag])


def plant(seed: int, days: int, ranges: dict[str, float]) -> Recording:
    clock = count(START - simulation._SETTLING * SECOND, _STEP)
    now = [START]

    def is_night() -> bool:
        return not NIGHT[1] <= now[0] % DAY < NIGHT[0]

    class Timed(Control):
        def scan(self, read: dict[str, float]) -> None:
            if is_night():
                self.drive.update(dict.fromkeys(ACTUATORS, 0.0))
            else:
                super().scan(read)

    class Ageing(Process):
        def advance(self, drive: dict[str, float], outside: list[float]) -> None:
            now[0] = next(clock)
            season = sin(pi / 2 * max(now[0] - BEGINS, 0) / (0.75 * DAYS * DAY))
            outside[1] += SALTING * season
            outside[4] += WARMING * season
            outside[5] *= not is_night()
            super().advance(drive, outside)

        def _reverse_osmosis(self, drive: dict[str, float], temperature: float) -> None:
            super()._reverse_osmosis(drive, temperature)
            state, running = self.state, drive["P501"]
            eroded = running * ranges["FIT503"] * float(worn("FIT503", now[0]))
            state["FIT503"] += eroded
            state["FIT401"] += eroded + LEAK * leaking(np.array(now))[0]
            state["PIT503"] += ranges["PIT503"] * float(worn("PIT503", now[0]))

    with patch.multiple(simulation, Process=Ageing, Control=Timed):
        return simulate(days * 86_400, seed=seed, period=MINUTE, attacks=False).recording


def leaking(time: Ints) -> Flags:
    since = time[:, None] - LEAKS
    return np.asarray(((since >= 0) & (since < LEAK_LASTS)).any(1))


def normal_ranges(seed: int) -> dict[str, float]:
    """From the 1st to the 99th percentile, while the new plant runs."""
    new = plant(seed, TRAINING_DAYS, dict.fromkeys(WEARING, 0))
    values = new.values[(new.time % DAY > NIGHT[1] + HOUR) & (new.time % DAY < NIGHT[0])]
    ends = np.quantile(values, [0.01, 0.99], axis=0)
    return {tag: float(np.ptp(ends[:, new.tags.index(tag)])) for tag in WEARING}


def figures(steps: list[Step], alerts: list[Alert]) -> dict[str, str]:
    time, score, alerting, status = (
        np.concatenate([getattr(step.scores, name) for step in steps])
        for name in ("time", "score", "alerting", "status")
    )
    opened = np.array([each.detected_at for each in alerts if each.kind == "anomaly"], np.int64)
    truth = Truth.from_labels(time, leaking(time).astype(np.int8))
    judged = judge(time, MINUTE, score, alerting, truth, opened)
    delays = [
        opened[by] - start
        for start, by in zip(LEAKS, judged.announcers, strict=True)
        if by is not None
    ]
    found = {
        "Leaks announced": f"{len(delays)} of {len(LEAKS)}",
        "Longest delay": format_duration(max(delays, default=0)),
        "False alerts": str(judged.verdicts.count("false")),
        "Budget": f"{DAYS * DAY / WEEK:.1f}",
        "Normal time in alarm": f"{alerting[judged.normal].mean():.1%}",
        "Stopped": f"{(status == Status.STOPPED).mean():.0%}",
    }
    shifts = [each for each in alerts if each.kind != "anomaly"]
    for tag in WEARING:
        told = [
            at
            for step in steps
            for each in step.notices
            if each.kind == "trend" and tag in each.tags
            for at in [each.evidence[0].at]
        ]
        found[f"`{tag}` at its trend"] = f"{worn(tag, told[0]):.0%}" if told else "none"
    found["Other changes and trends"] = str(sum(not WEARING.keys() & each.tags for each in shifts))
    return found


@click.command(help=__doc__)
@click.argument("ways", nargs=-1, type=click.Choice(["retrained", "frozen"]))
@click.option("--seed", default=1, show_default=True)
@click.option("--every", default="2d", show_default=True, help="training.retrain_every")
def main(ways: tuple[str, ...], seed: int, every: str) -> None:
    torch.set_num_threads(1)
    settings = {"plant": "simulated", "period": "1m", "running": {"when": "P501 > 0"}}
    config = Config.model_validate(settings | {"training": {"retrain_every": every}})
    whole = plant(seed, TRAINING_DAYS + DAYS, normal_ranges(seed))
    early, late = (
        Recording(whole.time[part], whole.tags, whole.values[part])
        for part in (whole.time < BEGINS, whole.time >= BEGINS)
    )
    first, table = train(early.rows(config), config), {}
    for way in ways or ("retrained", "frozen"):
        walk = WalkForward(config, monitor := Monitor(config, first), first)
        steps = list(map(monitor.step, late.inputs()) if way == "frozen" else walk.steps(late))
        alerts = list({alert.id: alert for step in steps for alert in step.alerts}.values())
        events = [(each.at, f"{each.cause}: {each.reason}") for each in walk.retrainings]
        events += [
            (
                each.detected_at,
                f"{each.kind} {each.tags} {each.summary or round(each.peak_score, 1)}",
            )
            for each in alerts
        ]
        for at, what in sorted(events):
            click.echo(f"{way}, day {(at - BEGINS) / DAY:.2f}, {what}", err=True)
        promoted = f"{sum(each.promoted for each in walk.retrainings)} of {len(walk.retrainings)}"
        table[way] = figures(steps, alerts) | {"Models promoted": promoted}
    names = list(next(iter(table.values())))
    print_rows(["", *table], [[name, *(each[name] for each in table.values())] for name in names])


if __name__ == "__main__":
    main()
