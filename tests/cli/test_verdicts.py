"""A verdict teaches what it was given for, nothing else, and can be taken back."""

import numpy as np
import pytest

from ntlstream.records import Label, taken_back
from ntlstream.store import registry, verdicts
from ntlstream.store.database import reading
from tests.cli.engineer import Engineer, row_of, station, with_column
from tests.stored import activate


def with_standby(rows, *spans):
    """A second pump, which adds to the flow and the pressure."""
    rows = with_column(rows, "P102", np.zeros(len(rows)))
    for first, end in spans:
        rows.values[first:end] += [0, 20, 2, 0, 0, 1]
    return rows


def overfilled(rows, first):
    rows.values[first : first + 40, 3] += 1.2
    return rows


@pytest.fixture(scope="module")
def first_model(tmp_path_factory):
    engineer = Engineer(tmp_path_factory.mktemp("first"))
    engineer.train(with_standby(station(1440)))
    return engineer.model


@pytest.fixture
def engineer(tmp_path, first_model):
    engineer = Engineer(tmp_path)
    activate(engineer.config, first_model)
    return engineer


def leads(alerts):
    return [(row_of(each["detected_at"], 9), each["tags"][0]) for each in alerts]


@pytest.mark.parametrize("joins", [False, True])
def test_false_on_a_standby_run_does_not_cover_the_overfill_under_it(engineer, joins):
    rows = overfilled(with_standby(station(1440, 1), (300, 700)), 310 if joins else 600)
    standby, *others = engineer.live(rows)
    assert ("LT101" in standby.tags, len(others)) == (joins, 1 - joins)
    only = [word for tag in standby.tags if tag != "LT101" for word in ("--tag", tag)]
    assert "LT101" not in engineer.run("feedback", standby.id, "--false", *only * joins)
    assert "Now active" in engineer.run("train")

    later = overfilled(overfilled(with_standby(station(1000, 9), (100, 500)), 300), 800)
    found = leads(engineer.backtest(later)[0])
    assert [(row // 5 * 5, tag) for row, tag in found] == [(300, "LT101"), (800, "LT101")]


def test_a_short_standby_run_that_was_marked_false_is_quiet_from_then_on(engineer):
    (alert,) = engineer.live(with_standby(station(1440, 1), (500, 512)))
    engineer.run("feedback", alert.id, "--false")
    assert "Now active" in engineer.run("train")
    runs = [(200, 212), (530, 542), (860, 868), (1190, 1220)]
    assert engineer.backtest(with_standby(station(1440, 9), *runs))[0] == []


def test_a_model_that_learned_a_verdict_is_replaced_when_it_is_corrected(engineer, first_model):
    (alert,) = engineer.live(overfilled(with_standby(station(1440, 1)), 500))
    again = overfilled(with_standby(station(600, 9)), 300)
    engineer.run("feedback", alert.id, "--false")
    engineer.run("train")
    misled = engineer.model.version
    assert engineer.backtest(again)[0] == []

    with reading(engineer.config) as db:
        asked = verdicts.last_false_alert(db)
    assert f"{first_model.version} is active again" in engineer.run("feedback", alert.id, "--true")
    assert leads(engineer.backtest(again)[0]) == [(300, "LT101")]
    with reading(engineer.config) as db:  # which the daemon retrains on
        assert verdicts.last_false_alert(db) > asked

    activate(
        engineer.config, registry.load_bundle(engineer.config, misled)
    )  # as if it were the first
    assert "taken back" in engineer.run("train")
    assert leads(engineer.backtest(again)[0]) == [(300, "LT101")]


def test_narrowing_a_verdict_takes_the_rest_of_it_back():
    vouched = [(10, 20, ["P102", "LT101"])]
    assert not taken_back(vouched, [], [Label(10, 20, "normal", ("LT101", "P102"))])
    assert taken_back(vouched, [], [Label(10, 20, "normal", ("P102",))])


def test_a_tag_that_the_alert_does_not_show_is_refused(engineer):
    (alert,) = engineer.live(with_standby(station(300, 1), (100, 112)))
    said = engineer.run("feedback", alert.id, "--false", "--tag", "TT101", status=1)
    assert 'does not show "TT101"' in said
    assert "goes with" in engineer.run("feedback", alert.id, "--true", "--tag", "P102", status=1)


def test_maintenance_has_an_end_and_can_be_called_off(engineer):
    span = "--from", "2090-01-01", "--to"
    assert "at most 30d" in engineer.run("feedback", "--maintenance", *span, "2091-01-01", status=1)
    engineer.run("feedback", "--maintenance", *span, "2090-01-03")
    assert "No verdict" in engineer.run("feedback", "--withdraw", *span, "2090-01-02", status=1)
    engineer.run("feedback", "--withdraw", *span, "2090-01-03")
    with reading(engineer.config) as db:
        assert verdicts.given(db) == []
