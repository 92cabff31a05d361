"""The database's formats, as numbered steps. SQLite's `user_version` counts the steps applied.

The steps are the only definition of the schema. A new database is made by running them all, so it
cannot differ from one that was migrated.

To change what is stored, add `format_N.py` with an `apply` function, and list it in `STEPS`.

- Never change a step that has been released.
- A step spells out the names and rules of its own time. It does not use the records or the store's
  encoders, which go on changing.
- A step runs inside one transaction, so it must not commit (`executescript` does) or write files.
- A step leaves a damaged value as it is. A new checksum would hide the damage, and failing would
  lock the user out of everything else.
"""

import sqlite3
from collections.abc import Callable

from ntlstream.store.migrations import format_1, format_2

STEPS: list[Callable[[sqlite3.Connection], None]] = [format_1.apply, format_2.apply]


def latest_format() -> int:
    return len(STEPS)


def format_of(db: sqlite3.Connection) -> int:
    """0 for a database with nothing in it yet."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def apply_next(db: sqlite3.Connection) -> None:
    """Call it in a transaction, so that the step and its number are stored together."""
    done = format_of(db)
    STEPS[done](db)
    db.execute(f"PRAGMA user_version = {done + 1}")
