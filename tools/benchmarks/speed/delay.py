"""From sending the message that decides an alert until the webhook has the alert.

Event time runs fast between the trials, but each deciding message meets a daemon at rest. The
relay's trials alternate with the daemon's.
"""

import json
import queue
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ntlstream.config.load import load_config
from ntlstream.store.alerts import list_alerts
from ntlstream.times import DAY, SECOND, format_instant
from tools.benchmarks.speed.bench import LATENESS, NTLSTREAM, START, Bench, running, wait_for
from tools.benchmarks.speed.hook import Hook, webhook

TRIALS, WARM_TRIALS = 300, 20  # the broker compiles its code as it runs
REST_SECONDS = 0.1
CALM_ROWS = 240  # enough for the last alert to end
FAULTY_ROWS = 3  # the fewest that open an alert at 1 Hz


class Plant:
    def __init__(self, bench: Bench, producer: Any, hook: Hook, state: Path) -> None:
        self._arrivals, self._state, self.missed = hook.arrivals, state, 0
        self._bench, self._producer, self.second = bench, producer, START
        self._calm = bench.rows[1][:900_000]

    def run(self, rows: int, fault: float = 0) -> None:
        for _ in range(rows):
            self._producer.send("delay", self._next(fault))

    def catch_up(self, rows: int) -> None:
        self.run(rows)
        wait_for(self._state, self.second - LATENESS - 2)

    def trial(self) -> tuple[float, float] | None:
        """The daemon's delay and the relay's, unless another message decided the alert."""
        self.run(CALM_ROWS)
        self.run(FAULTY_ROWS, fault=1e4)
        decided_at = format_instant((self.second - 1) * SECOND)
        self.run(LATENESS)
        message = self._next(0)  # the first that is more than the lateness past that row
        ours = self._timed("delay", message, "detected_at", decided_at)
        theirs = self._timed("relay", message, "time", json.loads(message)["time"])
        self.missed += not (ours and theirs)
        return (ours, theirs) if ours and theirs else None

    def _next(self, fault: float) -> bytes:
        values = self._calm[(self.second - START) % len(self._calm)].copy()
        values[1] += fault
        self.second += 1
        return self._bench.message(self.second - 1, values)

    def _timed(self, topic: str, message: bytes, field: str, expected: str) -> float | None:
        self._producer.flush()
        with suppress(queue.Empty):
            while True:
                self._arrivals.get(timeout=REST_SECONDS)
        sent_at = time.perf_counter()
        self._producer.send(topic, message)
        while True:
            try:
                at, body = self._arrivals.get(timeout=2)
            except queue.Empty:
                if topic == "delay" and self._has_no_alert(expected):
                    return None
            else:
                if json.loads(body).get(field) == expected:
                    return at - sent_at

    def _has_no_alert(self, detected_at: str) -> bool:
        """An alert that is only slow is waited for, and counts."""
        wait_for(self._state, self.second - LATENESS - 2)
        stored = list_alerts(load_config(self._state.with_name("delay.yaml")))
        return all(format_instant(alert.detected_at) != detected_at for alert in stored)


def against_a_relay(bench: Bench) -> Iterator[str]:
    """So many faults pass for drift, so retraining is off until it is wanted.

    Then it is the daemon's own, set off by letting a day of event time go by.
    """
    folder, worst = bench.folder(), []
    with ExitStack() as stack:
        hook = stack.enter_context(webhook())
        broker, producer = stack.enter_context(bench.kafka(["delay", "relay"]))
        bench.plant(config := folder / "delay.yaml", folder / "state", broker, hook.setting)
        relay = [sys.executable, "-m", "tools.benchmarks.speed.scripts", broker, "relay", hook.url]
        stack.enter_context(running(relay, folder / "relay.log"))
        plant, usual = Plant(bench, producer, hook, folder / "state"), config.read_text()
        for training in (False, True):
            config.write_text(usual if training else f"{usual}\ntraining: {{retrain_every: never}}")
            with running([*NTLSTREAM, "serve", "--config", str(config)], folder / "log") as pid:
                delays = np.array(list(islice(_trials(plant, pid, training), TRIALS))) * 1000
            median, rare = np.quantile(delays, [0.5, 0.99], axis=0)
            worst.append(rare[0])
            yield (
                f"{'' if training else 'not '}retraining: "
                f"median {median[0]:.1f} against {median[1]:.1f} ms; "
                f"99th percentile {rare[0]:.1f} against {rare[1]:.1f} ms, "
                f"{rare[0] / rare[1]:.1f} times"
            )
    yield f"retraining against not: {worst[1] / worst[0]:.2f} times"
    yield f"{plant.missed} trials left out, as another message decided their alert"


def _trials(plant: Plant, pid: int, training: bool) -> Iterator[tuple[float, float]]:
    def trains() -> bool:
        return bool(Path(f"/proc/{pid}/task/{pid}/children").read_text())

    plant.catch_up(1000)
    for _ in range(WARM_TRIALS):
        plant.trial()
    while plant.missed < TRIALS:
        if training and not trains():
            plant.catch_up(DAY // SECOND)
            time.sleep(2)
        elif (found := plant.trial()) and trains() == training:
            yield found
    raise RuntimeError("The alerts do not come as they should.")
