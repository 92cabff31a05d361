"""The one commit point: how far the source was read, together with all that came of it."""

import fcntl
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import msgspec

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Step
from ntlstream.store import alerts, chunks, outbox, rejections
from ntlstream.store.database import Database, transaction
from ntlstream.system.checksums import stamped, verified


@dataclass(frozen=True)
class Checkpoint:
    """Where a restart carries on."""

    positions: dict[str, int]
    snapshot: bytes
    model_version: str | None


def commit(
    db: Database, checkpoint: Checkpoint, steps: Sequence[Step], channels: Collection[str]
) -> None:
    with transaction(db):
        db.execute(
            "INSERT OR REPLACE INTO checkpoint VALUES (1, ?, ?)",
            (checkpoint.model_version, stamped(msgspec.msgpack.encode(checkpoint))),
        )
        for step in steps:
            chunks.append(db, step.rows, step.scores)
            for alert in step.alerts:
                alerts.save(db, alert)
            for notice in step.notices:
                outbox.queue(db, notice, channels)
        rejections.save(db, [item for step in steps for item in step.rejections])


def last_checkpoint(db: Database) -> Checkpoint | None:
    found = db.execute("SELECT content FROM checkpoint").fetchone()
    return found and msgspec.msgpack.decode(verified(found[0], "the checkpoint"), type=Checkpoint)


@contextmanager
def sole_daemon(config: Config) -> Iterator[None]:
    """The kernel lets go of the lock when the process ends, however it ends."""
    config.state_dir.mkdir(parents=True, exist_ok=True)
    with (config.state_dir / "serve.lock").open("a") as file:
        for _ in range(10):  # `is_served` holds it for a moment
            if _locked(file, fcntl.LOCK_EX):
                break
            time.sleep(0.02)
        else:
            raise UserError(
                f"{config.state_dir}: another ntlstream is already serving from this folder. "
                "Stop it first, or give this plant its own state_dir."
            )
        yield


def is_served(config: Config) -> bool:
    try:
        with (config.state_dir / "serve.lock").open() as file:
            return not _locked(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _locked(file: IO[str], how: int) -> bool:
    try:
        fcntl.flock(file, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
