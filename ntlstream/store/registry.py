"""The stored bundles, each in a folder that never changes, and which of them is active."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.store import journal, refusals
from ntlstream.store.answers import HoldJson, stamp
from ntlstream.store.database import Database, reading, reading_unmigrated, transaction, writing
from ntlstream.system.clock import now
from ntlstream.system.durable import draft_of

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

BUNDLE_FORMAT = 2  # the same as `bundle.FORMAT`, which takes torch to import
KEPT_NEWEST, KEPT_ACTIVE = 10, 5
ABANDONED_SECONDS = 86_400  # a folder that is not listed may be one that `train` is still writing
ASKED_FOR = ("command", "feedback")  # the causes of a training that an operator waits for


@dataclass(frozen=True)
class Hold:
    """An operator chose the active model, so no training replaces it."""

    version: str
    author: str
    at: int

    def __str__(self) -> str:
        return f"Model {self.version} is held by {self.author}, until `ntlstream models release`."

    def to_json(self) -> HoldJson:
        since = stamp(self.at)
        return {"version": self.version, "author": self.author, "since": since, "text": str(self)}


@dataclass(frozen=True)
class Entry:
    """How a bundle came to be trained, and the gate's result for it."""

    version: str
    added_at: int  # when its training began
    newest_tick: int | None  # the newest stored tick at that time
    cause: str
    promoted: bool
    reason: str


def submit(config: Config, bundle: "Bundle", entry: Entry, tried_against: str | None) -> Entry:
    """Stores a bundle. It becomes active if it passed the gate against the active one.

    A held model stays active, unless it cannot score.
    """
    with writing(config) as db:
        folder = _folder(config, bundle.version)
        folder.parent.mkdir(exist_ok=True)
        try:
            load_bundle(config, bundle.version)  # a version is a checksum: this one may be stored
        except UserError:
            shutil.rmtree(folder, ignore_errors=True)
            with draft_of(folder) as draft:
                draft.mkdir()
                bundle.save(draft)
        with transaction(db):
            if entry.promoted and active_version(db) not in (tried_against, bundle.version):
                reason = "Another model became active while it was being trained."
                entry = replace(entry, promoted=False, reason=reason)
            held = hold(db) if entry.promoted else None
            if held and held.version != bundle.version and _can_score(config, held.version):
                reason = f"{held} Otherwise this one would pass. {entry.reason}"
                entry = replace(entry, promoted=False, reason=reason)
            _save_entry(db, entry)
            if entry.promoted:
                _activate(db, bundle.version)
            elif entry.cause in ASKED_FOR:
                refusals.tell(db, config.plant, entry.version, entry.reason)
            expired = _expire(db)
            listed = {each.version for each in entries(db)}
    for other in folder.parent.iterdir():
        with suppress(OSError):
            abandoned = time.time() - other.stat().st_mtime > ABANDONED_SECONDS
            if other.name in expired or (abandoned and other.name not in listed):
                shutil.rmtree(other)
    return entry


def promote(config: Config, version: str, author: str = "an operator") -> Hold | None:
    """Any model but the newest that passed the gate is held, or retraining would undo this."""
    _check_can_score(config, version)
    with writing(config) as db, transaction(db):
        _activate(db, version)
        passed = [entry.version for entry in entries(db) if entry.promoted]
        _set_hold(db, None if [version] == passed[-1:] else author)
        journal.add(db, author, "promoted a model", None, version)
        return hold(db)


def roll_back(config: Config, author: str = "an operator") -> str:
    """Makes the previously active model active again, and holds it. Returns its version."""
    with writing(config) as db, transaction(db):
        last = db.execute("SELECT id, version FROM activations ORDER BY id DESC LIMIT 2").fetchall()
        if len(last) < 2:
            raise UserError(
                "No model was active before this one. `ntlstream models list` shows the others, "
                "and `ntlstream models promote` makes one active."
            )
        _check_can_score(config, last[1][1])
        db.execute("DELETE FROM activations WHERE id = ?", last[0][:1])
        _set_hold(db, author)
        journal.add(db, author, "rolled back", None, f"from {last[0][1]} to {last[1][1]}")
        return str(last[1][1])


def release(config: Config, author: str) -> Hold:
    with writing(config) as db, transaction(db):
        if (held := hold(db)) is None:
            raise UserError("No model is held, so training can already replace the active one.")
        _set_hold(db, None)
        journal.add(db, author, "released a model", None, held.version)
        return held


def retire(config: Config, unfit: Callable[[dict[str, Any]], bool]) -> str | None:
    """If the active model's manifest is `unfit`, goes back to the last active one that is not.

    Returns that version, if there is one. Either way, an unfit model is no longer held.
    """

    def is_unfit(version: str) -> bool:
        try:
            manifest = json.loads(_manifest(config, version))
        except UserError:
            return False
        return bool(manifest["format"] == BUNDLE_FORMAT and unfit(manifest))

    with reading(config) as db:
        versions = activations(db)
    if not versions or not is_unfit(versions[0]):
        return None
    # Loading a model can take seconds, so it is done before the daemon is locked out.
    fit = next((v for v in versions[1:] if not is_unfit(v) and _can_score(config, v)), None)
    with writing(config) as db, transaction(db):
        if activations(db) == versions:
            _set_hold(db, None)
            db.execute(
                """DELETE FROM activations
                WHERE id > (SELECT max(id) FROM activations WHERE version = ?)""",
                (fit,),
            )
            return fit
    return retire(config, unfit)  # another model became active meanwhile


def hold(db: Database) -> Hold | None:
    found = db.execute("SELECT author, at FROM hold").fetchone()
    return found and Hold(str(active_version(db)), *found)


def entries(db: Database) -> list[Entry]:
    """The oldest first."""
    found = db.execute(
        "SELECT version, added_at, newest_tick, cause, promoted, reason FROM models ORDER BY id"
    )
    return [Entry(v, at, tick, cause, bool(ok), why) for v, at, tick, cause, ok, why in found]


def active_version(db: Database) -> str | None:
    found = db.execute("SELECT version FROM activations ORDER BY id DESC LIMIT 1").fetchone()
    return None if found is None else str(found[0])


def activations(db: Database) -> list[str]:
    """The active version, then those that were active before it."""
    return [name for (name,) in db.execute("SELECT version FROM activations ORDER BY id DESC")]


def active_tags(config: Config) -> tuple[str, ...]:
    """The active model's tags, without loading it. Empty if no model can be read."""
    # `check` calls this while the previous release still serves. `activations` is in every format.
    with reading_unmigrated(config) as db:
        version = active_version(db)
    try:
        return tuple(json.loads(_manifest(config, str(version)))["tags"])
    except (UserError, KeyError):
        return ()


def outdated_manifest(config: Config, version: str | None) -> dict[str, Any] | None:
    """The manifest of a model from an earlier release. None for any other, or a damaged one."""
    try:
        manifest: dict[str, Any] = json.loads(_manifest(config, str(version)))
    except UserError:
        return None
    return manifest if manifest["format"] < BUNDLE_FORMAT else None


def is_outdated(config: Config, version: str | None) -> bool:
    return outdated_manifest(config, version) is not None


def active_bundle(config: Config) -> "Bundle":
    with reading(config) as db:
        version = active_version(db)
    if version is None:
        raise UserError(
            f"{config.state_dir}: holds no model yet. Run `ntlstream train FILE` on a recording "
            "of normal running first."
        )
    return load_bundle(config, version)


def load_bundle(config: Config, version: str) -> "Bundle":
    from ntlstream.detection.bundle import Bundle

    _manifest(config, version)
    return Bundle.load(_folder(config, version))


def _can_score(config: Config, version: str) -> bool:
    try:
        _check_can_score(config, version)
    except UserError:
        return False
    return True


def _check_can_score(config: Config, version: str) -> None:
    if is_outdated(config, version):
        raise UserError(
            f"Model {version} is from an earlier release of ntlstream, and this one cannot score "
            "with it. `ntlstream train` makes a new model, and `ntlstream train FILE` makes one "
            "from the recording that this was trained on."
        )
    load_bundle(config, version)


def _manifest(config: Config, version: str) -> bytes:
    """Checks the manifest against the version, which is the start of its SHA-256."""
    path = _folder(config, version) / "manifest.json"
    remedy = "Restore the model from a backup, or run `ntlstream train`."
    try:
        written = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. {remedy}") from None
    if not hashlib.sha256(written).hexdigest().startswith(version):
        raise UserError(f"{path}: is damaged. {remedy}")
    return written


def _save_entry(db: Database, entry: Entry) -> None:
    db.execute(
        """REPLACE INTO models (version, added_at, newest_tick, cause, promoted, reason)
        VALUES (?, ?, ?, ?, ?, ?)""",
        (
            *(entry.version, entry.added_at, entry.newest_tick),
            *(entry.cause, entry.promoted, entry.reason),
        ),
    )


def _activate(db: Database, version: str) -> None:
    if version != active_version(db):
        db.execute("INSERT INTO activations (version) VALUES (?)", (version,))
        _set_hold(db, None)
    refusals.end(db)


def _set_hold(db: Database, author: str | None) -> None:
    db.execute("DELETE FROM hold")
    if author is not None:
        db.execute("INSERT INTO hold VALUES (1, ?, ?)", (journal.checked_author(author), now()))


def _expire(db: Database) -> list[str]:
    db.execute(
        """DELETE FROM activations WHERE id NOT IN (
            SELECT id FROM activations ORDER BY id DESC LIMIT ?
        )""",
        (KEPT_ACTIVE,),
    )
    found = db.execute(
        """DELETE FROM models WHERE id NOT IN (SELECT id FROM models ORDER BY id DESC LIMIT ?)
        AND version NOT IN (SELECT version FROM activations)
        AND version IS NOT (SELECT model_version FROM checkpoint) RETURNING version""",
        (KEPT_NEWEST,),
    )
    return [version for (version,) in found.fetchall()]


def _folder(config: Config, version: str) -> Path:
    return config.state_dir / "models" / version
