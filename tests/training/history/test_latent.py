import numpy as np
import pytest

from ntlstream.config.schema import Config
from ntlstream.records import Label
from ntlstream.sources.simulator import simulate
from ntlstream.times import SECOND
from ntlstream.training.history import latent
from ntlstream.training.history.prepared import History
from ntlstream.training.suite import train
from tests.plants import small_plant, watch

CONFIG = Config.model_validate({"plant": "tank", "period": "1s", "training": {"members": ["lnt"]}})
LEAKS = [slice(start, start + length) for start, length in ((300, 30), (1000, 50), (1700, 20))]


def leaking(spans=LEAKS, size=0.8):
    rows, truth = small_plant(2000, 0), np.zeros(2000, bool)
    for span in spans:
        rows.values[span, 2] -= size
        truth[span] = True
    return rows, truth


def seeded(rows, labels=(), share=0.05):
    return latent.seed(History.prepare(rows, CONFIG, labels), CONFIG.period, share)


def test_the_labels_are_the_faults_regions():
    rows, truth = leaking()
    found = seeded(rows)
    assert found[truth].mean() > 0.95
    assert found[~truth].mean() < 0.01


def test_clean_history_gets_no_label_whatever_the_contamination():
    assert not seeded(small_plant(2000, 0), share=0.3).any()


def test_the_longest_of_many_normal_pauses_gets_no_label():
    day = simulate(86_400, seed=100, period=10 * SECOND, attacks=False).recording
    config = Config.model_validate({"plant": "simulated", "period": "10s"})
    assert not latent.seed(History.prepare(day.rows(config), config, ()), config.period, 0.05).any()


def test_the_contamination_is_an_upper_limit():
    rows, _ = leaking()
    assert 0 < seeded(rows, share=0.005).sum() < 70
    assert not seeded(rows, share=0).any()


def test_a_rare_routine_is_learned_as_normal():
    rows = small_plant(4000, 0).with_tags(("level", "flow", "pressure", "pump", "backwash"))
    rows.values[:, 4] = np.arange(4000) % 1000 >= 975
    rows.values[:, 2] += rows.values[:, 4]
    assert not seeded(rows).any()


def test_a_verdict_on_part_of_a_region_holds_for_all_of_it():
    rows, _ = leaking()
    found = seeded(rows, [Label(rows.time[1020], rows.time[1030], "normal")])
    assert not found[LEAKS[1]].any()
    found = seeded(rows, [Label(rows.time[1710], rows.time[1712], "fault")], share=0.005)
    assert found[1702:1710].all()


@pytest.mark.parametrize("strategy", ["loe-hard", "loe-soft", "refine", "blind"])
def test_only_blind_training_learns_a_fault_as_normal(strategy):
    later = small_plant(800, 1)
    later.values[500:540, 2] -= 0.8
    bundle = train(leaking()[0], CONFIG.trained_with(strategy=strategy))
    alerts = watch(CONFIG, bundle, later).alerts
    assert len(alerts) == (strategy != "blind")
    assert len(bundle.origin.faults) == 3 * (strategy != "blind")
