"""Stopped time is neither judged nor learned, and a stop that nobody planned alerts."""

import numpy as np
import pytest

from ntlstream.monitor import CONTEXT, Monitor
from ntlstream.records import Rows
from tests.cli.engineer import Engineer, row_of, station
from tests.plants import readings
from tests.stored import activate

LIMITS = "tags:\n  FT101: {limits: [20, 90]}\n  LT101: {limits: [1, 6]}\n"
RUNNING = LIMITS + 'running: {when: "P101 > 0", grace: 10m}\n'


def nightly(days, day=0, trips=()):
    """It stops from 22:00 to 23:40, and its pressure surges as it starts."""
    stops = [(1440 * each + 1320, 1440 * each + 1420) for each in range(days)] + list(trips)
    rows = station(1440 * days, day, stops)
    for _, end in stops:
        rows.values[end : end + 8, 2] += np.linspace(3, 0, 8)
    return rows


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    engineer = Engineer(tmp_path_factory.mktemp("nightly"), RUNNING)
    engineer.train(nightly(3))
    return engineer.model


@pytest.fixture
def engineer(tmp_path, model):
    engineer = Engineer(tmp_path, RUNNING)
    activate(engineer.config, model)
    return engineer


def story(alerts):
    return [
        (row_of(each["detected_at"], 9), each["tags"][0], each["evidence"][0]["reason"])
        for each in alerts
    ]


def test_a_usual_stop_and_its_start_up_are_shown_as_stopped_and_not_learned(engineer, model):
    alerts, scores = engineer.backtest(nightly(1, 9))
    assert alerts == []
    assert np.flatnonzero(scores["status"] == "stopped").tolist() == list(range(1320, 1430))
    assert np.isnan(scores["score"][1320:1430]).all()
    assert model.reference.values[:, 1].min() > 40


def test_a_stop_off_the_timetable_alerts_until_the_plant_runs_again(engineer):
    alerts, scores = engineer.backtest(nightly(1, 9, [(600, 700)]))
    assert story(alerts) == [(600, "P101", "stopped")]
    assert (alerts[0]["severity"], alerts[0]["resolution"]) == ("critical", "recovered")
    assert np.flatnonzero(scores["alerting"]).tolist() == list(range(600, 710))


def test_planned_says_which_stops_are_meant_whatever_the_timetable(engineer):
    engineer.set(RUNNING.replace("grace:", 'planned: "TT101 < 0", grace:'))
    rows = nightly(1, 9, [(600, 700)])
    rows.values[600, 4] = -1
    assert story(engineer.backtest(rows)[0]) == [(1320, "P101", "stopped")]


def test_flow_that_fails_while_the_pump_is_on_alerts(engineer):
    rows = nightly(1, 9)
    rows.values[600:700, 1:3] = 0, 1
    assert story(engineer.backtest(rows)[0]) == [(600, "FT101", "limit")]


def test_a_limit_that_stops_have_kept_to_holds_while_stopped(engineer):
    rows = nightly(1, 9)
    rows.values[1350:1360, 3] = 0.5
    assert story(engineer.backtest(rows)[0]) == [(1350, "LT101", "limit")]


def test_a_lost_condition_does_not_switch_the_monitor_off(engineer):
    rows = nightly(1, 9)[:900]
    rows.values[100:, 0] = np.nan
    rows.values[600:640, 4] += 3
    assert story(engineer.backtest(rows)[0]) == [(600, "TT101", "high")]


def test_the_other_areas_are_judged_while_one_is_stopped(engineer):
    pumps = "".join(f"  {tag}: {{area: pumps}}\n" for tag in ("P101", "FT101", "PT101"))
    engineer.set(f'tags:\n{pumps}areas:\n  pumps: {{running: {{when: "P101 > 0"}}}}')
    assert "Now active" in engineer.train(nightly(3))
    rows = nightly(1, 9, [(600, 700)])
    rows.values[1350:1380, 4] += 3
    alerts, scores = engineer.backtest(rows)
    assert story(alerts) == [(600, "P101", "stopped"), (1350, "TT101", "high")]
    assert [each["area"] for each in alerts] == ["pumps", None]
    assert set(scores["status"][10:]) == {"ok"}


@pytest.mark.parametrize("seed", range(3))
def test_stops_and_trends_do_not_depend_on_batching_or_restores(tmp_path, model, seed):
    config = Engineer(tmp_path, RUNNING.replace("10m", "8h")).config  # longer than the context
    cuts = {600, 601, *np.random.default_rng(seed).integers(1, 6 * 1440, 30).tolist()}
    rows = nightly(6, 9, [(600, 700)])
    rows.values[:, 4] += np.arange(len(rows)) * 0.1 / 1440
    whole, steps, stored = Monitor(config, model).step([readings(rows)]), [], None
    for part in np.split(np.arange(len(rows)), sorted(cuts)):
        monitor = Monitor(config, model)
        if stored:
            monitor.restore(stored, Rows.concat([step.rows for step in steps])[-CONTEXT:])
        steps.append(monitor.step([readings(rows[part])]))
        stored = monitor.snapshot()
    assert (
        np.concatenate([step.scores.status for step in steps]).tolist()
        == whole.scores.status.tolist()
    )
    told = [(each.id, each.revision, each.summary) for step in steps for each in step.notices]
    assert told == [(each.id, each.revision, each.summary) for each in whole.notices]
    assert {each.kind for each in whole.alerts} == {"anomaly", "trend"}


def unread(rows, first, end):
    rows.values[first:end] = np.nan
    return rows


@pytest.mark.parametrize(
    ("rows", "first", "last"),
    [
        (unread(nightly(1, 9, [(600, 700)]), 592, 600), 600, 709),
        (unread(nightly(1, 9, [(600, 700)]), 620, 650), 600, 709),
        (nightly(2, 9, [(1425, 1600)]), 1425, 1609),
        (station(2000, 9, [(1320, 2000)]), 1580, 1999),
    ],
    ids=["after a hole", "with a hole", "as it starts", "never starting again"],
)
def test_a_trip_is_one_alert_however_it_comes(engineer, rows, first, last):
    alerts, scores = engineer.backtest(rows)
    assert story(alerts) == [(first, "P101", "stopped")]
    assert np.flatnonzero(scores["alerting"]).tolist() == list(range(first, last + 1))


def test_a_usual_stop_that_begins_in_a_gap_is_no_trip(engineer):
    rows = nightly(1, 9)
    assert engineer.backtest(rows[(np.arange(1440) < 1000) | (np.arange(1440) > 1400)])[0] == []


def test_on_a_plant_that_only_stops_by_a_fault_any_stop_alerts(tmp_path):
    engineer, trips = Engineer(tmp_path, RUNNING), [(300, 305), (700, 705), (1100, 1105)]
    rows = station(1440, 0, trips)
    assert "any stop alerts" in engineer.train(rows, "--labels", engineer.log(rows, trips))
    alerts = engineer.backtest(station(900, 9, [(700, 705)]))[0]
    assert story(alerts) == [(700, "P101", "stopped")]


def test_an_hourly_plant_that_stops_each_night_is_trained_and_judged_from_its_start(tmp_path):
    def hourly(days, seed):
        rows = station(24 * days, 0, [(24 * day + 14, 24 * day + 24) for day in range(days)], seed)
        return Rows(rows.time[0] + 60 * (rows.time - rows.time[0]), rows.tags, rows.values)

    engineer = Engineer(tmp_path, RUNNING, "1h")
    for seed in (1, 2):
        assert "Now active" in engineer.train(hourly(60, seed))
    assert set(engineer.backtest(hourly(3, 3))[1]["status"][24:]) == {"ok", "stopped"}
