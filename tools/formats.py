"""Writes tests/formats/VERSION.zip, which every later release must open: `python -m tools.formats`.

It is a backup of a small plant in the middle of an alert, with an account of what it holds.
Run it once for each release, and add the file's checksum to tests/store/test_formats.py.
"""

import json
import tempfile
import zipfile
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ntlstream.cli.train import working_bundle
from ntlstream.config.inputs import SourceSettings
from ntlstream.config.load import load_config
from ntlstream.config.schema import Config
from ntlstream.monitor import CONTEXT, Monitor
from ntlstream.records import Label, Query, Readings, Rejection, Rows, Step
from ntlstream.sources.payloads import parser_for
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.simulator.simulation import simulate
from ntlstream.store import (
    alerts,
    archive,
    backup,
    history,
    journal,
    outbox,
    registry,
    rejections,
    reviews,
    silences,
    state,
    verdicts,
    vitals,
)
from ntlstream.store.database import reading, transaction, verify, writing
from ntlstream.times import DAY, SECOND

FOLDER = Path(__file__).parents[1] / "tests" / "formats"
SETTINGS = "plant: tank\nperiod: 1s\nalerts: {budget: 1/day}\n"
TAGS = ("FIT101", "LIT101", "MV101", "FIT201")

_SPARKPLUG = SourceSettings.model_validate(
    {"mqtt": {"host": "127.0.0.1", "topics": "spBv1.0/#"}, "payload": "sparkplug"}
)
_BIRTH = RawMessage(bytes.fromhex("080112090a0161100120025005"), b"spBv1.0/aqua/DBIRTH/edge/plc")
_BY_ALIAS = RawMessage(bytes.fromhex("0802120410015007"), b"spBv1.0/aqua/DDATA/edge/plc")


def account(config: Config) -> Any:
    """All that can be read from the state. Every later release must find the same."""
    verify(config)
    rows, scores = history.read_rows(config), history.read_scores(config)
    counts, samples = rejections.list_rejections(config)
    with reading(config) as db:
        stored = state.last_checkpoint(db)
        assert stored
        found = {
            "rows": [rows.tags, len(rows), int(np.diff(rows.time).max())],
            "values": rows.values[rows.has_reading][::20].tolist(),
            "held": np.argwhere(rows.is_held)[::1000].tolist(),
            "scores": scores["score"].drop_null().to_pylist()[::20],
            "positions": stored.positions,
            "models": [asdict(entry) for entry in registry.entries(db)],
            "alerts": [alert.to_json() for alert in alerts.list_alerts(config)],
            "outbox": [[each.key, each.alert.to_json()] for each in outbox.pending(db, "ops")],
            "journal": [action.to_json() for action in journal.entries(db)],
            "silences": [
                each.to_json() for each in silences.in_force(db, journal.entries(db)[-1].at)
            ],
            "verdicts": [asdict(label) for label in verdicts.given(db)],
            "queries": [asdict(query) for query in reviews.unanswered(db).values()],
            "rejections": [counts, [item.sample.decode() for _, item in samples]],
            "serving": vitals.stored_vitals(config).model_version,
            "aliases": list(parser_for(_SPARKPLUG, config.state_dir)(_BY_ALIAS)),
        }
    return json.loads(json.dumps(found, allow_nan=False))


def resume(config: Config, coming: Rows) -> Step:
    """What a restarted daemon makes of `coming`. Like it, this upgrades an outdated model."""
    monitor = Monitor(config, working_bundle(config))
    with reading(config) as db:
        stored = state.last_checkpoint(db)
    assert stored
    monitor.restore(stored.snapshot, history.newest_rows(config, CONTEXT))
    return monitor.step([as_readings(coming)])


def as_readings(rows: Rows) -> Readings:
    row, tag = np.indices(rows.values.shape).reshape(2, -1)
    return Readings("sensors/0", rows.tags, rows.time[row], tag, rows.values[row, tag])


def _fill(config: Config) -> Rows:
    """Leaves something in every table, and returns the rows that come next."""
    from ntlstream.training.suite import train

    recording = simulate(2000, seed=0, period=SECOND, attacks=False).recording
    rows = Rows(recording.time, recording.tags, recording.values).with_tags(TAGS)
    bundle, rows = train(rows[:1400], config), rows[1400:]
    registry.submit(config, bundle, registry.Entry(bundle.version, 0, None, "", True, ""), None)
    rows = replace(rows, time=rows.time + (np.arange(len(rows)) >= 100) * DAY)
    rows.values[300:360, 1] += 200
    monitor = Monitor(config, bundle)
    step = monitor.step([as_readings(rows[:380])])
    step.rejections.append(Rejection("sensors/0", "unreadable", "not JSON", 1, b"{"))
    with writing(config) as db:
        reached = state.Checkpoint({"sensors/0": 380}, monitor.snapshot(), bundle.version)
        state.commit(db, reached, [step], ["ops"])
        with transaction(db):
            vitals.save_vitals(db, vitals.Vitals(0, "ok", bundle.version))
    assert monitor.alerting
    assert archive.seal_next(config)
    start = int(rows.time[0])
    reviews.create(config, [Query(start, start + SECOND, 1.5)], [0.5, 1.5])
    verdicts.judge_span(config, Label(start, start + SECOND, "unfit"), "ann")
    verdicts.judge_alert(config, step.alerts[-1], "fault", "ann")
    journal.acknowledge(config, step.alerts[-1], "ann", "on my way")
    silences.create(config, silences.Scope(tag="FIT*"), DAY, "ann", "calibration")
    list(parser_for(_SPARKPLUG, config.state_dir)(_BIRTH))
    return rows[380:]


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    path = FOLDER / f"{version('ntlstream')}.zip"
    if path.exists():
        raise SystemExit(f"{path}: exists already, and must not change. Raise the version first.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "plant.yaml").write_text(SETTINGS)
        config = load_config(folder / "plant.yaml")
        coming = _fill(config)
        backup.write(config, folder / "backup")
        given = [coming.time.tolist(), coming.tags, coming.values.tolist()]
        step = resume(config, coming)
        # A release with another detector trains the model anew, and so scores differently.
        then = {
            "next scores": step.scores.score[::5].tolist(),
            "next alerts": [[alert.id, alert.state, alert.ended_at] for alert in step.alerts],
        }
        expected = {"coming": given, "account": account(config) | then}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as out:
            out.writestr("expected.json", json.dumps(expected))
            for part in (folder / "plant.yaml", *sorted(folder.glob("backup/**/*"))):
                out.write(part, part.relative_to(folder))
    print(f"{path}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
