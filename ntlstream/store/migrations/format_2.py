"""Format 2: each stored alert holds its severity, which release 0.1.0 computed on every read.

It also gets `causes`, its leading tag. Each item of evidence gets `basis` and `averaged_over`,
which that release did not record.
Nor did it record which values were held, so its chunks get a null in the new column `held`.
"""

import json
import sqlite3

from ntlstream.system.checksums import intact, stamped

# The rule of release 0.1.0, so that an old alert keeps the severity that people were told.
_CRITICAL_SCORE = 10.0
_CRITICAL_KINDS = ("no_data", "stale", "stalled", "lost_offsets")


def apply(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE chunks ADD COLUMN held BLOB")  # a bit a value; null if none is held
    db.execute(
        """CREATE TABLE hold (  -- an operator chose the active model, and no training replaces it
            one INTEGER PRIMARY KEY CHECK (one = 1),
            author TEXT NOT NULL,
            at INTEGER NOT NULL
        )"""
    )
    db.create_function("upgraded", 1, _upgraded)
    for table in ("alerts", "outbox"):  # each notice holds a copy of its alert
        # Damage can turn a blob into text that Python cannot decode.
        db.execute(f"UPDATE {table} SET alert = upgraded(alert) WHERE typeof(alert) = 'blob'")


def _upgraded(stored: bytes) -> bytes:
    if (content := intact(stored)) is None:
        return stored
    alert = json.loads(content)
    critical = (
        alert["peak_score"] >= _CRITICAL_SCORE
        or any(item["reason"] == "limit" for item in alert["evidence"])
        or alert["kind"] in _CRITICAL_KINDS
    )
    alert["severity"] = "critical" if critical else "warning"
    alert["causes"] = [[item["tag"], None] for item in alert["evidence"][:1]]
    for item in alert["evidence"]:
        item.update(basis=None, averaged_over=0)
    return stamped(json.dumps(alert).encode())
