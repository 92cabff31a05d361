"""Tags that an operator has taken out of service. They are stored, but not judged or learned.

A suspension runs by the wall clock, and keeps the ticks that it has covered for training.
"""

from dataclasses import dataclass

from ntlstream.config.calculated import resting_on
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Label
from ntlstream.store import history, journal
from ntlstream.store.answers import SuspensionJson, stamp
from ntlstream.store.database import Database, transaction, writing
from ntlstream.system.clock import now
from ntlstream.times import DAY, SECOND, format_duration
from ntlstream.wording import zoned

LONGEST = 90 * DAY  # long enough for a spare part, and no tag is forgotten for good


@dataclass(frozen=True)
class Suspension:
    tag: str
    ends_at: int
    author: str
    reason: str

    def to_json(self) -> SuspensionJson:
        return SuspensionJson(
            tag=self.tag, ends_at=stamp(self.ends_at), author=self.author, reason=self.reason
        )


def suspend(config: Config, tag: str, duration: int, author: str, reason: str) -> Suspension:
    """It takes the place of the tag's earlier one."""
    if not SECOND <= duration <= LONGEST:
        raise UserError(f"A suspension lasts from 1s to {format_duration(LONGEST)}.")
    if not (reason := journal.checked_text(reason, "reason")):
        raise UserError("A suspension needs a reason. Say why, for those on the next shift.")
    made = Suspension(tag, now() + duration, journal.checked_author(author), reason)
    with writing(config) as db, transaction(db):
        _end(db, tag)
        db.execute(
            "INSERT INTO suspensions (tag, ends_at, author, reason, first) VALUES (?, ?, ?, ?, ?)",
            (tag, made.ends_at, made.author, reason, history.newest_tick(db) or 0),
        )
        until = zoned(made.ends_at, config.zone)
        journal.add(db, author, "suspended", None, f"{tag} until {until}: {reason}")
    return made


def warning(config: Config, tag: str) -> str | None:
    """What else is lost while the tag is suspended."""
    if any(resting_on([tag], config).intersection(run.when.tags) for run in config.runs.values()):
        return "running.when reads it, so stops go unnoticed meanwhile, and will alert."
    return None


def resume(config: Config, tag: str, author: str) -> None:
    with writing(config) as db, transaction(db):
        if tag not in in_force(db):
            raise UserError(f'"{tag}" is not suspended. `ntlstream tags list` shows which are.')
        _end(db, tag)
        journal.add(db, author, "resumed", None, tag)


def in_force(db: Database) -> dict[str, Suspension]:
    found = db.execute(
        "SELECT tag, ends_at, author, reason FROM suspensions WHERE last IS NULL AND ends_at > ?",
        (now(),),
    )
    return {fields[0]: Suspension(*fields) for fields in found}


def next_end(db: Database) -> int | None:
    """When `end_expired` next has one to end."""
    (at,) = db.execute("SELECT min(ends_at) FROM suspensions WHERE last IS NULL").fetchone()
    return None if at is None else int(at)


def covering(db: Database, tick: int) -> list[Suspension]:
    found = db.execute(
        """SELECT tag, ends_at, author, reason FROM suspensions
        WHERE first <= :tick AND coalesce(last, ends_at) >= :tick ORDER BY tag""",
        {"tick": tick},
    )
    return [Suspension(*fields) for fields in found]


def end_expired(db: Database) -> None:
    """The daemon calls this before it scores further rows."""
    expired = "SELECT tag FROM suspensions WHERE last IS NULL AND ends_at <= ?"
    for (tag,) in db.execute(expired, (now(),)).fetchall():
        with transaction(db):
            _end(db, tag, expired_only=True)


def as_labels(db: Database) -> list[Label]:
    found = db.execute(
        "SELECT first, coalesce(last, ?), tag FROM suspensions", (history.newest_tick(db) or 0,)
    )
    return [Label(first, last, "unfit", (tag,)) for first, last, tag in found]


def _end(db: Database, tag: str, *, expired_only: bool = False) -> None:
    db.execute(
        "UPDATE suspensions SET last = ? WHERE tag = ? AND last IS NULL AND (? OR ends_at <= ?)",
        (history.newest_tick(db) or 0, tag, not expired_only, now()),
    )
