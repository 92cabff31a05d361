"""Daily rounds that go on from the last model, beside one round that trains from nothing.

python -m tools.benchmarks.warm_rounds
"""

import time
from collections import defaultdict
from dataclasses import replace

import click
import numpy as np
import torch

from ntlstream.backtest.metrics import average_precision
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.features.trailing import flags, runs
from ntlstream.records import Flags, Rows
from ntlstream.sources.simulator import simulate
from ntlstream.times import DAY
from ntlstream.training.history.past import Past
from ntlstream.training.history.sampling import reader
from ntlstream.training.networks.examples import fault_unit
from ntlstream.training.networks.faults import sprinkle
from ntlstream.training.retrain import retrain
from ntlstream.training.suite import train
from tools.benchmarks.figures import Figures
from tools.benchmarks.tables import print_table

FIRST_DAYS, TEST_DAYS = 5, 14


def figures(
    bundle: Bundle, config: Config, sizer: Bundle, normal: Rows, attacked: Rows, truth: Flags
) -> Figures:
    """With no baseline, so of the model alone. The `sizer` gives each bundle the same faults."""
    profile, hmm = sizer.ensemble.profile, bundle.hmm(config)

    def loud(score: np.ndarray) -> Flags:
        return flags(np.array(list(hmm.regions(np.nan_to_num(score))), np.int64), len(score))

    added, spans = sprinkle(
        profile.scaler.standardise(normal.values),
        fault_unit(profile),
        profile.residuals.correlation,
        np.random.default_rng(0),
    )
    faulty = replace(normal, values=normal.values + added * profile.scaler.unit)
    on_attacks, on_faults = bundle.score(attacked), loud(bundle.score(faulty))
    announced = loud(on_attacks)
    return {
        "level": hmm.level,
        "false alerts": len(runs(loud(bundle.score(normal)))),
        "attacks caught": float(np.mean([announced[a : b + 1].any() for a, b in runs(truth)])),
        "their AP": average_precision(truth.astype(np.int8), on_attacks) or 0,
        "injected faults caught": float(np.mean([on_faults[a:b].any() for a, b in spans])),
    }


@click.command(help=__doc__)
@click.option("--seeds", default=2, show_default=True)
@click.option("--rounds", default=8, show_default=True)
def main(seeds: int, rounds: int) -> None:
    torch.set_num_threads(1)
    config = Config.model_validate({"plant": "simulated", "period": "1m"})
    table: dict[str, list[Figures]] = defaultdict(list)
    for seed in range(120, 120 + seeds):
        days = FIRST_DAYS + rounds + TEST_DAYS
        rows = simulate(days * 86_400, seed=seed, period=config.period, attacks=False)
        attacks = simulate(TEST_DAYS * 86_400, seed=seed + 50, period=config.period, attacks=True)
        whole, attacked = rows.recording.rows(config), attacks.recording.rows(config)
        start, truth = int(whole.time[0]), attacks.recording.labels_at(attacked.time) == 1
        first = active = train(whole[whole.time < start + FIRST_DAYS * DAY], config)
        for day in range(FIRST_DAYS + 1, FIRST_DAYS + rounds + 1):
            past = Past(reader(whole), whole.tags, start, start + day * DAY - 1, [])
            before, began = active, time.process_time()
            candidate, decision = retrain(config, active, past)
            active = candidate if decision.promoted else active
            click.echo(f"day {day}, {time.process_time() - began:.1f} s: {decision}", err=True)
        cold = retrain(config, replace(before, settings="others"), past)[0]
        for name, bundle in (("warm", active), ("from nothing", cold)):
            later = whole[whole.time > past.last]
            table[name].append(figures(bundle, config, first, later, attacked, truth))
    print_table("simulated", table)


if __name__ == "__main__":
    main()
