import numpy as np
import pytest

from ntlstream.config.schema import Config
from ntlstream.records import Scores
from ntlstream.times import SECOND
from ntlstream.training.schedule import Schedule


def fed(rows, shift=0, alerting=False, every="1d"):
    config = Config.model_validate(
        {"plant": "tank", "period": "1s", "training": {"retrain_every": every}}
    )
    score = -np.log10(np.random.default_rng(0).random(rows)) + shift
    schedule = Schedule(config, 0)
    flags = np.full(rows, alerting)
    schedule.record(Scores(SECOND * np.arange(1, rows + 1), score, score, flags, flags, "v"))
    return schedule


@pytest.mark.parametrize(
    ("arguments", "due"),
    [
        ((86_399,), None),
        ((86_400,), "schedule"),
        ((20_000, 1.5), "drift"),
        ((5_000, 1.5), None),
        ((20_000, 50, True), None),
        ((200_000, 1.5, False, "never"), None),
    ],
)
def test_it_is_due_on_schedule_or_on_drift_outside_alerts(arguments, due):
    assert fed(*arguments).due == due


def test_a_training_starts_the_wait_afresh():
    schedule = fed(90_000, 1.5)
    schedule.restart(schedule.newest)
    assert schedule.due is None
