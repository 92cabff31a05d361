import sqlite3

import pytest

from ntlstream.daemon import worker
from ntlstream.daemon.running import Host, RunningPlant
from ntlstream.errors import UserError
from ntlstream.sources.source import Batch
from ntlstream.store import state
from ntlstream.store.alerts import list_alerts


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
