"""Format 2: each stored alert holds its severity, which release 0.1.0 computed on every read.

It also gets `causes`, its leading tag. Each item of evidence gets `basis` and `averaged_over`,
which that release did not record.
Nor did it record which values were held, so its chunks get a null in the new column `held`.
"""

import json
import math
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
    db.execute("ALTER TABLE verdicts ADD COLUMN tags TEXT")  # JSON; null for all of its alert's
    db.execute(
        """CREATE TABLE suspensions (
            tag TEXT NOT NULL,
            ends_at INTEGER NOT NULL,
            author TEXT NOT NULL,
            reason TEXT NOT NULL,
            first INTEGER NOT NULL,  -- the ticks that it has covered
            last INTEGER  -- null until it is over
        )"""
    )
    db.create_function("upgraded", 1, _upgraded)
    for table in ("alerts", "outbox"):  # each notice holds a copy of its alert
        # Damage can turn a blob into text that Python cannot decode.
        db.execute(f"UPDATE {table} SET alert = upgraded(alert) WHERE typeof(alert) = 'blob'")
    _add_concerns(db)
    _add_late_readings(db)
    _add_incident_memory(db)


def _add_incident_memory(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE outbox ADD COLUMN similar TEXT")  # JSON: the match that a notice names
    db.execute(
        """CREATE TABLE signatures (  -- the alerts' evidence by tag, as they opened and ended
            kind TEXT NOT NULL,
            tag TEXT NOT NULL,
            detected_at INTEGER NOT NULL,
            alert_id TEXT NOT NULL,
            ended INTEGER NOT NULL,
            build_up INTEGER NOT NULL,
            share REAL NOT NULL,
            reason TEXT NOT NULL,
            basis TEXT,
            value REAL,
            miss REAL,
            reach REAL,
            PRIMARY KEY (kind, tag, detected_at, alert_id, ended)
        ) WITHOUT ROWID"""
    )
    found = db.execute("SELECT alert FROM alerts WHERE typeof(alert) = 'blob'").fetchall()
    for content in filter(None, (intact(stored) for (stored,) in found)):
        alert = json.loads(content)
        evidence, detected_at = alert["evidence"], alert["detected_at"]
        total = sum(item["share"] for item in evidence)
        onset = min([alert["started_at"], *(item["moved_at"] for item in evidence[:1])])
        for item in evidence:
            reach = (item["expected_high"] - item["expected_low"]) / 2
            miss = abs(item["value"] - item["expected_low"] - reach)
            db.execute(
                "REPLACE INTO signatures VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?)",
                (
                    *(alert["kind"], item["tag"], detected_at, alert["id"]),
                    *(alert["ended_at"] is not None, max(detected_at - onset, 0)),
                    *(item["share"] / total if total > 0 else 1 / len(evidence), item["reason"]),
                    *((item["value"], miss, reach) if math.isfinite(miss) else (None,) * 3),
                ),
            )


def _add_late_readings(db: sqlite3.Connection) -> None:
    db.execute(
        """CREATE TABLE late (  -- readings that missed their rows; the id is their order of arrival
            id INTEGER PRIMARY KEY,
            first INTEGER NOT NULL,
            last INTEGER NOT NULL,  -- until which one of them may hold
            tag_set INTEGER NOT NULL REFERENCES tag_sets,
            readings BLOB NOT NULL
        )"""
    )
    db.execute("CREATE INDEX late_span ON late (last, first)")
    # How much of the count an alert has stated. What was rejected long ago raises none now.
    db.execute("ALTER TABLE rejection_counts ADD COLUMN settled INTEGER NOT NULL DEFAULT 0")
    db.execute("UPDATE rejection_counts SET settled = count")


def _add_concerns(db: sqlite3.Connection) -> None:
    """An old acknowledgement, or silence of one alert, covers all that its alert shows by now."""
    for table, column in (
        ("alerts", "arose TEXT NOT NULL DEFAULT '{}'"),  # JSON: when each concern was first stored
        ("journal", "covers TEXT NOT NULL DEFAULT '[]'"),  # JSON: an acknowledgement's concerns
        ("silences", "given_for TEXT NOT NULL DEFAULT '{}'"),  # JSON: concerns, by alert
        ("silences", "area TEXT"),
        ("outbox", "tick INTEGER"),  # the event time of what a notice says
        ("outbox", "page INTEGER NOT NULL DEFAULT 0"),  # that an accepted notice belongs to
    ):
        db.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    found = db.execute("SELECT id, raised_at, alert FROM alerts WHERE typeof(alert) = 'blob'")
    for name, raised_at, stored in found.fetchall():
        if (content := intact(stored)) is None:
            continue
        alert = json.loads(content)
        evidence = alert["evidence"]
        shown = [f"wrong:{each}" for each in alert["about"] or [i["tag"] for i in evidence] or [""]]
        shown += [f"limit:{item['tag']}" for item in evidence if item["reason"] == "limit"]
        for statement, value in (
            ("alerts SET arose = ? WHERE id = ?", dict.fromkeys(shown, raised_at)),
            ("journal SET covers = ? WHERE alert_id = ? AND action = 'acknowledged'", shown),
            ("silences SET given_for = ? WHERE alert_id = ?", {name: shown}),
        ):
            db.execute(f"UPDATE {statement}", (json.dumps(value), name))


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
