"""The setting of every fault case: a plant's rows in three parts, the first ending in an alert."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ntlstream.daemon.health import symptoms
from ntlstream.detection.bundle import Bundle
from ntlstream.records import Rows
from ntlstream.sources.kafka import client
from ntlstream.times import DAY
from tools.fast_clock import FastClock
from tools.faults.compare import differences
from tools.faults.daemon import FORKS, Daemon
from tools.faults.rig import Rig

ROWS = 2600

SPEED = 15  # of a hurried daemon's clock
CONNECT_SECONDS = 2  # of a hurried daemon; its clock does not reach Kafka's client


@dataclass(frozen=True)
class Script:
    parts: Sequence[Rows]
    bundles: Sequence[Bundle]  # the last is active
    hurried: bool  # the daemon's waits are seconds instead of minutes

    @classmethod
    def of(cls, normal: Rows, bundles: Sequence[Bundle], hurried: bool) -> "Script":
        """An outage at the start fills an archive file. Rows close 600 s behind the newest."""
        rows = normal[:ROWS]
        rows = replace(rows, time=rows.time + (np.arange(ROWS) >= 50) * DAY)
        fault = np.zeros_like(rows.values)
        fault[400:900, 1] = fault[1500:1600, 2] = 3
        rows = replace(rows, values=rows.values + fault * rows.values.std(axis=0))
        return cls([rows[:1200], rows[1200:1700], rows[1700:]], bundles, hurried)


class Scene(Rig):
    def __init__(self, folder: Path, bootstrap: str, script: Script, calm: Rig | None) -> None:
        super().__init__(folder, bootstrap)
        self.script, self.calm, self.left = script, calm, list(script.parts)
        self.clock_error = FORKS.RawValue("d", 0)  # seconds that the daemon's wall clock is ahead
        for bundle in script.bundles:
            self.activate(bundle)

    def start(self, log: str | None = None) -> Daemon:
        prepare = partial(_prepare, self.script.hurried, self.clock_error, log)
        self.daemon = self.serve(prepare, FastClock(SPEED if self.script.hurried else 1))
        if not self.script.hurried:
            self.daemon.patience += int(symptoms.LONG_SECONDS)
        return self.daemon

    def advance(self) -> None:
        """Publishes the next part."""
        self.publish(self.left.pop(0))

    def settle(self) -> None:
        self.daemon.wait(self.is_caught_up, "all that was published")

    def begin(self) -> None:
        """Returns with the daemon running, an archive file sealed and an alert open."""
        self.advance()
        self.start().wait_for("history sealed")
        self.settle()
        assert len(self.heard("anomaly")) > len(self.heard("anomaly", "resolved"))

    def wait_for_notice(self, kind: str, words: str = "", state: str = "firing") -> dict[str, Any]:
        """Waits until the webhook has such a notice, with these words in its summary."""
        return self.daemon.wait(
            lambda: [each for each in self.heard(kind, state) if words in each["summary"]],
            f'a notice of {kind}, {state}, that says "{words}"',
        )[0]

    def wait_for_ending(self, notice: dict[str, Any]) -> None:
        self.daemon.wait(
            lambda: notice["id"] in [each["id"] for each in self.heard(notice["kind"], "resolved")],
            f"the end of {notice['kind']}",
        )

    def fails_to_start(self, words: str) -> None:
        """A daemon that starts now ends with one message."""
        said = self.start().ends_with(1)
        assert words in said, said

    def finish(self) -> None:
        while self.left:
            self.advance()
        self.settle()
        self.daemon.stop()

    def ends_undisturbed(self) -> None:
        self.finish()
        assert self.calm
        found = list(differences(self.calm, self, Rows.concat(self.script.parts)))
        assert not found, found


@contextmanager
def undisturbed(folder: Path, bootstrap: str, script: Script) -> Iterator[Rig]:
    with Scene(folder, bootstrap, script, None) as scene:
        scene.begin()
        scene.finish()
        yield scene


def _prepare(hurried: bool, clock_error: Any, log: str | None) -> None:
    """Runs in the daemon's process, so the machine's clock is never touched."""
    real = time.time_ns
    time.time_ns = lambda: real() + int(clock_error.value * 1e9)
    time.time = lambda: time.time_ns() / 1e9
    if log:
        os.dup2(os.open(log, os.O_WRONLY), sys.stderr.fileno())
    if hurried:
        client.CONNECT_SECONDS = CONNECT_SECONDS
