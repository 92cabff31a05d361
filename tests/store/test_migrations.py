"""The steps between database formats, mostly tried on what release 0.1.0 stored."""

import fcntl
import hashlib
import json
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import MISSING, fields, replace

import msgspec
import pytest

from ntlstream.detection import snapshot
from ntlstream.errors import UserError
from ntlstream.store import (
    alert_bytes,
    alerts,
    backup,
    journal,
    locks,
    migrations,
    outbox,
    registry,
    state,
)
from ntlstream.store.database import reading, verify, writing
from ntlstream.system.checksums import intact, stamped
from tests.store.releases import Release, contents, stored_format
from tests.stored import commit, firing, resolved


@pytest.fixture
def release(tmp_path):
    return Release("0.1.0", tmp_path / "old")


@pytest.fixture
def old(release):
    return release.as_state_folder()


def raw(config):
    return closing(sqlite3.connect(config.state_dir / "state.db", isolation_level=None))


def dump(config):
    with raw(config) as db:
        return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())


def store_as_0_1_0(config, changes_by_id):
    """Adds changed copies of the stored alert, each with a waiting notice."""
    with raw(config) as db:
        (stored,) = db.execute("SELECT alert FROM alerts").fetchone()
        db.execute("BEGIN")
        for name, changes in changes_by_id.items():
            alert = json.loads(intact(stored)) | {"id": name} | changes
            blob = stamped(json.dumps(alert).encode())
            db.execute(
                "INSERT INTO alerts VALUES (?, ?, 0, NULL, 0, 'firing', ?)",
                (name, alert["kind"], blob),
            )
            db.execute(
                "INSERT INTO outbox VALUES (NULL, 'added', ?, ?, 'firing', 0, NULL, '', NULL, "
                "NULL, ?)",
                (name, name, blob),
            )
        db.execute("COMMIT")


@contextmanager
def daemon_of_0_1_0(config):
    """All that its lock amounts to."""
    with (config.state_dir / "serve.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def add_step(monkeypatch, step):
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, step])


def add_column(db):
    db.execute("ALTER TABLE alerts ADD COLUMN added TEXT")


def test_old_alerts_and_notices_get_the_severity_that_0_1_0_gave_them(old):
    evidence = {"tag": "a", "share": 1, "value": 9, "expected_low": 1, "expected_high": 2}
    evidence |= {"unit": None, "at": 0, "moved_at": 0, "moved_first": True}
    high, limit = (evidence | {"reason": reason} for reason in ("high", "limit"))
    health = {"peak_score": 0, "evidence": []}
    warnings = {"weak": {"peak_score": 9.99, "evidence": [high]}}
    warnings |= {kind: health | {"kind": kind} for kind in ("low_disk", "bad_tags")}
    critical = {
        "clear": {"peak_score": 10.0, "evidence": [high]},
        "infinite": {"peak_score": float("inf"), "evidence": [high]},
        "limit": {"peak_score": 1.0, "evidence": [high, limit]},
        **{k: health | {"kind": k} for k in ("no_data", "stale", "stalled", "lost_offsets")},
    }
    store_as_0_1_0(old, warnings | critical)
    expected = dict.fromkeys(warnings, "warning") | dict.fromkeys(critical, "critical")
    with reading(old) as db:
        assert {name: alerts.by_id(db, name).severity for name in expected} == expected
        notices = outbox.pending(db, "added")
        assert {each.alert.id: each.alert.severity for each in notices} == expected


def test_an_old_acknowledgement_covers_what_its_alert_showed_and_no_more(old):
    (alert,) = alerts.list_alerts(old)
    with reading(old) as db:
        assert journal.acknowledgement(db, alert).author == "ann"
        grown = replace(alert, causes=(*alert.causes, ("another", None)))
        assert journal.acknowledgement(db, grown) is None


def old_snapshot(config, change=lambda alerts: None):
    with reading(config) as db:
        stored = state.last_checkpoint(db).snapshot
    parts = msgspec.msgpack.decode(stored[1:])
    change(parts["alerts"])
    return stored[:1] + msgspec.msgpack.encode(parts)


def test_the_open_alert_of_an_old_snapshot_is_the_stored_one_and_is_stored_again(old):
    grid, watch = snapshot.decode(old_snapshot(old))
    (anomaly,) = watch.tracker.open
    assert [anomaly.alert] == alerts.list_alerts(old)
    assert (list(anomaly.tags), anomaly.untold) == (["LIT101"], False)
    assert snapshot.decode(snapshot.encode(grid, watch))[1].tracker.open == [anomaly]


def test_what_0_1_0_had_not_told_the_channels_of_its_open_alert_is_still_due(old):
    for news in ({"told_critical": False}, {"wrong": ["LIT101", "FIT101"]}):
        stored = old_snapshot(old, lambda alerts, news=news: alerts["open"].update(news))
        (anomaly,) = snapshot.decode(stored)[1].tracker.open
        assert (anomaly.alert.severity, anomaly.untold) == ("critical", True)


def test_an_old_snapshot_with_no_open_alert_gives_none(old):
    stored = old_snapshot(old, lambda alerts: alerts.update(open=None))
    assert snapshot.decode(stored)[1].tracker.open == []


@pytest.mark.parametrize("damage", ["zeroblob(40)", "CAST(x'ff80' AS TEXT)"])
def test_a_damaged_alert_stays_damaged_and_costs_nothing_else(release, old, damage):
    store_as_0_1_0(old, {"damaged": {}})
    with raw(old) as db:
        db.execute(f"UPDATE alerts SET alert = {damage} WHERE id = 'damaged'")
    with reading(old) as db:
        assert alerts.by_id(db, release.account["alerts"][0]["id"]).severity == "critical"
    with pytest.raises(UserError, match="Restore"):
        alerts.list_alerts(old)


def test_every_field_of_an_alert_is_stored():
    alert = replace(resolved(firing()), summary="text", about=("a",), severity="critical")
    evidence = replace(alert.evidence[0], basis="level", averaged_over=60)
    alert = replace(alert, evidence=(evidence,), causes=(("a", "intake"), ("b", None)))
    at_default = [
        each.name
        for record in (alert, evidence)
        for each in fields(record)
        if each.default is not MISSING and getattr(record, each.name) == each.default
    ]
    assert not at_default, "give it another value here, and store it with a migration"
    assert alert_bytes.decode(alert_bytes.encode(alert)) == alert


def test_a_new_and_a_migrated_database_have_the_same_schema(old, intake, monkeypatch):
    add_step(monkeypatch, add_column)
    schema = """SELECT m.type, m.name, c.name, c.type, c."notnull", c.dflt_value, c.pk
        FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c ORDER BY 2, c.cid"""
    with writing(old) as migrated, writing(intake) as new:
        assert migrated.execute(schema).fetchall() == new.execute(schema).fetchall()
        assert migrated.execute("SELECT added FROM alerts").fetchall() == [(None,)]


def test_verify_accepts_each_format_and_only_its_own_columns(old, monkeypatch):
    with monkeypatch.context() as later:
        add_step(later, add_column)
        verify(old)
        assert stored_format(old.state_dir) == 1
        commit(old)
        verify(old)
    with raw(old) as db:
        db.execute(f"PRAGMA user_version = {migrations.latest_format()}")
    with pytest.raises(UserError, match="damaged"):
        verify(old)


KILLED_IN_THE_OUTBOX = """
import itertools, os, signal, sys
from ntlstream.cli.main import main
from ntlstream.store.migrations import format_2

convert, calls = format_2._upgraded, itertools.count()

def convert_or_die(stored):
    if next(calls) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    return convert(stored)

format_2._upgraded = convert_or_die
main(["alerts", "--config", sys.argv[1]])
"""


def test_a_kill_inside_a_step_leaves_the_old_format_and_the_next_open_finishes(release, old):
    count = 3000  # more than SQLite's cache holds, so that uncommitted pages reach the disk
    store_as_0_1_0(old, {f"added-{number}": {} for number in range(count)})
    before = dump(old)
    command = [sys.executable, "-c", KILLED_IN_THE_OUTBOX, release.settings, str(count * 3 // 2)]
    assert subprocess.run(command, timeout=120).returncode == -signal.SIGKILL
    assert (old.state_dir / "state.db-wal").stat().st_size > 1_000_000

    verify(old)
    assert dump(old) == before
    assert [alert.severity for alert in alerts.list_alerts(old)] == ["critical"] * (count + 1)
    with writing(old) as db:
        waiting = [each.alert.severity for each in outbox.pending(db, "added")]
        assert waiting == ["critical"] * count
        db.execute("DELETE FROM alerts WHERE id LIKE 'added-%'")
    release.assert_whole(old)


def test_a_step_that_fails_keeps_those_before_it_and_nothing_of_its_own(old, monkeypatch):
    def disk_fills(db):
        add_column(db)
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as later:
        add_step(later, disk_fills)
        with pytest.raises(UserError, match="disk is full"):
            alerts.list_alerts(old)
    assert stored_format(old.state_dir) == migrations.latest_format()
    verify(old)


def test_several_that_open_an_old_folder_at_once_migrate_it_once(tmp_path, monkeypatch):
    add_step(monkeypatch, add_column)  # which fails if it runs twice
    together = threading.Barrier(4)

    def start(config, opening):
        together.wait()
        with opening(config) as db:
            return [alert.severity for alert in alerts.firing(db)]

    @contextmanager
    def serving(config):
        with locks.sole_daemon(config), writing(config) as db:
            yield db

    with ThreadPoolExecutor(4) as pool:
        for attempt in range(15):
            config = Release("0.1.0", tmp_path / str(attempt)).as_state_folder()
            found = pool.map(start, [config] * 4, [reading, reading, writing, serving])
            assert list(found) == [["critical"]] * 4


@pytest.mark.parametrize("opening", [reading, writing])
def test_nothing_is_migrated_under_an_older_daemon(release, old, opening):
    with locks.sole_daemon(old):  # an earlier run of this release left its lock files
        pass
    before = dump(old)
    with (
        daemon_of_0_1_0(old),
        pytest.raises(UserError, match=r"older ntlstream is serving.*Restart the daemon"),
        opening(old),
    ):
        pass
    assert dump(old) == before
    release.assert_whole(old)


def test_what_precedes_an_upgrade_works_beside_the_older_daemon(release, old, tmp_path):
    before = dump(old)
    with daemon_of_0_1_0(old):
        assert list(registry.active_tags(old)) == release.account["rows"][0]  # for `check`
        manifest = backup.write(old, tmp_path / "saved")
    assert manifest.format == stored_format(tmp_path / "saved") == 1  # 0.1.0 can restore it
    assert dump(old) == before


def test_an_older_daemon_cannot_start_during_a_migration_and_a_newer_one_waits(old, monkeypatch):
    def serve():
        with locks.sole_daemon(old):
            pass

    def slow_step(db):
        with pytest.raises(BlockingIOError), daemon_of_0_1_0(old):
            pass
        assert not locks.is_served(old)
        started.append(pool.submit(serve))
        with pytest.raises(TimeoutError):
            started[0].result(timeout=0.5)

    started = []
    add_step(monkeypatch, slow_step)
    with ThreadPoolExecutor(1) as pool:
        alerts.list_alerts(old)
    assert started[0].exception() is None


def test_a_backup_whose_database_is_newer_is_refused_before_anything_is_replaced(release):
    config, path = release.config, release.backup / "state.db"
    commit(config)
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {migrations.latest_format() + 1}")
    manifest = json.loads((release.backup / "backup.json").read_text())
    manifest["files"]["state.db"]["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
    (release.backup / "backup.json").write_text(json.dumps(manifest))
    before = contents(config.state_dir)
    with pytest.raises(UserError, match="newer ntlstream"):
        backup.restore(config, release.backup)
    assert contents(config.state_dir) == before


def test_a_negative_format_is_damage(old):
    with raw(old) as db:
        db.execute("PRAGMA user_version = -2")
    with pytest.raises(UserError, match="damaged"):
        alerts.list_alerts(old)
