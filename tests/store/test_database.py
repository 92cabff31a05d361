import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from threading import Barrier

import pytest

from ntlstream.errors import UserError
from ntlstream.records import Rejection
from ntlstream.store import (
    alerts,
    database,
    history,
    locks,
    migrations,
    outbox,
    registry,
    rejections,
    state,
)
from ntlstream.store.database import StoreError, check_writable, reading, transaction, writing
from ntlstream.times import MINUTE, SECOND
from tests.store.releases import contents
from tests.stored import START, commit, firing, made_up_step, resolved


def test_reading_creates_and_changes_nothing(intake):
    assert alerts.list_alerts(intake) == []
    assert len(history.read_rows(intake)) == len(history.read_scores(intake)) == 0
    with pytest.raises(UserError, match="ntlstream train"):
        registry.active_bundle(intake)
    assert not intake.state_dir.exists()

    commit(intake, made_up_step([START]))
    before = contents(intake.state_dir)
    assert len(history.read_rows(intake)) == 1
    assert contents(intake.state_dir) == before


def test_commits_are_durable(intake):
    with writing(intake) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        assert db.execute("PRAGMA synchronous").fetchone() == (2,)


def test_the_folder_may_have_any_name(intake, tmp_path):
    odd = intake.model_copy(update={"state_dir": tmp_path / "50% of #1? é"})
    commit(odd, made_up_step([START]))
    assert (odd.state_dir / "state.db").exists()
    assert len(history.read_rows(odd)) == 1


@pytest.mark.parametrize("opening", [reading, writing])
@pytest.mark.parametrize(
    ("change", "message"),
    [({"plant": "other"}, '"intake", not "other"'), ({"period": MINUTE}, "period 1s, not 1m")],
)
def test_state_belongs_to_one_plant_and_period(intake, opening, change, message):
    commit(intake)
    with pytest.raises(UserError, match=message), opening(intake.model_copy(update=change)):
        pass


@pytest.mark.parametrize("opening", [reading, writing])
def test_a_newer_format_or_another_kind_of_file_is_refused_untouched(intake, opening):
    commit(intake)
    path = intake.state_dir / "state.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {migrations.latest_format() + 1}")
    for content, message in (path.read_bytes(), "newer ntlstream"), (b"text " * 99, "backup"):
        path.write_bytes(content)
        with pytest.raises(UserError, match=message), opening(intake):
            pass
        assert path.read_bytes() == content


def test_a_state_folder_that_is_a_file_is_refused_early(intake):
    intake.state_dir.touch()
    with pytest.raises(UserError, match="state_dir"):
        check_writable(intake)


def test_several_writers_may_make_the_state_at_once(intake, tmp_path):
    together = Barrier(4)

    def start(config):
        together.wait()
        with writing(config) as db:
            return db.execute("SELECT count(*) FROM plant").fetchone()

    with ThreadPoolExecutor(4) as pool:
        for attempt in range(30):
            config = intake.model_copy(update={"state_dir": tmp_path / str(attempt)})
            assert list(pool.map(start, [config] * 4)) == [(1,)] * 4


def test_no_write_begins_until_a_commit_has_returned_with_its_checkpoint(intake, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    outcomes = []

    class Watched(sqlite3.Connection):
        def __exit__(self, *error):
            super().__exit__(*error)  # the commit, which lets go of SQLite's own lock
            with pytest.raises(StoreError) as refusal, writing(intake) as other, transaction(other):
                pass
            outcomes.append(str(refusal.value))

    commit(intake)
    path = intake.state_dir / "state.db"
    with closing(sqlite3.connect(path, factory=Watched, isolation_level=None)) as db:
        with transaction(db):
            db.execute("DELETE FROM checkpoint")
        assert "database is locked. Check that its disk" in outcomes[0]
    commit(intake)


def test_one_daemon_at_a_time(intake):
    with (
        locks.sole_daemon(intake),
        pytest.raises(UserError, match="already serving"),
        locks.sole_daemon(intake),
    ):
        pass
    with locks.sole_daemon(intake):
        pass


@pytest.mark.parametrize(
    "table", ["checkpoint", "chunks", "alerts", "outbox", "rejection_counts", "rejection_samples"]
)
def test_a_commit_that_fails_at_any_point_stores_nothing(intake, table):
    commit(intake, made_up_step([START]), position=1)
    with writing(intake) as db:
        db.execute(
            f"CREATE TRIGGER full BEFORE INSERT ON {table} BEGIN SELECT RAISE(FAIL, 'full'); END"
        )
        before = list(db.iterdump())
        step = made_up_step(
            [START + SECOND], ["c"], notices=[firing()], rejections=[Rejection("p", "late", "")]
        )
        with pytest.raises(sqlite3.IntegrityError):
            state.commit(db, state.Checkpoint({"p": 2}, b"later", "m1"), [step], ["ops"])
        assert list(db.iterdump()) == before
        assert state.last_checkpoint(db) == state.Checkpoint({"p": 1}, b"snapshot", None)
        assert outbox.waiting(db) == {}


def test_each_alert_is_listed_once_in_its_latest_state(intake):
    first, second = firing("z", at=START), firing("a", tag="'; DROP", at=START + MINUTE)
    second = replace(second, peak_score=float("inf"))
    commit(intake, made_up_step(notices=[first]))
    commit(intake, made_up_step(notices=[resolved(first), second]))
    assert alerts.list_alerts(intake) == [resolved(first), second]


def test_rejections_are_all_counted_and_the_newest_of_each_reason_kept(intake):
    rare = Rejection("p", "future", "half a pair \ud800", 3)
    commit(intake, made_up_step(rejections=[rare]))
    for batch in range(3):
        flood = [Rejection("p", "unreadable", f"{batch}.{n}", 1, b"x" * 9999) for n in range(70)]
        commit(intake, made_up_step(rejections=flood))
    counts, samples = rejections.list_rejections(intake)
    assert counts == {"future": 3, "unreadable": 210}
    assert len(samples) == 1 + rejections.SAMPLES
    assert samples[0][1].reason == "future"
    assert samples[-1][1] == Rejection("p", "unreadable", "2.69", 1, b"x" * rejections.SAMPLE_BYTES)
