import asyncio
import sqlite3

import numpy as np
import pytest

from ntlstream.daemon.plant import worker
from ntlstream.daemon.plant.running import Host, RunningPlant
from ntlstream.errors import UserError
from ntlstream.sources.source import Batch
from ntlstream.store import archive, history, state
from ntlstream.store.alerts import list_alerts
from ntlstream.times import DAY, HOUR
from tests.notify.delivery import until
from tests.stored import START, commit, made_up_step


class Lossy:
    def __init__(self, positions):
        pass

    def poll(self, timeout):
        return Batch([], [], {"t/0": 9}, True, True, losses=("9 messages were deleted",))

    def committed(self, positions):
        pass

    def close(self):
        pass


def test_a_disk_too_full_to_reopen_the_store_is_waited_out(intake, monkeypatch):
    def failing(function, *errors):
        left = list(errors)

        def call(*arguments):
            if left and (error := left.pop(0)):
                raise error
            return function(*arguments)

        return call

    monkeypatch.setattr(worker, "RETRY_SECONDS", 0)
    monkeypatch.setattr(state, "commit", failing(state.commit, sqlite3.OperationalError("full")))
    opening = failing(worker.writing, UserError("at start"), None, UserError("disk I/O error"))
    monkeypatch.setattr(worker, "writing", opening)
    one = worker.Worker(intake, Lossy, lambda progress: None, ())
    with pytest.raises(UserError, match="at start"):
        one.run()
    one.run()
    assert [alert.kind for alert in list_alerts(intake)] == ["lost_offsets"]


def test_a_model_trained_by_hand_ends_a_failure_to_train(intake, config_path):
    daemon = RunningPlant(intake, config_path, Lossy, Host())
    daemon._trainer.failure = "too few rows"
    daemon._record(worker.Progress([], True, None, ()))
    assert daemon._trainer.failure
    daemon._record(worker.Progress([], True, "m1", ()))
    assert daemon._trainer.failure is None


async def test_old_history_is_deleted_though_new_history_cannot_be_sealed(intake, config_path):
    config = intake.model_copy(update={"retention": 7 * DAY})
    commit(config, made_up_step(START + HOUR * np.arange(24 * 61)))
    assert archive.seal_next(config)
    (config.state_dir / "archive" / "2026-04-01_2026-04-30.parquet").mkdir()  # in the way
    sealing = asyncio.create_task(RunningPlant(config, config_path, Lossy, Host())._seal())
    await until(lambda: history.read_rows(config).time[0] == START + 30 * DAY, "the expiry")
    sealing.cancel()
