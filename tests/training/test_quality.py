"""Floors under what default training achieves, which the linear detector cannot pass alone."""

from dataclasses import replace

import numpy as np
import pytest

from ntlstream.backtest.metrics import average_precision, batadal_s
from ntlstream.config.schema import Config
from ntlstream.detection.ensemble import LINEAR, LNT
from ntlstream.detection.features.trailing import widen
from ntlstream.sources.simulator import simulate
from ntlstream.times import DAY, HOUR, SECOND
from ntlstream.training.suite import train
from tests.plants import watch
from tools.benchmarks import plants

CONFIG = Config.model_validate({"plant": "works", "period": "10s", "training": {"members": [LNT]}})


def simulated(duration, seed, attacks):
    return simulate(duration // SECOND, seed=seed, period=CONFIG.period, attacks=attacks).recording


@pytest.fixture(scope="module")
def bundle():
    return train(simulated(DAY // 2, 100, attacks=False).rows(CONFIG), CONFIG)


@pytest.fixture(scope="module")
def attacked():
    return simulated(DAY, 101, attacks=True)


def judged(recording, score):
    """The labels and scores, less the hour after each attack, in which the plant recovers."""
    labels = recording.labels
    recovering = widen(labels == 1, 1, HOUR // CONFIG.period, np.logical_or) & (labels == 0)
    kept = ~recovering & ~np.isnan(score)
    return labels[kept], score[kept]


def test_lnt_alone_is_loud_on_simulated_attacks_and_quiet_otherwise(bundle, attacked):
    labels, ddcl = judged(attacked, watch(CONFIG, bundle, attacked.rows(CONFIG)).scores.ddcl)
    assert average_precision(labels, ddcl) > 0.85
    assert ddcl[labels == 0].mean() < 1.5
    assert ddcl[labels == 1].mean() > 6


@pytest.mark.usefixtures("public_data")
def test_batadals_tuning_attacks_are_caught_and_ranked_better_for_lnt():
    case = plants.batadal("dataset04")
    bundle = train(case.training, case.config.trained_with(members=[LNT]))
    run = plants.run(case.config, bundle, case.tests["dataset04"])
    assert batadal_s(run.labels, run.alerting) >= 0.9
    assert average_precision(run.labels, np.nan_to_num(run.ddcl)) >= 0.8
    rows = case.tests["dataset04"].rows(case.config)
    linear = replace(bundle, ensemble=replace(bundle.ensemble, weights={LINEAR: 1}))
    with_it, without = (
        average_precision(run.labels, np.nan_to_num(each.score(rows))) for each in (bundle, linear)
    )
    assert with_it > without + 0.005
