"""A simulated month with a season and a recurring leak: python -m tools.benchmarks.month"""

from collections.abc import Iterator
from itertools import count
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import torch

from ntlstream.backtest.walk import WalkForward
from ntlstream.config.schema import Config
from ntlstream.monitor import Monitor
from ntlstream.records import Ints
from ntlstream.sources.recording import Recording
from ntlstream.sources.simulator import START, simulate, simulation
from ntlstream.sources.simulator.process import Process
from ntlstream.times import DAY, HOUR, MINUTE, SECOND, format_duration
from ntlstream.training.suite import train

TRAINING_DAYS, DAYS = 3, 30
WARMING, SALTING = 4.0, 30.0  # °C and µS/cm in a month: eight and four of their usual deviations
LEAK = 0.06  # m³/h, about 3 % of the flow
LEAKS: Ints = START + TRAINING_DAYS * DAY + 30 * HOUR + 70 * HOUR * np.arange(10)
LEAK_LASTS = 2 * HOUR
_STEP = 10 * SECOND


def seasonal(seed: int) -> Recording:
    """The raw water warms and gets saltier, and the pipe to the membranes keeps leaking."""
    clock = count(START - simulation._SETTLING * SECOND, _STEP)

    class Seasonal(Process):
        def advance(self, drive: dict[str, float], outside: list[float]) -> None:
            self.now = next(clock)
            season = (self.now - START) / (DAYS * DAY)
            outside[1] += SALTING * season
            outside[4] += WARMING * season
            super().advance(drive, outside)

        def _reverse_osmosis(self, drive: dict[str, float], temperature: float) -> None:
            super()._reverse_osmosis(drive, temperature)
            since = self.now - first
            self.state["FIT401"] += LEAK * (since >= 0 and since % every < LEAK_LASTS)

    first, every = int(LEAKS[0]), int(LEAKS[1] - LEAKS[0])
    with patch.object(simulation, "Process", Seasonal):
        seconds = (TRAINING_DAYS + DAYS) * 86_400
        return simulate(seconds, seed=seed, period=MINUTE, attacks=False).recording


def watch(whole: Recording, config: Config, ways: tuple[str, ...]) -> Iterator[list[Any]]:
    early, late = (
        Recording(whole.time[part], whole.tags, whole.values[part])
        for part in np.split(np.arange(len(whole.time)), [TRAINING_DAYS * DAY // MINUTE])
    )
    first = train(early.rows(config), config)
    for way in ways:
        own = config if way == "frozen" else config.trained_with(strategy=way)
        monitor = Monitor(own, first)
        walk = WalkForward(own, monitor, first)
        steps = list(map(monitor.step, late.inputs()) if way == "frozen" else walk.steps(late))
        for each in walk.retrainings:
            click.echo(
                f"{way}, day {(each.at - START) / DAY:.1f}, {each.cause}: {each.reason}", err=True
            )
        alerts = {alert.id: alert for step in steps for alert in step.alerts}.values()
        opened = np.array([each.detected_at for each in alerts if each.kind == "anomaly"], np.int64)
        during = (opened >= LEAKS[:, None]) & (opened < LEAKS[:, None] + LEAK_LASTS)
        delays = [
            format_duration(opened[hit][0] - start) if hit.any() else "missed"
            for start, hit in zip(LEAKS, during, strict=True)
        ]
        alerting = np.concatenate([step.scores.alerting for step in steps])
        leaking = ((late.time >= LEAKS[:, None]) & (late.time < LEAKS[:, None] + LEAK_LASTS)).any(0)
        yield [
            way,
            f"{during.any(1).sum()} of {len(LEAKS)}",
            delays[0],
            delays[-1],
            int((~during.any(0)).sum()),
            len(alerts) - len(opened),
            f"{alerting[~leaking].mean():.1%}",
            f"{sum(each.promoted for each in walk.retrainings)} of {len(walk.retrainings)}",
        ]


@click.command()
@click.argument("ways", nargs=-1, type=click.Choice(["frozen", "blind", "loe-soft"]))
@click.option("--seed", default=1, show_default=True)
@click.option("--every", default="2d", show_default=True, help="training.retrain_every")
def main(ways: tuple[str, ...], seed: int, every: str) -> None:
    """A leak is caught only by an anomaly that opens during it."""
    torch.set_num_threads(1)
    settings = {"plant": "simulated", "period": "1m", "training": {"retrain_every": every}}
    click.echo(
        "| Model | Leaks caught | First after | Last after | False alerts | Changes and trends "
        "| Normal time in alarm | Promoted |\n" + "|---" * 8 + "|"
    )
    config = Config.model_validate(settings)
    for row in watch(seasonal(seed), config, ways or ("frozen", "blind", "loe-soft")):
        click.echo("| " + " | ".join(map(str, row)) + " |")


if __name__ == "__main__":
    main()
