"""The public plants, cut up as their protocols say. Only period, columns and budget differ."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ntlstream.backtest.walk import WalkForward
from ntlstream.config.load import load_config
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.monitor import Monitor
from ntlstream.records import Alert, Flags, Floats, Ints, Rows
from ntlstream.sources.files.read import read_recording
from ntlstream.sources.recording import Recording
from ntlstream.sources.simulator import simulate
from ntlstream.times import DAY, MINUTE, SECOND

CONFIGS = Path(__file__).parents[2] / "configs"
SKAB_TRAINING_ROWS = 400
TEP_ONSET = 160


@dataclass(frozen=True)
class Case:
    """One model's worth of a benchmark. A label of -1 leaves a row unjudged."""

    name: str
    config: Config
    training: Rows
    tests: dict[str, Recording]


@dataclass(frozen=True)
class Run:
    """A detector's output, tick by tick. A baseline has no `ddcl`, alerts or notices."""

    time: Ints
    labels: NDArray[np.int8]
    score: Floats
    alerting: Flags
    ddcl: Floats | None = None
    alerts: list[Alert] = field(default_factory=list)  # of every kind, in their latest state
    notices: list[tuple[int, Alert]] = field(default_factory=list)  # with their step's last tick

    @property
    def anomalies(self) -> list[Alert]:
        return [alert for alert in self.alerts if alert.kind == "anomaly"]


def run(
    config: Config,
    bundle: Bundle,
    recording: Recording,
    *,
    retrain: bool = False,
    every_tick: bool = False,
) -> Run:
    """Unless `every_tick` is set, only the ticks at the recording's own stamps are kept."""
    monitor = Monitor(config, bundle)
    walk = WalkForward(config, monitor, bundle) if retrain else None
    steps = list(walk.steps(recording) if walk else map(monitor.step, recording.inputs()))
    time = np.concatenate([step.scores.time for step in steps])
    own = np.isin(time, recording.time) | every_tick
    return Run(
        time[own],
        recording.labels_at(time[own]),
        np.concatenate([step.scores.score for step in steps])[own],
        np.concatenate([step.scores.alerting for step in steps])[own],
        np.concatenate([step.scores.ddcl for step in steps])[own],
        list({alert.id: alert for step in steps for alert in step.alerts}.values()),
        [(int(step.scores.time[-1]), notice) for step in steps for notice in step.notices],
    )


def data() -> Path:
    if not os.environ.get("NTLSTREAM_DATA"):
        raise SystemExit("Set NTLSTREAM_DATA to the folder of public data; see docs/detection.md.")
    return Path(os.environ["NTLSTREAM_DATA"])


def batadal(*tests: str, training: str = "BATADAL_dataset03.csv") -> Case:
    config, folder = load_config(CONFIGS / "batadal.yaml"), data() / "batadal"
    recordings = {
        name: read_recording([folder / "labelled" / f"{name}.csv"], config) for name in tests
    }
    return Case(
        "batadal", config, read_recording([folder / training], config).rows(config), recordings
    )


def skab_files(*folders: str) -> list[Path]:
    return [path for name in folders for path in sorted((data() / "skab" / name).glob("*.csv"))]


def skab(path: Path) -> Case:
    config, folder = load_config(CONFIGS / "skab.yaml"), path.parent.name
    whole = read_recording([path], config)
    assert whole.labels is not None
    early = slice(SKAB_TRAINING_ROWS)
    training = Recording(whole.time[early], whole.tags, whole.values[early]).rows(config)
    labels = whole.labels.copy()
    labels[early] = -1
    test = Recording(whole.time, whole.tags, whole.values, labels)
    return Case(f"{folder}/{path.stem}", config, training, {folder: test})


def tep_file(name: str) -> Floats:
    values = np.loadtxt(data() / "tep" / f"{name}.dat")
    return values.T if name == "d00" else values


def tep_recording(values: Floats, onset: int | None) -> Recording:
    """Rows from `onset` on are faulty; with no onset, all are normal."""
    time = 10_000 * DAY + 3 * MINUTE * np.arange(len(values))
    labels = (np.arange(len(values)) >= (len(values) if onset is None else onset)).astype(np.int8)
    return Recording(time, tuple(f"x{n}" for n in range(1, 53)), values, labels)


def tep_config() -> Config:
    return Config.model_validate({"plant": "tep", "period": "3m", "alerts": {"budget": "1/day"}})


def tep(*, tuning: bool) -> Case:
    suffix, onset = ("", 0) if tuning else ("_te", TEP_ONSET)
    tests = {f"{n}": tep_recording(tep_file(f"d{n:02}{suffix}"), onset) for n in range(1, 22)}
    if not tuning:
        tests["normal"] = tep_recording(tep_file("d00_te"), None)
    config = tep_config()
    return Case("tep", config, tep_recording(tep_file("d00"), None).rows(config), tests)


def simulated(*, tuning: bool) -> Case:
    """Three days train; then come 30 normal days and two with attacks, from other seeds."""
    config = Config.model_validate({"plant": "simulated", "period": "10s"})
    first = 100 if tuning else 11

    def days(count: int, seed: int, attacks: bool) -> Recording:
        return simulate(count * 86_400, seed=seed, period=10 * SECOND, attacks=attacks).recording

    tests = {"attacks": days(2, first + 1, True), "normal": days(30, first + 2, False)}
    return Case("simulated", config, days(3, first, False).rows(config), tests)
