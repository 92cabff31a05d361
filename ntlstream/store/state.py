"""The one commit point: the source's positions, stored together with all that their input gave."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec

from ntlstream.records import Step
from ntlstream.store import alerts, chunks, late, outbox, rejections, signatures
from ntlstream.store.database import Database, transaction
from ntlstream.system.checksums import stamped, verified

_LOG_PAGES = 1000  # SQLite's default


@dataclass(frozen=True)
class Checkpoint:
    """Where a restart resumes."""

    positions: dict[str, int]  # the source's, by partition
    snapshot: bytes  # the monitor's
    model_version: str | None


def pack(steps: Sequence[Step]) -> list[chunks.Chunk]:
    return [chunk for step in steps for chunk in chunks.pack(step.rows, step.scores)]


def commit(
    db: Database,
    checkpoint: Checkpoint,
    steps: Sequence[Step],
    channels: Collection[str],
    packed: list[chunks.Chunk] | None = None,
    *,
    synced: bool = True,
) -> None:
    """`packed` is `pack(steps)`, from a caller that has worked it out in another thread."""
    # Now and then a commit also copies the log into the database. One with a notice puts that off,
    # but not for ever, since every commit of a backlog may have one.
    noticed = any(step.notices for step in steps)
    db.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES * (4 if noticed else 1)}")
    with transaction(db, synced=synced):
        db.execute(
            "REPLACE INTO checkpoint (one, model_version, content) VALUES (1, ?, ?)",
            (checkpoint.model_version, _encode(checkpoint)),
        )
        chunks.append(db, pack(steps) if packed is None else packed)
        for step in steps:
            for alert in step.alerts:
                alerts.save(db, alert)
            for notice in step.notices:
                outbox.queue(db, notice, channels)
                signatures.add(db, notice)
        if unscored := [item for step in steps for item in step.rejections]:
            rejections.save(db, unscored)
            late.save(db, [item.kept for item in unscored if item.kept])


def last_checkpoint(db: Database) -> Checkpoint | None:
    found = db.execute("SELECT content FROM checkpoint").fetchone()
    return found and _decode(found[0])


def _encode(checkpoint: Checkpoint) -> bytes:
    """The keys are the stored format: changing one takes a migration."""
    fields = {
        "positions": checkpoint.positions,
        "snapshot": checkpoint.snapshot,
        "model_version": checkpoint.model_version,
    }
    return stamped(msgspec.msgpack.encode(fields))


def _decode(stored: bytes) -> Checkpoint:
    fields = msgspec.msgpack.decode(verified(stored, "the checkpoint"))
    return Checkpoint(
        positions=fields["positions"],
        snapshot=fields["snapshot"],
        model_version=fields["model_version"],
    )
