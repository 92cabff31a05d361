"""Bundles, each in a folder that never changes, and which of them is active."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.store.database import Database, reading, transaction, writing
from ntlstream.store.durable import draft_of

if TYPE_CHECKING:
    from ntlstream.bundle import Bundle


def publish(config: Config, bundle: "Bundle") -> None:
    """Stores a newly trained bundle and makes it the active one."""
    with writing(config) as db:
        folder = _folder(config, bundle.version)
        folder.parent.mkdir(exist_ok=True)
        if not folder.exists():  # the version comes from the content
            with draft_of(folder) as draft:
                draft.mkdir()
                bundle.save(draft)
        with transaction(db):
            db.execute(
                "INSERT OR IGNORE INTO models VALUES (?, ?)",
                (bundle.version, time.time_ns() // 1000),
            )
            db.execute("UPDATE plant SET active_model = ?", (bundle.version,))


def active_version(db: Database) -> str | None:
    version: str | None = db.execute("SELECT active_model FROM plant").fetchone()[0]
    return version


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
    from ntlstream.bundle import Bundle  # torch takes over a second to import

    folder = _folder(config, version)
    if not folder.is_dir():
        raise UserError(f"{folder}: the model is missing. Restore it, or run `ntlstream train`.")
    return Bundle.load(folder)


def _folder(config: Config, version: str) -> Path:
    return config.state_dir / "models" / version
