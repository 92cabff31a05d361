"""One flipped bit is refused, logged or harmless. It never becomes a wrong value."""

import random
from collections import Counter
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from structlog.testing import capture_logs

from ntlstream.errors import UserError
from ntlstream.sources.payloads.cache import DiskCache
from ntlstream.store import alerts, archive, history, outbox, registry, state
from ntlstream.store.database import reading, verify, writing
from ntlstream.times import HOUR
from tests.stored import START, activate, commit, firing, made_up_step

HOURS = START + HOUR * np.arange(800)


def outcomes(path, read, flips):
    """Flips a bit of a byte that is in use, so many times."""
    good, expected, seen, chance = path.read_bytes(), read(), Counter(), random.Random(0)
    for place in chance.sample([n for n, byte in enumerate(good) if byte], flips):
        bad = bytearray(good)
        bad[place] ^= 1 << chance.randrange(8)
        path.write_bytes(bad)
        try:
            with capture_logs() as logs:
                seen["harmless" if read() == expected else "logged" if logs else place] += 1
        except UserError:
            seen["refused"] += 1
    return seen


def stored_history(config):
    rows = history.read_rows(config)
    return rows.tags, rows.time.tolist(), rows.values.tolist(), history.read_scores(config)


def test_in_the_database(intake):
    for part in np.split(HOURS[:60], 6):
        commit(intake, made_up_step(part, notices=[firing(f"a{part[0]}")]), channels=["ops"])

    def read():
        verify(intake)
        with reading(intake) as db:
            notices = [(each.alert, each.key) for each in outbox.pending(db, "ops")]
            kept = state.last_checkpoint(db), alerts.list_alerts(intake), notices
        return kept, stored_history(intake)

    assert outcomes(intake.state_dir / "state.db", read, 300).keys() == {
        *("refused", "logged", "harmless")
    }


def test_in_an_archive_file(intake):
    commit(intake, made_up_step(HOURS))
    assert outcomes(archive.seal_next(intake), lambda: stored_history(intake), 300) == {
        "refused": 300
    }


@pytest.mark.parametrize("name", ["manifest.json", "arrays.safetensors"])
def test_in_a_bundle(intake, small_bundle, name):
    activate(intake, small_bundle)
    path = intake.state_dir / "models" / small_bundle.version / name
    assert outcomes(path, lambda: registry.active_bundle(intake).version, 40) == {"refused": 40}


def test_in_a_remembered_schema(tmp_path):
    cache = DiskCache(tmp_path, read_only=False)
    cache.save("7", b'{"type": "record", "fields": []}')
    (path,) = tmp_path.iterdir()
    assert outcomes(path, lambda: cache.load("7"), 30) == {"logged": 30}
    assert cache.load("7") is None


def test_damaged_rows_cost_only_themselves_and_raise_an_alert_when_sealed(intake):
    commit(intake, made_up_step(HOURS))
    with writing(intake) as db:
        db.execute(
            "UPDATE chunks SET readings = zeroblob(384) WHERE first = ?", (START + 24 * HOUR,)
        )
    archive.seal_next(intake.model_copy(update={"timezone": ZoneInfo("Europe/Berlin")}))
    assert history.read_rows(intake).time.tolist() == [*HOURS[:24], *HOURS[48:]]
    (alert,) = alerts.list_alerts(intake)
    assert (alert.kind, "2026-03-03 01:00:00 CET" in alert.summary) == ("damaged_state", True)


@pytest.mark.parametrize("damage", ["NULL", "zeroblob(10)", "7"])
def test_damage_to_the_marks_of_held_values_is_noticed(intake, damage):
    step = made_up_step(HOURS[:10])
    commit(intake, replace(step, rows=replace(step.rows, held=np.eye(10, 2, dtype=bool))))
    with writing(intake) as db:
        db.execute(f"UPDATE chunks SET held = {damage}")
    with capture_logs() as logs:
        assert not len(history.read_rows(intake))
    assert "damaged" in logs[0]["event"]


def test_a_damaged_archive_file_can_be_given_up(intake):
    commit(intake, made_up_step(HOURS))
    path = archive.seal_next(intake)
    path.write_bytes(b"")
    with pytest.raises(UserError, match=f"{path.stem}.lost"):
        history.read_rows(intake)
    assert len(history.newest_rows(intake, 200)) == 80  # a restart warms up without it
    path.with_suffix(".lost").touch()
    assert history.read_rows(intake).time.tolist() == HOURS[720:].tolist()
