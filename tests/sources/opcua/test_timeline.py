"""Stamps that are old, absent or wrong. Times are seconds from now."""

from datetime import UTC, datetime

import pytest
from asyncua import ua

from ntlstream.config.schema import Config
from ntlstream.sources.opcua.timeline import Reported, Timeline, reported
from ntlstream.times import SECOND, to_datetime
from tests.messages import T0

CONFIG = Config(plant="p", period="1s", source={"opcua": {"url": "opc.tcp://h", "folder": "F"}})
YEAR = 365 * 86_400


def at(second):
    return None if second is None else (T0 + second) * SECOND


def said(*values):
    return [Reported(at(second), tag, value) for second, tag, value in values]


def shown(changes):
    return [(time / SECOND - T0, tag, value) for time, tag, value in changes]


@pytest.fixture
def timeline():
    timeline = Timeline(CONFIG, [])
    first = timeline.begin(said((0, "a", 1), (0, "b", 1)), [], at(0))
    timeline.from_the_past(first, at(0))
    return timeline


@pytest.mark.parametrize(
    ("first", "later", "begins"),
    [
        ([(-YEAR, "a", 1), (-1, "b", 1)], [(0, "b", 2)], -1),
        ([(-YEAR, "a", 1), (None, "b", 1)], [], 0),
        ([(-YEAR, "a", 1), (-YEAR, "b", 1)], [(1 - YEAR, "b", 2)], -YEAR),  # a recording
        ([(0, "a", 1), (0, "b", 1)], [(-YEAR, "b", 2)], -YEAR),  # one into a fresh server
    ],
)
def test_first_values_are_current_however_old_their_stamps(first, later, begins):
    timeline = Timeline(CONFIG, [])
    values = timeline.begin(said(*first), said(*later), at(0))
    assert shown(timeline.from_the_past(values, at(0))) == [(begins, "a", 1), (begins, "b", 1)]


def test_a_new_status_under_an_old_stamp_counts_from_its_arrival(timeline):
    assert shown(timeline.as_they_happen(said((0, "a", "bad")), at(50))) == [(50, "a", "bad")]
    assert shown(timeline.as_they_happen(said((None, "a", 2)), at(60))) == [(60, "a", 2)]


def test_what_is_known_is_not_taken_again_after_a_restart(timeline):
    note = timeline.take_note()
    timeline.as_they_happen(said((5, "a", 2)), at(5))
    for notes in ([note, timeline.take_note()], [timeline.summary()]):
        again = Timeline(CONFIG, notes).from_the_past(said((5, "a", 2), (0, "b", 1)), at(99))
        assert again == []


def test_history_does_not_restate_a_value_for_rows_that_have_it(timeline):
    timeline.as_they_happen(said((5, "a", 2)), at(5))
    samples = said((4, "b", 1), (5, "b", 7), (6, "b", 7))
    assert shown(timeline.from_the_past(samples, at(9))) == [(5, "b", 7), (6, "b", 7)]


def test_keep_alives_follow_a_plant_clock_that_is_an_hour_behind():
    timeline = Timeline(CONFIG, [])
    timeline.begin([], changes := said((-3600, "a", 1)), at(0))
    timeline.as_they_happen(changes, at(0))
    assert [timeline.keep_alives(at(second)) for second in (10, 70)] == [[], [at(68 - 3600)]]


def test_a_stray_stamp_does_not_lead_the_keep_alives_astray(timeline):
    timeline.as_they_happen(said((1800, "a", 2)), at(1))
    timeline.as_they_happen(said((2, "b", 2), (YEAR, "a", 3)), at(2))
    assert timeline.keep_alives(at(100)) == [at(98)]
    assert timeline.keep_alives(at(1000)) == [at(398), at(998)]


@pytest.mark.parametrize(
    ("source", "server", "by_server", "taken"),
    [
        (1, 2, False, 1),
        (1, 2, True, 2),
        (None, 2, False, 2),
        (-T0, 2, False, 2),
        (7900 * YEAR, 2, False, 2),
        (None, None, False, None),
    ],
)
def test_the_servers_stamp_stands_in_for_one_that_is_absent_or_unset(
    source, server, by_server, taken
):
    stamps = [each if each is None else to_datetime(at(each)) for each in (source, server)]
    assert reported("a", ua.DataValue(1.0, ua.StatusCode(), *stamps), by_server).stamp == at(taken)


@pytest.mark.parametrize(
    ("value", "status", "taken"),
    [
        (True, "Good", 1),
        (2.5, "GoodLocalOverride", 2.5),
        (2.5, "UncertainLastUsableValue", "bad"),
        (float("nan"), "Good", "bad"),
        ("Running", "Good", "Running"),
        ([1.0], "Good", "not read: list"),
        (datetime.now(UTC), "Good", "not read: datetime"),
    ],
)
def test_only_a_good_status_gives_a_value(value, status, taken):
    data = ua.DataValue(value, ua.StatusCode(getattr(ua.StatusCodes, status)))
    assert reported("a", data, by_server=False).value == taken
