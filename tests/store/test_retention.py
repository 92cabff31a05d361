import time

import numpy as np
import pytest

from ntlstream.records import Alert, Query, Rejection
from ntlstream.store import alerts, archive, history, journal, outbox, reviews, silences, verdicts
from ntlstream.store.database import reading, writing
from ntlstream.system.clock import now
from ntlstream.times import DAY, HOUR, SECOND
from ntlstream.training.history.stored import stored_past
from tests.notify.delivery import plant
from tests.stored import START, commit, firing, made_up_step, resolved

CHANNELS = {"ops": {"type": "webhook", "url": "http://127.0.0.1:1/"}}


def live_a_day(config, day, monkeypatch):
    """Everything that can happen in a day, by both clocks."""
    at = START + day * DAY
    monkeypatch.setattr(time, "time_ns", lambda: at * 1000)
    anomaly, health = firing(f"a{day}", at=at), Alert.of_health("intake", "no_data", at, "None.")
    step = made_up_step(
        at + HOUR * np.arange(24),
        notices=[anomaly, resolved(anomaly), health, resolved(health)],
        rejections=[Rejection("p", "late", "")],
    )
    commit(config, step, channels=["ops", "removed"])
    with writing(config) as db:
        outbox.record_outcome(db, "ops", list(outbox.pending(db, "ops")), "accepted", now())
    journal.acknowledge(config, anomaly, "ann")
    silences.create(config, silences.Scope(), HOUR, "ann", "work")
    reviews.create(config, [Query(at, at + SECOND, 1)], [1])
    while archive.seal_next(config):
        pass
    archive.expire(config)


def sizes(config):
    with reading(config) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = {
            name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables
        }
    return rows | {"files": len(list(config.state_dir.glob("archive/*")))}


def test_no_table_and_no_folder_grows_past_the_retention(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "FILE_ROWS", 24)
    config, seen = plant(tmp_path, CHANNELS, retention="3d"), []
    for day in range(12):
        live_a_day(config, day, monkeypatch)
        seen.append(sizes(config))
    assert seen[7] == seen[-1]
    assert all(seen[-1][name] >= 3 for name in ("alerts", "outbox", "journal", "silences", "files"))


def test_what_is_open_judged_or_undelivered_stays(tmp_path, monkeypatch):
    config = plant(tmp_path, CHANNELS, retention="3d")
    kept = [firing("open"), resolved(firing("judged")), resolved(firing("undelivered"))]
    commit(config, made_up_step(notices=[*kept[:2], resolved(firing("gone"))]))
    commit(config, made_up_step([START + 9 * DAY], notices=kept[2:]), channels=["ops"])
    verdicts.judge_alert(config, firing("judged"), "fault", "ann")
    archive.expire(config)
    assert {alert.id for alert in alerts.list_alerts(config)} == {alert.id for alert in kept}


def test_a_clock_that_leaps_ahead_erases_nothing(tmp_path, monkeypatch):
    config = plant(tmp_path, CHANNELS, retention="3d")
    live_a_day(config, 0, monkeypatch)
    before = sizes(config)
    monkeypatch.setattr(time, "time_ns", lambda: (START + 4000 * DAY) * 1000)
    archive.expire(config)
    assert sizes(config) == before


@pytest.mark.parametrize("empty_days", [0, 10])
def test_stamps_that_leap_ahead_with_the_clock_erase_nothing(tmp_path, monkeypatch, empty_days):
    """The grid begins a gap with empty rows, which last for a year if the period is long."""
    monkeypatch.setattr(archive, "FILE_ROWS", 24)
    config = plant(tmp_path, CHANNELS, retention="5d")
    for day in range(3):
        live_a_day(config, day, monkeypatch)
    empty = made_up_step(START + 3 * DAY + HOUR * np.arange(24 * empty_days))
    empty.rows.values[:] = np.nan
    commit(config, empty)
    live_a_day(config, 4000, monkeypatch)
    assert history.read_rows(config).time[0] == START
    assert len(alerts.list_alerts(config)) == 8
    for day in range(4001, 4008):
        live_a_day(config, day, monkeypatch)
    assert history.read_rows(config).time[0] > START + 4000 * DAY


@pytest.mark.parametrize("sealed", [False, True])
def test_an_anomaly_stays_as_long_as_its_rows_or_they_would_be_learned_as_normal(tmp_path, sealed):
    config = plant(tmp_path, CHANNELS, retention="7d")
    hours = START + HOUR * np.arange(24 * 31)
    commit(config, made_up_step(hours, notices=[resolved(firing())]))
    assert not sealed or archive.seal_next(config)
    archive.expire(config)
    past = stored_past(config)
    assert (past.first, [label.start for label in past.labels]) == (START, [START])
