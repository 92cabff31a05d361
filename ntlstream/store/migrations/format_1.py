"""Format 1, of release 0.1.0: creates the tables. Times are microseconds since 1970."""

import sqlite3

_SCHEMA = (
    "CREATE TABLE plant (name TEXT NOT NULL, period INTEGER NOT NULL)",
    """CREATE TABLE checkpoint (
        one INTEGER PRIMARY KEY CHECK (one = 1),
        model_version TEXT,  -- the bundle that was scoring when the snapshot was taken
        content BLOB NOT NULL  -- the positions and the snapshot, under one checksum
    )""",
    "CREATE TABLE tag_sets (id INTEGER PRIMARY KEY, tags BLOB NOT NULL UNIQUE)",
    """CREATE TABLE chunks (  -- rows of one day, one set of tags and one bundle
        first INTEGER PRIMARY KEY,
        last INTEGER NOT NULL,
        day INTEGER NOT NULL,
        rows INTEGER NOT NULL,
        usable INTEGER NOT NULL,
        tag_set INTEGER NOT NULL REFERENCES tag_sets,
        model_version TEXT,
        checksum INTEGER NOT NULL,
        scores BLOB NOT NULL,
        readings BLOB NOT NULL,
        -- A damaged key would hide its rows from every search, and so from their checksum.
        CHECK (first BETWEEN day * 86400000000 AND last AND last < (day + 1) * 86400000000)
    )""",
    """CREATE TABLE archive (
        first INTEGER PRIMARY KEY,
        last INTEGER NOT NULL,
        rows INTEGER NOT NULL,
        usable INTEGER NOT NULL,
        name TEXT NOT NULL
    )""",
    """CREATE TABLE models (  -- every bundle that is kept, and the gate's result for it
        id INTEGER PRIMARY KEY,
        version TEXT NOT NULL UNIQUE,
        added_at INTEGER NOT NULL,
        newest_tick INTEGER,  -- the newest stored tick when its training began
        cause TEXT NOT NULL,
        promoted INTEGER NOT NULL,
        reason TEXT NOT NULL
    )""",
    # The last row is the active model. A rollback deletes that row.
    "CREATE TABLE activations (id INTEGER PRIMARY KEY, version TEXT NOT NULL)",
    """CREATE TABLE verdicts (  -- on an alert, a review's query or a span of time
        id INTEGER PRIMARY KEY,
        alert_id TEXT UNIQUE,
        query_id INTEGER UNIQUE,
        first INTEGER,
        last INTEGER,
        verdict TEXT NOT NULL,
        given_at INTEGER NOT NULL
    )""",
    # A review keeps the scores of all the windows that its queries were drawn from.
    "CREATE TABLE reviews (id INTEGER PRIMARY KEY, scores TEXT NOT NULL)",
    """CREATE TABLE queries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        review INTEGER NOT NULL,
        first INTEGER NOT NULL,
        last INTEGER NOT NULL,
        score REAL NOT NULL
    )""",
    """CREATE TABLE alerts (
        id TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        started_at INTEGER NOT NULL,
        ended_at INTEGER,
        raised_at INTEGER NOT NULL,  -- by the wall clock, as are the times in the tables below
        state TEXT NOT NULL,
        alert BLOB NOT NULL
    )""",
    "CREATE INDEX firing ON alerts (started_at) WHERE state = 'firing'",
    """CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        channel TEXT NOT NULL,
        alert_id TEXT NOT NULL,
        key TEXT NOT NULL,
        event TEXT NOT NULL,
        queued_at INTEGER NOT NULL,
        author TEXT,
        severity TEXT NOT NULL,
        outcome TEXT,  -- null while it waits
        settled_at INTEGER,
        alert BLOB NOT NULL,
        UNIQUE (alert_id, channel, key)
    )""",
    "CREATE INDEX waiting ON outbox (channel, id) WHERE outcome IS NULL",
    """CREATE TABLE channel_troubles (
        channel TEXT PRIMARY KEY,
        since INTEGER NOT NULL,
        cause TEXT NOT NULL,
        refused INTEGER NOT NULL
    )""",
    "CREATE TABLE score_feeds (channel TEXT PRIMARY KEY, sent INTEGER NOT NULL)",  # up to this tick
    """CREATE TABLE silences (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        starts_at INTEGER NOT NULL,
        ends_at INTEGER NOT NULL,
        author TEXT NOT NULL,
        reason TEXT NOT NULL,
        alert_id TEXT,
        kind TEXT,
        tag TEXT
    )""",
    """CREATE TABLE journal (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at INTEGER NOT NULL,
        author TEXT NOT NULL,
        action TEXT NOT NULL,
        alert_id TEXT,
        detail TEXT NOT NULL
    )""",
    "CREATE INDEX journal_of_alert ON journal (alert_id)",
    "CREATE TABLE vitals (one INTEGER PRIMARY KEY CHECK (one = 1), vitals BLOB NOT NULL)",
    "CREATE TABLE rejection_counts (reason TEXT PRIMARY KEY, count INTEGER NOT NULL)",
    """CREATE TABLE rejection_samples (
        id INTEGER PRIMARY KEY,
        seen_at INTEGER NOT NULL,
        partition TEXT NOT NULL,
        reason TEXT NOT NULL,
        detail TEXT NOT NULL,
        count INTEGER NOT NULL,
        sample BLOB NOT NULL
    )""",
)


def apply(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        db.execute(statement)
