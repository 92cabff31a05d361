"""Changes and trends in the commands: about the plant, but no alarm."""

from dataclasses import replace

import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.config.routes import Route
from ntlstream.records import Alert
from ntlstream.store import journal, verdicts
from ntlstream.store.database import reading
from ntlstream.store.silences import Scope
from tests.stored import START, commit, firing, made_up_step, resolved, standing


@pytest.fixture
def run(config_path):
    def run(*arguments):
        return CliRunner().invoke(main, [*arguments, "--config", config_path]).output

    return run


@pytest.mark.parametrize("kind", ["change", "trend"])
def test_routes_and_silences_take_one_by_its_kind_or_leading_tag_and_not_as_health(kind):
    alert = standing(kind)
    alert = replace(alert, evidence=(*alert.evidence, *firing(tag="FT201").evidence))
    for named in (kind, "health", "anomaly"):
        assert Route(to=["ops"], kind=named).matches(alert) == (named == kind)
        assert Scope(kind=named).covers(alert) == (named == kind)
    assert [Scope(tag=tag).covers(alert) for tag in ("LT*", "FT*")] == [True, False]


def test_lists_and_explanations_say_how_each_ended(run, intake):
    ended = [resolved(firing("a1"), "settled"), resolved(standing("change"), "accepted")]
    commit(intake, made_up_step(notices=ended))
    _, anomaly, change = run("alerts").splitlines()
    assert (anomaly.split()[1], change.split()[1]) == ("settled", "accepted")
    assert change.endswith("change: LT101 has moved")
    assert "the plant had not gone back" in run("explain", "a1")
    assert "Summary   LT101 has moved" in run("explain", "c1")
    assert "already ended" in run("feedback", "c1", "--false")


def test_open_anomalies_have_their_own_acknowledgements_apart_from_a_trend(run, intake):
    commit(intake, made_up_step(notices=[firing("a1"), firing("a2"), standing("trend")]))
    run("ack", "a2", "--author", "Ann")
    alarms, trends = run("status").split("Changes and trends")
    marks = {line.split()[0]: line for line in alarms.splitlines() if " since " in line}
    assert {name: "by Ann" in line for name, line in marks.items()} == {"a1": False, "a2": True}
    assert "c1  trend since" in trends


def test_no_verdict_on_a_change_hides_a_fault_from_training(run, intake):
    health = Alert.of_health("intake", "no_data", START, "No data.")
    commit(intake, made_up_step([START], notices=[firing("a1"), standing("change"), health]))
    run("feedback", "a1", "--true")
    assert "only recorded" in run("feedback", "c1", "--maintenance")
    assert "is accepted" in run("feedback", "c1", "--false")
    assert "takes no verdict" in run("feedback", health.id, "--false")
    with reading(intake) as db:
        assert [label.verdict for label in verdicts.given(db)] == ["fault"]
        assert verdicts.on_alerts(db) == {"a1": "fault", "c1": "normal"}
        assert journal.entries(db)[-1].action == "accepted"
