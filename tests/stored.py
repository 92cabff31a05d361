"""Made-up steps and alerts for the tests of the store and of what reads it."""

from dataclasses import replace

import numpy as np

from ntlstream.records import Alert, Evidence, Rows, Scores, Status, Step
from ntlstream.store import state
from ntlstream.store.database import writing
from ntlstream.times import SECOND

START = 1_772_409_600 * SECOND  # 2026-03-02T00:00:00Z


def made_up_step(times=(), tags=("a", "b"), version="m1", notices=(), rejections=()):
    """Values and scores are functions of the tick, so that a test can check any of them."""
    time = np.asarray(times, np.int64)
    values = 1e9 + time[:, None] / SECOND / 7 + np.arange(len(tags))
    score = time / SECOND if version else np.full(len(time), np.nan)
    status = np.full(len(time), Status.OK if version else Status.NO_MODEL, np.uint8)
    scores = Scores(time, score, -score, time // SECOND % 2 == 1, status, version)
    latest = {notice.id: notice for notice in notices}
    rows = Rows(time, tuple(tags), values)
    return Step(rows, scores, list(latest.values()), list(notices), list(rejections))


def firing(name="a1", tag="LT101", at=START):
    evidence = Evidence(tag, 1.0, "high", 9.0, 1.0, 2.0, "m", at, at, True)
    return Alert(name, "intake", "anomaly", "firing", at, at + SECOND, None, 7.5, (evidence,), "m1")


def resolved(alert):
    ended = {"ended_at": alert.started_at + 90 * SECOND, "resolution": "recovered"}
    return replace(alert, state="resolved", revision=alert.revision + 1, **ended)


def commit(config, *steps, channels=(), position=0):
    with writing(config) as db:
        state.commit(db, state.Checkpoint({"p": position}, b"snapshot", None), steps, channels)
