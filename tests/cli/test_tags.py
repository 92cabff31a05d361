"""Roles, kinds and calculated tags, and taking a tag out of service."""

import json

import numpy as np
import pytest

from ntlstream.monitor import Monitor
from ntlstream.store import suspensions
from ntlstream.store.database import reading, writing
from ntlstream.times import DAY
from tests.cli.engineer import Engineer, row_of, station, with_column
from tests.plants import readings
from tests.stored import activate

SETTINGS = """
tags:
  T_AIR: {role: input, limits: [null, 60]}
  VANE: {kind: angle}
  STEP: {kind: state}
  DP: {unit: bar, area: intake}
calculated:
  DP: PT101 - FT101 / 10
"""


def described(rows, day=0):
    rows, rng = station(rows, day), np.random.default_rng(day)
    rows = with_column(rows, "T_AIR", rng.normal(20, 1, len(rows)))
    rows = with_column(rows, "VANE", rng.normal(348, 3, len(rows)) % 360)
    return with_column(rows, "STEP", np.arange(len(rows)) // 5 % 12 * 10)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    engineer = Engineer(tmp_path_factory.mktemp("described"), SETTINGS)
    engineer.train(described(2000))
    return engineer.model


@pytest.fixture
def engineer(tmp_path, model):
    engineer = Engineer(tmp_path, SETTINGS)
    activate(engineer.config, model)
    return engineer


def story(engineer, rows):
    return [
        (row_of(each["detected_at"], 9) // 10 * 10, each["tags"][0], each["evidence"][0]["reason"])
        for each in engineer.backtest(rows)[0]
    ]


def test_an_input_is_judged_only_by_its_limits(engineer):
    rows = described(600, 9)
    rows.values[100:200, 5] += 15
    rows.values[400:420, 5] = 70
    assert story(engineer, rows) == [(400, "T_AIR", "limit")]


def test_an_angle_may_pass_north_but_not_swing_round(engineer):
    rows = described(600, 9)
    rows.values[100:400:50, 6] = 0.2
    rows.values[400:440, 6] = (rows.values[400:440, 6] + 90) % 360
    assert story(engineer, rows) == [(400, "VANE", "high")]


def test_a_declared_state_may_have_many_values_and_a_new_one_alerts(engineer):
    rows = described(600, 9)
    rows.values[300:305, 7] = 1
    assert story(engineer, rows) == [(300, "STEP", "new_state")]


def test_a_calculated_tag_is_watched_like_any_other_and_its_alert_has_its_area(engineer):
    engineer.set(SETTINGS.replace("unit: bar,", "unit: bar, limits: [null, 1.5],"))
    rows = described(300, 9)
    rows.values[100:130, 2] += 1
    (alert,), _ = engineer.backtest(rows)
    assert (alert["tags"][0], alert["area"]) == ("DP", "intake")
    assert alert["evidence"][0]["value"] == pytest.approx(2, abs=0.2)


def test_a_misspelt_name_in_a_formula_is_refused(engineer):
    engineer.set("running: {when: P-101 > 0}")
    said = engineer.run("train", engineer.file(station(500)), status=1)
    assert 'running.when reads "P"' in said


def test_a_changed_formula_raises_nothing_and_cannot_be_dropped(engineer):
    engineer.set(SETTINGS.replace("/ 10", "/ 5"))
    assert story(engineer, described(300, 9)) == []
    assert "is in calculated.DP" in engineer.run("train", "--drop", "DP", status=1)


def test_making_a_tag_an_input_passes_the_gate_despite_its_alerts(engineer):
    rows = described(1500, 9)
    rows.values[300:340, 4] += 3
    assert [each.severity for each in engineer.live(rows)] == ["critical"]
    engineer.set(SETTINGS.replace("tags:", "tags:\n  TT101: {role: input}"))
    assert "Now active" in engineer.run("train")


def listed(engineer):
    return {
        each["tag"]: each
        for each in map(json.loads, engineer.run("tags", "list", "--json").splitlines())
    }


def test_the_list_gives_each_tags_kind_health_and_drift(engineer):
    rows = described(6000, 9)
    rows.values[:, 4] += np.arange(6000) * 0.1 / 1440
    rows.values[-20:, 6] = np.nan
    engineer.live(rows)
    engineer.run("tags", "suspend", "PT101", "--for", "2d", "--reason", "leaks", "--author", "ann")
    tags = listed(engineer)
    assert {tag: (each["kind"], each["health"]) for tag, each in tags.items()} == {
        "P101": ("constant", "ok"),
        "FT101": ("analogue", "ok"),
        "PT101": ("analogue", "suspended"),
        "LT101": ("analogue", "ok"),
        "TT101": ("analogue", "drifting"),
        "T_AIR": ("analogue", "ok"),
        "VANE": ("angle", "no_reading"),
        "STEP": ("state", "ok"),
        "DP": ("analogue", "suspended"),
    }
    assert tags["TT101"]["drift"] == pytest.approx(0.41, rel=0.25)
    assert "by ann: leaks" in engineer.run("tags", "list")
    engineer.run("tags", "resume", "PT101")
    assert listed(engineer)["DP"]["health"] == "ok"
    assert "is not suspended" in engineer.run("tags", "resume", "PT101", status=1)
    arguments = "tags", "suspend", "PT10", "--for", "1h", "--reason", "x"
    assert 'Did you mean "PT101"' in engineer.run(*arguments, status=1)


def test_suspending_ends_a_tags_alert_at_once_and_hides_no_other_fault(engineer, model):
    rows, monitor = described(900, 9), Monitor(engineer.config, model)
    rows.values[50:600, 4] = 99
    rows.values[300:330, 1] += 8
    rows.values[800:830, 4] += 3
    (alert,) = monitor.step([readings(rows[:100])]).alerts
    monitor.suspended = ["TT101"]
    (ended,) = monitor.step([]).notices
    assert (ended.id, ended.resolution) == (alert.id, "suspended")
    (other,) = monitor.step([readings(rows[100:610])]).alerts
    assert (other.started_at, "TT101" in other.tags) == (rows.time[300], False)
    monitor.suspended = []
    (again,) = monitor.step([readings(rows[610:])]).alerts
    assert (again.started_at, again.tags[0]) == (rows.time[800], "TT101")


def test_what_a_tag_read_while_suspended_is_not_learned(engineer, monkeypatch):
    rows = described(1500, 9)
    rows.values[500:900, 4] += np.random.default_rng(0).normal(0, 0.15, 400)
    engineer.live(rows[:500])
    engineer.run("tags", "suspend", "TT101", "--for", "1h", "--reason", "loose wire")
    engineer.live(rows[500:900])
    later = suspensions.now() + DAY
    monkeypatch.setattr(suspensions, "now", lambda: later)
    with writing(engineer.config) as db:
        suspensions.end_expired(db)
    engineer.live(rows[900:])
    with reading(engineer.config) as db:
        assert suspensions.in_force(db) == {}
    assert "Now active" in engineer.run("train")
    memory = engineer.model.memory
    unread = memory.time[np.isnan(memory.values[:, memory.tags.index("TT101")])]
    assert len(unread)
    assert set(unread) == set(rows.time[499:900]) & set(memory.time)
