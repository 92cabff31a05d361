import numpy as np
import pytest

from ntlstream.config.schema import Config
from ntlstream.records import Scores
from ntlstream.times import SECOND
from ntlstream.training.schedule import Schedule
from tests.plants import small_plant, watch


def new_schedule(every="1d"):
    settings = {"plant": "tank", "period": "1s", "training": {"retrain_every": every}}
    return Schedule(Config.model_validate(settings), 0)


def feed(schedule, rows, usual=0.3, *, alerting=False, spikes=False):
    """Scores whose median is about `usual`."""
    score = usual * np.random.default_rng(0).lognormal(0, 0.4, rows)
    score[::10] += 30 * spikes
    time, flags = schedule.newest + SECOND * np.arange(1, rows + 1), np.full(rows, alerting)
    schedule.record(Scores(time, score, score, flags, np.zeros(rows, np.uint8), "v"))
    return schedule


@pytest.mark.parametrize("usual", [0.2, 0.8, 1.4])
def test_a_steady_plant_is_due_on_schedule_whatever_its_usual_score(usual):
    schedule = feed(new_schedule(), 86_399, usual)
    assert schedule.due is None
    assert feed(schedule, 1, usual).due == "schedule"


@pytest.mark.parametrize("usual", [0.2, 0.8, 1.4])
@pytest.mark.parametrize(("rise", "due"), [(0.4, None), (1.0, "drift")])
def test_drift_is_a_rise_from_the_plants_own_usual_score(usual, rise, due):
    schedule = feed(new_schedule(), 2_000, usual)
    assert feed(schedule, 20_000, usual + rise).due == due


def test_a_model_that_scores_high_from_its_start_has_drifted():
    assert feed(new_schedule(), 20_000, 2.5).due == "drift"


def test_drift_waits_for_an_eighth_of_the_schedule():
    schedule = feed(new_schedule(), 10_799, 3)
    assert schedule.due is None
    assert feed(schedule, 1, 3).due == "drift"


@pytest.mark.parametrize(
    "trouble", [{"usual": 20, "alerting": True}, {"spikes": True}, {"usual": np.nan}]
)
def test_alerts_spikes_and_blind_time_are_no_drift(trouble):
    assert feed(feed(new_schedule(), 2_000), 20_000, **trouble).due is None


def test_never_means_neither_on_schedule_nor_on_drift():
    assert feed(new_schedule("never"), 200_000, 3).due is None


def test_a_training_starts_the_wait_and_the_usual_score_afresh():
    schedule = feed(feed(new_schedule(), 2_000, 0.2), 20_000, 1.3)
    assert schedule.due == "drift"
    schedule.restart(schedule.newest)
    assert feed(schedule, 20_000, 1.3).due is None


@pytest.mark.parametrize(("drift", "due"), [(0, None), (0.1, "drift")])
def test_a_real_models_scores_drift_when_a_sensor_does(quick_config, quick_bundle, drift, due):
    rows = small_plant(12_000, 1)
    rows.values[2000:, 2] += np.linspace(0, drift, 10_000)
    schedule, step = Schedule(quick_config, None), watch(quick_config, quick_bundle, rows)
    schedule.record(step.scores)
    assert schedule.due == due
