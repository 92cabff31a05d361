"""Plants at 1 Hz in one process that is held to one core. The broker has the others."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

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
WARM_ROWS = 100
SETTLE_SECONDS, HALF_SECONDS = 30, 30
SAMPLED = 40  # plants


def on_one_core(bench: Bench) -> Iterator[str]:
    """A row is due once the message is sent that closes it. Its wait ends with its commit."""
    cores, memory = sorted(os.sched_getaffinity(0)), {}
    os.sched_setaffinity(0, cores[1:])
    try:
        for count in COUNTS:
            share, memory[count], waits = _run(bench, count, cores[0])
            yield (
                f"{count} plants: {share:.0%} of the core, {share / count * 1000:.2f} ms a row, "
                f"{memory[count]:,.0f} MB; the longest wait for a commit is {waits[0]:.1f} s, "
                f"and {waits[1]:.1f} s in the next {HALF_SECONDS} s"
            )
    finally:
        os.sched_setaffinity(0, cores)
    added = (memory[COUNTS[-1]] - memory[COUNTS[0]]) / (COUNTS[-1] - COUNTS[0])
    yield f"{added:.1f} MB for each added plant"


def _run(bench: Bench, count: int, core: int) -> tuple[float, float, list[float]]:
    folder, names = bench.folder(), [f"plant{number}" for number in range(count)]
    states = [folder / "state" / "plants" / name for name in names]
    with ExitStack() as stack:
        broker, producer = stack.enter_context(bench.kafka(names, linger_ms=20))
        channel = stack.enter_context(webhook())
        for name, state in zip(names, states, strict=True):
            bench.plant(folder / f"{name}.yaml", state, broker, channel.setting)
        serve = ["taskset", "--cpu-list", str(core), *NTLSTREAM, "serve", "--config", str(folder)]
        pid = stack.enter_context(running(serve, folder / "log"))
        stop, began = threading.Event(), int(time.time())
        sender = threading.Thread(target=_send, args=(bench, producer, names, began, stop))
        sender.start()
        stack.callback(sender.join)
        stack.callback(stop.set)
        for state in states:
            wait_for(state, began - LATENESS)
        time.sleep(SETTLE_SECONDS)

        clock, (cpu, _), waits = time.monotonic(), used(pid), [0.0, 0.0]
        rng = np.random.default_rng(0)
        while (half := int((time.monotonic() - clock) / HALF_SECONDS)) < 2:
            for plant in rng.choice(count, min(SAMPLED, count), replace=False):
                due = newest_second(states[plant]) + 1 + LATENESS + 1 + plant / count
                waits[half] = max(waits[half], time.time() - due)
            time.sleep(0.9)
        spent, memory = used(pid)
        return (spent - cpu) / (time.monotonic() - clock), memory, waits


def _send(bench: Bench, producer: Any, names: list[str], began: int, stop: threading.Event) -> None:
    """The plants take turns through each second, and each is at its own place in the recording."""
    values, second = bench.rows[1], began - WARM_ROWS
    while not stop.is_set():
        for plant, name in enumerate(names):
            if (early := second + plant / len(names) - time.time()) > 0.005:
                time.sleep(early)
            row = 800 * plant + second - began + WARM_ROWS
            producer.send(name, bench.message(second, values[row]))
        second += 1
