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
from pathlib import Path
from typing import Any

import numpy as np

from ntlstream.times import DAY, SECOND, format_instant
from tools.benchmarks.speed.bench import LATENESS, NTLSTREAM, START, Bench, running, wait_for
from tools.benchmarks.speed.hook import Hook, webhook

TRIALS = 300
REST_SECONDS = 0.15
CALM_ROWS = 240  # enough for the last alert to end
FAULTY_ROWS = 3  # the fewest that open an alert at 1 Hz


class _Plant:
    def __init__(self, bench: Bench, producer: Any, hook: Hook) -> None:
        self._arrivals = hook.arrivals
        self._bench, self._producer, self.second = bench, producer, START
        self._calm = bench.rows[1][:900_000]

    def run(self, rows: int, fault: float = 0) -> None:
        for _ in range(rows):
            self._producer.send("delay", self._next(fault))

    def trial(self) -> tuple[float, float] | None:
        """The daemon's delay and the relay's, unless the alert came with another message."""
        self.run(CALM_ROWS)
        self.run(FAULTY_ROWS, fault=1e4)
        decided_at = format_instant((self.second - 1) * SECOND)
        self.run(LATENESS)
        message = self._next(0)  # the first that is more than the lateness past that row
        ours = self._timed("delay", message, "detected_at", decided_at)
        theirs = self._timed("relay", message, "time", json.loads(message)["time"])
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
        with suppress(queue.Empty):
            while True:
                at, body = self._arrivals.get(timeout=2)
                if json.loads(body).get(field) == expected:
                    return at - sent_at
        return None


def against_a_relay(bench: Bench) -> Iterator[str]:
    """The retraining is the daemon's own, set off by letting a day of event time go by."""
    folder, missed = bench.folder(), 0
    delays: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    with ExitStack() as stack:
        hook = stack.enter_context(webhook())
        broker, producer = stack.enter_context(bench.kafka(["delay", "relay"]))
        bench.plant(config := folder / "delay.yaml", folder / "state", broker, hook.setting)
        relay = [sys.executable, "-m", "tools.benchmarks.speed.scripts", broker, "relay", hook.url]
        stack.enter_context(running(relay, folder / "relay.log"))
        serve = [*NTLSTREAM, "serve", "--config", str(config)]
        pid = stack.enter_context(running(serve, folder / "log"))
        plant = _Plant(bench, producer, hook)
        plant.run(1000)
        wait_for(folder / "state", plant.second - LATENESS - 2)
        for _ in range(20):  # the broker compiles its code as it runs
            plant.trial()
        while min(map(len, delays.values())) < TRIALS:
            if len(delays[False]) >= TRIALS and not _trains(pid):
                plant.run(DAY // SECOND)
                wait_for(folder / "state", plant.second - LATENESS - 2)
                time.sleep(3)
            training, found = _trains(pid), plant.trial()
            missed += found is None
            if found and training == _trains(pid):
                delays[training].append(found)
            if missed > TRIALS:
                raise RuntimeError("The alerts do not come as they should.")
    calm, busy = (np.quantile(delays[key], [0.5, 0.99], axis=0) * 1000 for key in (False, True))
    for name, key, (median, worst) in (("not retraining", False, calm), ("retraining", True, busy)):
        yield (
            f"{name}, {len(delays[key])} alerts: "
            f"median {median[0]:.1f} against {median[1]:.1f} ms; "
            f"99th percentile {worst[0]:.1f} against {worst[1]:.1f} ms, "
            f"{worst[0] / worst[1]:.1f} times"
        )
    yield f"retraining against not: {busy[1, 0] / calm[1, 0]:.2f} times"
    yield f"{missed} trials left out, as another message decided their alert"


def _trains(pid: int) -> bool:
    return bool(Path(f"/proc/{pid}/task/{pid}/children").read_text())
