import sqlite3

import pytest

from ntlstream.daemon.plant import worker
from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.errors import UserError
from ntlstream.sources.source import Batch
from ntlstream.store import state
from ntlstream.store.alerts import list_alerts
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


def test_a_disk_too_full_to_reopen_the_store_is_waited_out(intake, monkeypatch):
    def failing(function, *errors):
        left = list(errors)

        def call(*arguments):
            if left and (error := left.pop(0)):
                raise error
            return function(*arguments)

        return call

    monkeypatch.setattr(state, "commit", failing(state.commit, sqlite3.OperationalError("full")))
    opening = failing(worker.writing, UserError("at start"), None, UserError("disk I/O error"))
    monkeypatch.setattr(worker, "writing", opening)
    one = worker.Worker(intake, Lossy, lambda progress: None, (), Runtime(FastClock(100)))
    with pytest.raises(UserError, match="at start"):
        one.run()
    one.run()
    assert [alert.kind for alert in list_alerts(intake)] == ["lost_offsets"]
