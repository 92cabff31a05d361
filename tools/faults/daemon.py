"""`ntlstream serve` in a process of its own, forked from a server that has done the imports."""

import json
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from ntlstream.cli.main import main
from ntlstream.system.clock import SYSTEM_CLOCK, Clock

PATIENCE_SECONDS = 120

Found = TypeVar("Found")

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "ntlstream.detection.bundle",
        "ntlstream.cli.main",
        "ntlstream.daemon.serve",
        "ntlstream.sources.live",
        "ntlstream.sources.opcua.receiver",
    ]
)


class Daemon:
    """`prepare` runs in its process first, so it must be something that pickle can name."""

    def __init__(
        self,
        config_path: Path,
        prepare: Callable[[], None] | None = None,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.lines: list[str] = []  # standard error, through a pipe, which no disk fault touches
        self.patience = PATIENCE_SECONDS
        ours, theirs = FORKS.Pipe(duplex=False)
        self.process = FORKS.Process(target=_serve, args=(config_path, prepare, clock, theirs))
        self.process.start()
        theirs.close()
        self._listener = threading.Thread(target=self._listen, args=(ours,))
        self._listener.start()

    def logged(self, event: str) -> list[dict[str, Any]]:
        entries = [json.loads(line) for line in self.lines if line.startswith("{")]
        return [entry for entry in entries if entry["event"].startswith(event)]

    def wait(self, condition: Callable[[], Found], what: str) -> Found:
        deadline = time.monotonic() + self.patience
        while not (found := condition()):
            if not self.process.is_alive() or time.monotonic() > deadline:
                raise AssertionError(f"gave up waiting for {what}:\n{self._tail()}")
            time.sleep(0.05)
        return found

    def ends_with(self, status: int) -> str:
        """Waits for its end, and returns its last line. A signal's status is negative."""
        self.process.join(PATIENCE_SECONDS)
        if (found := self.process.exitcode) is not None:
            self._listener.join()
        if found != status or any("Traceback" in line for line in self.lines):
            raise AssertionError(f"expected status {status}, not {found}:\n{self._tail()}")
        return "".join(self.lines[-1:])

    def wait_for(self, event: str) -> dict[str, Any]:
        return self.wait(lambda: self.logged(event), f'"{event}" in the log')[0]

    def stop(self) -> None:
        self.process.terminate()
        self.ends_with(0)

    def kill(self) -> None:
        self.process.kill()
        self.process.join()

    def _tail(self) -> str:
        return "".join(self.lines[-30:])

    def _listen(self, pipe: Connection) -> None:
        with pipe, os.fdopen(pipe.fileno(), closefd=False) as log:
            for line in log:
                self.lines += [line] * line.endswith("\n")


def _serve(
    config_path: Path, prepare: Callable[[], None] | None, clock: Clock, log: Connection
) -> None:
    os.dup2(log.fileno(), sys.stderr.fileno())
    if prepare:
        prepare()
    main(["serve", "--config", str(config_path)], obj=clock)
