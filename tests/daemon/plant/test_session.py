"""Turns that a test gives, on a clock that it moves."""

from contextlib import ExitStack

import pytest

from ntlstream.config.schema import Config
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.session import Session
from ntlstream.sources.source import Batch
from ntlstream.store import alerts, history, suspensions
from ntlstream.store.database import writing
from ntlstream.times import HOUR
from tests.clocks import ManualClock
from tests.plants import readings, small_plant


class Plant:
    """It is its own source, and sends a row in each turn."""

    def __init__(self, config, db, fleet_size=None):
        self.config, self.clock, self.caught_up = config, ManualClock(), True
        self._rows, self.sent, self.reported, self.commits = small_plant(300, 0), 0, 0, 0
        runtime = Runtime(self.clock, fleet_size=fleet_size)
        self.session = Session(config, db, self._report, (), runtime, False)
        self.session.source = self

    def poll(self, timeout):
        rows, self.sent = self._rows[self.sent : self.sent + 1], self.sent + 1
        return Batch([readings(rows)], [], {"p": self.sent}, self.caught_up)

    def committed(self, positions):
        self.commits += 1

    def _report(self, progress):
        self.reported += sum(len(step.rows) for step in progress.steps)
        assert len(history.read_rows(self.config)) == self.reported

    def turn(self, after):
        self.clock.advance(after)
        for phase in self.session.phases:
            phase()
        return self.session.commit()


@pytest.fixture
def plant(intake):
    with ExitStack() as stack:
        yield Plant(intake, stack.enter_context(writing(intake)))


def test_rows_that_come_unevenly_at_one_hertz_are_each_committed_at_once(plant):
    for gap in [1, 1.3, 0.7, 1, 1.45, 0.55, 1, 1] * 2:
        plant.turn(gap)
    assert plant.commits == plant.sent


def test_faster_rows_share_a_commit_and_none_waits_a_second(plant):
    for _ in range(200):
        commits, rest = plant.commits, plant.turn(0.05)
        assert plant.commits > commits or 0 < rest < 1
    assert 10 <= plant.commits <= 13
    plant.session.stopping = True
    assert plant.turn(0) is None
    assert plant.reported >= 199


def test_a_backlog_is_due_again_at_once(plant):
    assert plant.turn(1) > 0
    plant.caught_up = False
    assert [plant.turn(0), plant.turn(1)] == [0, 0]


def test_a_suspension_and_its_end_each_bring_the_next_turn_forward(plant, monkeypatch):
    assert plant.turn(1) > 0
    made = suspensions.suspend(plant.config, "a", HOUR, "ann", "repair")
    assert [plant.turn(1) == 0 for _ in range(2)] == [True, False]
    for module in ("daemon.plant.session", "store.suspensions"):
        monkeypatch.setattr(f"ntlstream.{module}.now", lambda: made.ends_at)
    assert [plant.turn(1) == 0 for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("source", "fleet_size", "calm_rows_are_synced"),
    [
        ({"kafka": {"bootstrap_servers": ["unused:1"], "topics": ["t"]}}, 2, False),
        ({"kafka": {"bootstrap_servers": ["unused:1"], "topics": ["t"]}}, None, True),
        ({"mqtt": {"host": "unused", "topics": ["t"]}}, 2, True),
    ],
)
def test_only_what_kafka_can_give_a_fleet_again_may_be_undone_by_a_power_cut(
    tmp_path, source, fleet_size, calm_rows_are_synced
):
    settings = {"source": source | {"lateness": "0s"}, "tags": {"level": {"limits": [None, 1e3]}}}
    config = Config.model_validate({"plant": "a", "period": "1s", "state_dir": tmp_path} | settings)
    with writing(config) as db:
        plant, synced = Plant(config, db, fleet_size), []
        plant._rows.values[5:, 0] = 2e3
        while not alerts.firing(db):
            plant.turn(1)
            synced.append(db.execute("PRAGMA synchronous").fetchone() == (2,))
        assert (set(synced[:-1]), synced[-1]) == ({calm_rows_are_synced}, True)
        assert db.execute("PRAGMA wal_autocheckpoint").fetchone() == (4000,)
        plant.turn(1)
        assert db.execute("PRAGMA wal_autocheckpoint").fetchone() == (1000,)
        plant.session.stopping = True
        plant.turn(1)
        assert db.execute("PRAGMA synchronous").fetchone() == (2,)
