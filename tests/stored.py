"""Made-up steps and alerts for the tests of the store and of what reads it."""

from dataclasses import replace

import numpy as np

from ntlstream.monitor import Monitor
from ntlstream.records import Alert, Evidence, Rows, Scores, Status, Step
from ntlstream.store import registry, state
from ntlstream.store.database import reading, writing
from ntlstream.times import SECOND
from tests.plants import whole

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


def standing(kind, name="c1", tag="LT101", at=START):
    """A change or a trend."""
    return replace(firing(name, tag, at), kind=kind, peak_score=0, summary=f"{tag} has moved")


def resolved(alert, resolution="recovered"):
    ended = {"ended_at": alert.started_at + 90 * SECOND, "resolution": resolution}
    return replace(alert, state="resolved", revision=alert.revision + 1, **ended)


def commit(config, *steps, channels=(), position=0):
    with writing(config) as db:
        state.commit(db, state.Checkpoint({"p": position}, b"snapshot", None), steps, channels)


def activate(config, bundle):
    """Makes the bundle active, with no gate."""
    with reading(config) as db:
        active = registry.active_version(db)
    entry = registry.Entry(bundle.version, 0, None, "command", True, "No gate.")
    registry.submit(config, bundle, entry, active)


def record(config, bundle, rows):
    """Stores what the daemon would have stored. Returns the alerts."""
    monitor = Monitor(config, bundle)
    step = monitor.step(whole(rows))
    with writing(config) as db:
        state.commit(db, state.Checkpoint({}, monitor.snapshot(), bundle.version), [step], ())
    return step.alerts
