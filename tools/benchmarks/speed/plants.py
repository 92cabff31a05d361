"""Plants at 1 Hz in one process that is held to one core. The broker has the others.

One plant in twenty has a faulty tag throughout, and so an open alert.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from confluent_kafka import Producer

from ntlstream.store import alerts
from tools.benchmarks.speed.bench import (
    LATENESS,
    NTLSTREAM,
    Bench,
    newest_second,
    running,
    used,
    wait_for,
)
from tools.benchmarks.speed.hook import webhook

COUNTS = (20, 200, 1000)
FAULTY = 20  # one plant in so many
WARM_ROWS, CALM_ROWS = 150, 100  # that are there at the start, and that come before a fault
LONGEST_WAIT = 2.0  # seconds
SETTLE_SECONDS = 60  # at most, for the backlog of the start
HALF_SECONDS = 30
SAMPLED = 40  # plants a second; all are looked at after each half


@dataclass
class _Result:
    started_in: float  # seconds, until every plant has scored the rows that were there
    share: float  # of the core
    megabytes: float
    waits: list[float]  # the longest in each half
    behind: int  # plants that were seen to wait too long
    in_alert: int  # of the faulty plants, at the start and at the end under one id
    others_in_alert: int  # at the end
    sender_behind: float = 0  # seconds, at the end. This part of a wait is not the daemon's


def on_one_core(bench: Bench, counts: Sequence[int] = COUNTS) -> Iterator[str]:
    """A row is due once the message is sent that closes it. Its wait ends with its commit."""
    cores, memory = sorted(os.sched_getaffinity(0)), {}
    os.sched_setaffinity(0, cores[1:])
    try:
        for count in counts:
            found, faulty = _run(bench, count, cores[0]), len(range(0, count, FAULTY))
            memory[count], met = found.megabytes, not found.behind and found.in_alert == faulty
            yield (
                f"{count} plants: {'met' if met else 'NOT MET'}. {found.share:.0%} of the core, "
                f"{found.share / count * 1000:.2f} ms a row, {found.megabytes:,.0f} MB, started in "
                f"{found.started_in:.0f} s; the longest wait for a commit is "
                f"{found.waits[0]:.1f} s, and {found.waits[1]:.1f} s in the next {HALF_SECONDS} s; "
                f"{found.behind} plants waited over {LONGEST_WAIT:g} s; {found.in_alert} of "
                f"{faulty} faulty plants were in alert throughout, and {found.others_in_alert} "
                f"others at the end; the sender was then {found.sender_behind:.1f} s behind"
            )
    finally:
        os.sched_setaffinity(0, cores)
    if (most := max(counts)) > (least := min(counts)):
        yield f"{(memory[most] - memory[least]) / (most - least):.1f} MB for each added plant"


def _run(bench: Bench, count: int, core: int) -> _Result:
    folder, names = bench.folder(), [f"plant{number}" for number in range(count)]
    states = [folder / "state" / "plants" / name for name in names]
    with ExitStack() as stack:
        broker, _ = stack.enter_context(bench.kafka(names))
        channel = stack.enter_context(webhook())
        for name, state in zip(names, states, strict=True):
            bench.plant(folder / f"{name}.yaml", state, broker, channel.setting)
        serve = ["taskset", "--cpu-list", str(core), *NTLSTREAM, "serve", "--config", str(folder)]
        pid = stack.enter_context(running(serve, folder / "log"))
        stop, began, lags = threading.Event(), int(time.time()), [0.0]
        sender = threading.Thread(target=_send, args=(bench, broker, names, began, stop, lags))
        sender.start()
        stack.callback(sender.join)
        stack.callback(stop.set)
        for state in states:
            wait_for(state, began - LATENESS)
        return replace(_measure(pid, states, time.time() - began), sender_behind=lags[-1])


def _measure(pid: int, states: list[Path], started_in: float) -> _Result:
    def wait_of(plant: int) -> float:
        closing_message = newest_second(states[plant]) + 1 + LATENESS + 1
        return time.time() - closing_message - plant / len(states)

    everyone, rng = range(len(states)), np.random.default_rng(0)
    deadline = time.monotonic() + SETTLE_SECONDS
    while max(map(wait_of, everyone)) > LONGEST_WAIT and time.monotonic() < deadline:
        time.sleep(2)
    time.sleep(5)

    opened = list(map(_anomalies, states[::FAULTY]))
    clock, (cpu, _), waits = time.monotonic(), used(pid), np.zeros((2, len(states)))
    for half, longest in enumerate(waits):
        while time.monotonic() < clock + (half + 1) * HALF_SECONDS:
            for plant in rng.choice(everyone, min(SAMPLED, len(states)), replace=False):
                longest[plant] = np.maximum(longest[plant], wait_of(plant))
            time.sleep(0.9)
        longest[:] = np.maximum(longest, [wait_of(plant) for plant in everyone])
    spent, memory = used(pid)
    share, still = (spent - cpu) / (time.monotonic() - clock), list(map(_anomalies, states))
    return _Result(
        started_in,
        share,
        memory,
        waits.max(axis=1).tolist(),
        behind=int((waits.max(axis=0) > LONGEST_WAIT).sum()),
        in_alert=sum(bool(then & now) for then, now in zip(opened, still[::FAULTY], strict=True)),
        others_in_alert=sum(bool(ids) for plant, ids in enumerate(still) if plant % FAULTY),
    )


def _anomalies(state: Path) -> set[str]:
    """The ids of those that are open."""
    with closing(sqlite3.connect(state / "state.db")) as db:
        return {alert.id for alert in alerts.firing(db, "anomaly")}


def _send(
    bench: Bench,
    broker: str,
    names: list[str],
    began: int,
    stop: threading.Event,
    lags: list[float],
) -> None:
    """The plants take turns through each second, and each is at its own place in the recording.

    `lags` gets how late the broker had each second's last message. kafka-python's producer
    goes through all its topics for each message, and falls behind at a few hundred.
    """
    producer = Producer({"bootstrap.servers": broker, "linger.ms": 20, "log_level": 0})

    def note_lag(due: float, *_: object) -> None:
        lags.append(time.time() - due)

    values, apart, row = bench.rows[1], 800_000 // max(len(names), 1000), 0
    fault = 1e4 * (np.arange(values.shape[1]) == 1)
    while not stop.is_set():
        second = began - WARM_ROWS + row
        for plant, name in enumerate(names):
            if (early := second + plant / len(names) - time.time()) > 0.005:
                time.sleep(early)
            faulty = plant % FAULTY == 0 and row >= CALM_ROWS
            message = bench.message(second, values[apart * plant + row] + faulty * fault)
            told = partial(note_lag, second + 1) if name == names[-1] else None
            producer.produce(name, message, on_delivery=told)
            producer.poll(0)
        row += 1
