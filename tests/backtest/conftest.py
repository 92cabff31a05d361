from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from ntlstream.backtest import run
from ntlstream.config.load import load_config
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.monitor import Monitor
from ntlstream.records import Alert
from ntlstream.sources.recording import Recording
from ntlstream.training.suite import train
from tests.plants import small_plant
from tests.stored import activate

TAGS = ("</script><b>one", "<b>two</b>", "<!--<script>", "[red]{{ 7 * 7 }}\x1b[2J")

SETTINGS = """
plant: </title><b>works
period: 1s
files: {label_column: fault}
alerts: {budget: 1/day}
tags:
  "</script><b>one": {unit: <b>bar, description: <img src=x>}
  "<b>two</b>":
  "<!--<script>":
  "[red]{{ 7 * 7 }}\\e[2J":
"""


@dataclass
class Trained:
    """A model of a plant whose names are all markup, and a later recording of it.

    Two faults are labelled: rows 500 to 559 are far off, and rows 1000 to 1009 show nothing.
    """

    config_path: Path
    config: Config
    bundle: Bundle
    training: Recording
    recording: Recording


@pytest.fixture
def scripted(trained, tmp_path, monkeypatch):
    """A backtest of `trained` whose alerts are given, each as (kind, first row, last or None)."""
    time = trained.recording.time.tolist()

    def backtest(*script):
        alerts, alerting = [], np.zeros(len(time), bool)
        for number, (kind, first, last) in enumerate(script):
            ended, state = (None, "firing") if last is None else (time[last], "resolved")
            times, words = (time[first], time[first], ended), f"words of {kind}"
            alerts.append(Alert(f"id{number}", "p", kind, state, *times, 9, (), "m", summary=words))
            alerting[first:last] |= kind == "anomaly"

        class Scripted(Monitor):
            def step(self, inputs):
                step = super().step(inputs)
                return replace(step, alerts=alerts, scores=replace(step.scores, alerting=alerting))

        monkeypatch.setattr(run, "Monitor", Scripted)
        return run.backtest(trained.config, trained.bundle, trained.recording, tmp_path)

    return backtest


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    config_path = tmp_path_factory.mktemp("trained") / "plant.yaml"
    config_path.write_text(SETTINGS)
    config = load_config(config_path)
    rows = replace(small_plant(2000, 0), tags=TAGS)
    early, late = rows[:800], rows[800:]
    bundle = train(early, config, lambda stage, done: None)
    activate(config, bundle)
    late.values[500:560, 0] += 20 * early.values[:, 0].std()
    labels = np.zeros(len(late), np.int8)
    labels[500:560] = labels[1000:1010] = 1
    training = Recording(early.time, TAGS, early.values)
    return Trained(
        config_path, config, bundle, training, Recording(late.time, TAGS, late.values, labels)
    )
