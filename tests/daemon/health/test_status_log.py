from dataclasses import replace

import numpy as np
import pytest
from structlog.testing import capture_logs

from ntlstream.daemon.health.plant_health import PlantHealth
from ntlstream.daemon.plant.worker import Progress
from ntlstream.records import Rejection, Status
from ntlstream.times import HOUR, SECOND
from tests.clocks import ManualClock
from tests.stored import START, made_up_step


class Timed:
    def __init__(self, config):
        self._clock = ManualClock()
        self._health = PlantHealth(config, self._clock)

    def at(self, second):
        """The plant's health, that many seconds after its start."""
        self._clock.advance(second - self._clock.monotonic())
        return self._health


@pytest.fixture
def logs():
    with capture_logs() as logs:
        yield logs


def row(second, **more):
    return made_up_step([START + second * SECOND], **more)


def progress(*steps):
    return Progress(list(steps), True, "m1", ("a", "b"))


def warnings(logs):
    return [log for log in logs if log["log_level"] == "warning"]


def test_a_healthy_hour_gives_a_status_line_every_five_minutes_and_no_warning(intake, logs):
    health = Timed(intake)
    for second in range(3600):
        health.at(second).record(progress(row(second)))
    assert [(log["event"], log["status"]) for log in logs] == [("status", "ok")] * 12
    assert logs[-1]["new_rows"] == 300


def test_silence_is_warned_of_until_data_returns_even_if_the_worker_hangs(intake, logs):
    health = Timed(intake)
    health.at(0).record(progress(row(0)))
    for second in range(5, 400, 5):
        health.at(second).check()
    assert [log["silent_for"] for log in warnings(logs)] == ["1m 5s", "6m 5s"]
    assert [log["status"] for log in logs if "status" in log] == ["ok", "stalled"]
    health.at(400).record(progress(row(400)))
    assert logs[-1]["event"] == "data is arriving again"


def test_an_hourly_plant_is_not_silent_between_its_rows(intake, logs):
    health = Timed(intake.model_copy(update={"period": HOUR}))
    health.at(0).record(progress(row(0)))
    health.at(3700).check()
    assert warnings(logs) == []
    health.at(4 * 3600).check()
    assert len(warnings(logs)) == 1


def test_rejections_are_warned_of_at_once_and_then_summed_up(intake, logs):
    health = Timed(intake)
    for second in range(301):
        step = row(second, rejections=[Rejection("p", "late", "2m late", 2)])
        health.at(second).record(progress(step))
    assert [log["late"] for log in warnings(logs)] == [2, 600]


def test_stale_rows_and_dead_tags_are_named(intake, logs):
    step = row(0)
    step.rows.values[0, 1] = np.nan
    stale = replace(step.scores, status=np.array([Status.STALE], np.uint8))
    Timed(intake).at(1).record(progress(replace(step, scores=stale)))
    unscored, dead = warnings(logs)
    assert (unscored["rows"], dead["tags"]) == (1, ["b"])
    assert (logs[-1]["status"], logs[-1]["score"]) == ("stale", None)
