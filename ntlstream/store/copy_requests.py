"""Lets a command wait until its change to a group's plant is in a shared copy.

Until then a takeover would lose the change. The command creates a request file in the state folder.
The plant's owner notes the requests, writes a copy, and deletes them once Kafka has accepted it.
"""

import os
import time
from pathlib import Path
from uuid import uuid4

from ntlstream.config.schema import Config
from ntlstream.errors import UserError

WAIT_SECONDS = 30.0


def ask_for_copy(config: Config) -> None:
    request = _folder(config) / uuid4().hex
    request.parent.mkdir(exist_ok=True)
    request.touch()
    deadline = time.monotonic() + WAIT_SECONDS
    while request.exists():
        if time.monotonic() > deadline:
            raise UserError(
                f"Recorded on this worker, but not yet in group.shared_dir after {WAIT_SECONDS:g}s,"
                " so a takeover would lose it. Check the worker's log, then `ntlstream status`."
            )
        time.sleep(0.05)


def waiting(config: Config) -> set[Path]:
    try:
        with os.scandir(_folder(config)) as found:
            return {Path(entry.path) for entry in found}
    except OSError:
        return set()


def _folder(config: Config) -> Path:
    return config.state_dir / "unshared"
