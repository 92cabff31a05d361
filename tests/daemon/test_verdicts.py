"""Operators' verdicts reach the monitor of a running daemon."""

import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.store import verdicts
from ntlstream.store.alerts import list_alerts
from ntlstream.store.database import reading
from ntlstream.store.history import read_rows
from tests.plants import small_plant
from tests.receiver import wait_until
from tests.stored import activate


class Stepped:
    """A plant whose flow steps up for good at row 200, and which settles 300 rows later."""

    def __init__(self, fleet, bundle):
        self.fleet, self.rows, self._fed = fleet, small_plant(1200, 1), 0
        self.rows.values[200:, 1] += 4
        fleet.add("a", "alerts: {budget: 1/day, settle_after: 5m}")
        self.config = fleet.config("a")
        activate(self.config, bundle)
        fleet.serve()

    def feed(self, until):
        self.fleet.waiting["a"].append(self.rows[self._fed : until])
        self._fed, last = until, self.rows.time[until - 2]
        wait_until(lambda: last in read_rows(self.config).time, "the rows", 60)

    def alerts(self, kind):
        return [alert for alert in list_alerts(self.config) if alert.kind == kind]

    def run(self, *arguments):
        done = CliRunner().invoke(main, [*arguments, "--config", self.fleet.folder / "a.yaml"])
        assert done.exit_code == 0, done.output
        return done.stdout

    def told(self, alert_id, state):
        def found():
            sent = self.fleet.receiver.accepted
            return [each for each in sent if (each["id"], each["state"]) == (alert_id, state)]

        return wait_until(found, f"{alert_id} {state}", 60)[0]


@pytest.fixture
def plant(fleet, small_bundle):
    return Stepped(fleet, small_bundle)


@pytest.mark.parametrize("running", [True, False])
def test_a_step_settles_into_a_change_that_is_accepted_with_no_new_rows(plant, running):
    plant.feed(800)
    (anomaly,), (change,) = plant.alerts("anomaly"), plant.alerts("change")
    assert "not recovered" in plant.told(anomaly.id, "resolved")["title"]
    assert plant.told(change.id, "firing")["severity"] == "warning"
    wait_until(lambda: "Watching" in plant.run("status"), "the status", 60)
    status = plant.run("status", "--check")
    assert "No alarm is firing." in status
    assert change.summary in status

    if not running:
        plant.fleet.stop()
    assert "at its next start" in plant.run("feedback", change.id, "--false")
    if not running:
        assert plant.alerts("change")[0].state == "firing"
        plant.fleet.serve()
    assert plant.told(change.id, "resolved")["resolution"] == "accepted"
    with reading(plant.config) as db:
        assert (verdicts.given(db), verdicts.last_false_alert(db)) == ([], 0)


def test_a_confirmed_fault_does_not_settle(plant):
    plant.feed(300)
    (anomaly,) = plant.alerts("anomaly")
    plant.fleet.stop()  # a running daemon takes up to a second to see a verdict
    assert "will not settle" in plant.run("feedback", anomaly.id, "--true")
    plant.fleet.serve()
    plant.feed(1200)
    assert [(each.id, each.state) for each in plant.alerts("anomaly")] == [(anomaly.id, "firing")]
    assert not plant.alerts("change")


def test_suspending_a_tag_ends_its_alert_with_no_new_rows(plant):
    plant.feed(300)
    (anomaly,) = plant.alerts("anomaly")
    plant.run("tags", "suspend", anomaly.tags[0], "--for", "1h", "--reason", "a new meter")
    assert plant.told(anomaly.id, "resolved")["resolution"] == "suspended"
    plant.feed(700)
    assert [alert.id for alert in list_alerts(plant.config)] == [anomaly.id]
