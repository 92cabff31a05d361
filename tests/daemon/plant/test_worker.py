import asyncio
import sqlite3

import numpy as np
import pytest

from ntlstream.daemon.plant import worker
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.errors import UserError
from ntlstream.sources.source import Batch
from ntlstream.store import archive, history, state
from ntlstream.store.alerts import list_alerts
from ntlstream.times import DAY, SECOND
from tests.plants import readings, small_plant
from tests.stored import activate
from tools.fast_clock import FastClock


class Lossy:
    def __init__(self, positions):
        pass

    def poll(self, timeout):
        return Batch([], [], {"t/0": 9}, True, True, losses=("9 messages were deleted",))

    def committed(self, positions):
        pass

    def close(self):
        pass


async def test_a_disk_too_full_to_reopen_the_store_is_waited_out(intake, monkeypatch):
    def failing(function, *errors):
        left = list(errors)

        def call(*arguments, **options):
            if left and (error := left.pop(0)):
                raise error
            return function(*arguments, **options)

        return call

    monkeypatch.setattr(state, "commit", failing(state.commit, sqlite3.OperationalError("full")))
    opening = failing(worker.writing, UserError("at start"), None, UserError("disk I/O error"))
    monkeypatch.setattr(worker, "writing", opening)
    one = worker.Worker(intake, Lossy, lambda progress: None, (), Runtime(FastClock(100)))
    with pytest.raises(UserError, match="at start"):
        await one.run()
    await one.run()
    assert [alert.kind for alert in list_alerts(intake)] == ["lost_offsets"]


def serve_once(config, rows):
    class Once(Lossy):
        def poll(self, timeout):
            return Batch([readings(rows)], [], {}, True, True)

    asyncio.run(worker.Worker(config, Once, lambda _: None, (), Runtime(FastClock(100))).run())


def test_restarts_amid_late_readings_change_no_score(intake, small_bundle, tmp_path, monkeypatch):
    """A restart's context comes from the chunks, and just after midnight from the archive too."""
    monkeypatch.setattr(archive, "FILE_ROWS", 1)
    rows = small_plant(600, 1, 20_000 * DAY - 300 * SECOND)
    rows.values[20:][np.random.default_rng(0).random((580, 4)) < 0.15] = np.nan
    calm = intake.model_copy(update={"state_dir": tmp_path / "calm"})
    for config in (calm, intake):
        activate(config, small_bundle)
    serve_once(calm, rows)
    for start in range(0, 600, 40):
        serve_once(intake, rows[start : start + 40])
        archive.seal_next(intake)

    assert len(list(intake.state_dir.glob("archive/*"))) == 1
    stored = history.read_rows(intake)
    np.testing.assert_array_equal(stored.held, np.isnan(rows.values[: len(stored)]))
    found, expected = (history.read_scores(each)["score"].to_numpy() for each in (intake, calm))
    assert np.isfinite(expected).sum() > 500
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
