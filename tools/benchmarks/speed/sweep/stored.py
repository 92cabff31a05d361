"""A plant as the daemon leaves it: models, history, an archive and many alerts."""

import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from ntlstream.config.load import load_config
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.monitor import Monitor
from ntlstream.records import Alert, End, Step
from ntlstream.store import archive, registry, state
from ntlstream.store.database import writing
from ntlstream.times import SECOND, format_instant
from tools.benchmarks.speed.bench import NTLSTREAM, Bench
from tools.benchmarks.speed.sweep.case import PERIOD, Cost, plant
from tools.benchmarks.speed.sweep.files import table_of
from tools.benchmarks.speed.sweep.process import cost_of

ROWS = 10_000
TRAINING_ROWS = 2_000
ROWS_AN_ALERT = 40
SETTINGS = f"plant: sweep\nperiod: {PERIOD // SECOND}s\n"


@dataclass(frozen=True)
class Stored:
    folder: Path
    names: dict[str, str]  # for the braces in a command or a request

    def copy(self, bench: Bench, more_settings: str = "") -> Path:
        """The plant file of a copy that may be changed."""
        shutil.copytree(self.folder, folder := bench.folder(), dirs_exist_ok=True)
        (folder / "plant.yaml").write_text(SETTINGS + more_settings)
        return folder / "plant.yaml"


def train(bench: Bench, rows: int) -> Cost:
    folder = bench.kept / f"sweep-{rows}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "plant.yaml").write_text(SETTINGS)
    pq.write_table(table_of(rows), folder / "calm.parquet")
    return cost_of([*NTLSTREAM, "train", "calm.parquet"], folder)


@cache
def stored(bench: Bench, rows: int) -> Stored:
    """The same scored rows over and over, and copies of their alerts all through the history."""
    (path := bench.folder() / "plant.yaml").write_text(SETTINGS)
    config, (older, newer), (step, snapshot) = load_config(path), _models(bench), _scored(bench)
    for bundle, active in ((older, None), (newer, older.version)):
        entry = registry.Entry(bundle.version, 0, None, "command", True, "No gate.")
        registry.submit(config, bundle, entry, active)
    for trained in bench.kept.glob("sweep-*/state/models"):  # saving again can change their bytes
        shutil.copytree(trained, config.state_dir / "models", dirs_exist_ok=True)
    ended = [each for each in step.alerts if each.kind == "anomaly" and each.ended_at]
    times = step.rows.time - PERIOD * np.arange(rows - ROWS, -1, -ROWS)[:, None]
    steps = [
        Step(replace(step.rows, time=time), replace(step.scores, time=time), [], [], [])
        for time in times
    ]
    starts = enumerate(times.ravel()[::ROWS_AN_ALERT].tolist())
    copies = [_moved(ended[n % len(ended)], f"{n:010x}", at) for n, at in starts]
    steps[-1].alerts.extend([*copies, *step.alerts])
    with writing(config) as db:
        state.commit(db, state.Checkpoint({}, snapshot, newer.version), steps, ())
    while archive.seal_next(config):
        pass
    names = {"id": ended[0].id, "tag": ended[0].tags[0], "older": older.version}
    span = {"start": format_instant(times.min()), "end": format_instant(times.max())}
    return Stored(path.parent, names | span)


@cache
def _models(bench: Bench) -> list[Bundle]:
    folders = {rows: bench.kept / f"sweep-{rows}" for rows in (TRAINING_ROWS, 10 * TRAINING_ROWS)}
    for rows, folder in folders.items():
        if not (folder / "state" / "models").exists():
            train(bench, rows)
    return [registry.active_bundle(load_config(each / "plant.yaml")) for each in folders.values()]


@cache
def _scored(bench: Bench) -> tuple[Step, bytes]:
    config = Config.model_validate({"plant": "sweep", "period": f"{PERIOD // SECOND}s"})
    monitor = Monitor(config, _models(bench)[1])
    return monitor.step([plant(ROWS, attacks=True).readings(0, ROWS), End()]), monitor.snapshot()


def _moved(alert: Alert, name: str, at: int) -> Alert:
    evidence = tuple(replace(item, at=at, moved_at=at) for item in alert.evidence)
    times = {"started_at": at, "detected_at": at, "ended_at": at + 5 * PERIOD}
    return replace(alert, id=name, evidence=evidence, **times)  # type: ignore[arg-type]
