"""The plant's SQLite file: its schema, and the two ways to open it."""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.times import format_duration

FORMAT = 1
BUSY_SECONDS = 30
LISTED = ("archive", "models")  # folders whose files mean nothing without the database

Database = sqlite3.Connection

_RESTORE = "Restore the folder from a backup, or set another state_dir."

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
    """CREATE TABLE models (  -- every bundle that is kept, and what the gate said of it
        id INTEGER PRIMARY KEY,
        version TEXT NOT NULL UNIQUE,
        added_at INTEGER NOT NULL,
        newest_tick INTEGER,  -- of the stored history when its training began
        cause TEXT NOT NULL,
        promoted INTEGER NOT NULL,
        reason TEXT NOT NULL
    )""",
    # The last is active, and a rollback takes it off.
    "CREATE TABLE activations (id INTEGER PRIMARY KEY, version TEXT NOT NULL)",
    """CREATE TABLE verdicts (  -- on an alert, however long it lasts, or on a span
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


class StoreError(UserError):
    """The database is damaged, or its disk takes no more."""


@contextmanager
def reading(config: Config) -> Iterator[Database]:
    """One unchanging view of the state. Where there is none yet, the view is of an empty one."""
    path = _path(config)
    with _explained(path):
        if path.exists():
            # Not mode=ro, which cannot clear the -wal and -shm files away when it closes.
            with closing(_connect(f"{path.absolute().as_uri()}?mode=rw")) as db:
                db.execute("PRAGMA query_only = ON")
                db.execute("BEGIN")
                if _is_set_up(db, config):
                    yield db
                    return
        _refuse_orphans(config)
        with closing(_connect("file::memory:")) as db:
            _set_up(db, config)
            yield db


@contextmanager
def writing(config: Config) -> Iterator[Database]:
    """A connection for `transaction`. It makes the state folder if there is none."""
    path = _path(config)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        _refuse_orphans(config)
    with _explained(path), closing(_connect(path.absolute().as_uri())) as db:
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA journal_size_limit = 16777216")
        if not _is_set_up(db, config):
            with _one_at_a_time(path.parent):
                if not _is_set_up(db, config):
                    _refuse_orphans(config)
                    db.execute("PRAGMA auto_vacuum = FULL")  # the file shrinks as days are sealed
                    db.execute("PRAGMA journal_mode = WAL")
                    with transaction(db):
                        _set_up(db, config)
        yield db


@contextmanager
def transaction(db: Database) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def check_writable(config: Config) -> None:
    """Fails now if `writing` would fail after a long job. Creates nothing."""
    nearest = next(path for path in _path(config).absolute().parents if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"{nearest}: not a folder that you may write to. Set another state_dir.")
    with reading(config):
        pass


def verify(config: Config) -> None:
    """Checks every page, index and column, which SQLite otherwise trusts."""
    columns = """SELECT m.name, c.name, c.type, c.pk
        FROM sqlite_master m, pragma_table_info(m.name) c
        WHERE m.name NOT LIKE 'sqlite%' ORDER BY 1, c.cid"""
    with reading(config) as db, closing(_connect("file::memory:")) as new:
        _set_up(new, config)
        if (
            db.execute(columns).fetchall() != new.execute(columns).fetchall()
            or db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",)
            or db.execute("PRAGMA foreign_key_check").fetchone()
        ):
            raise sqlite3.DatabaseError("it is damaged")


def identity(config: Config) -> int | None:
    """Tells the file from another of its name."""
    try:
        return _path(config).stat().st_ino
    except FileNotFoundError:
        return None


def erase(config: Config) -> None:
    """Forgets the plant's history, alerts and models. The caller holds the folder's lock."""
    with reading(config):  # refuses another plant's state
        pass
    for name in LISTED:
        shutil.rmtree(config.state_dir / name, ignore_errors=True)
    for suffix in ("-wal", "-shm", ""):
        Path(f"{_path(config)}{suffix}").unlink(missing_ok=True)


def _path(config: Config) -> Path:
    return config.state_dir / "state.db"


def _connect(uri: str) -> Database:
    return sqlite3.connect(uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None)


@contextmanager
def _one_at_a_time(folder: Path) -> Iterator[None]:
    """`train` and `serve` may start together, and SQLite does not queue a switch to WAL."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise  # the other subclasses are bugs of ours
        # A damaged schema or text is a plain error to SQLite; the disk's troubles have codes.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        damaged = code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        remedy = (
            _RESTORE if damaged else "Check that its disk has room and that you may write there."
        )
        raise StoreError(f"{path}: {error}. {remedy}") from None


def _refuse_orphans(config: Config) -> None:
    """Starting afresh here would pass a lost database off as a new plant."""
    for name in LISTED:
        if any((config.state_dir / name).glob("[!.]*")):
            raise StoreError(
                f"{_path(config)}: is missing or empty, though {name}/ is not. {_RESTORE}"
            )


def _set_up(db: Database, config: Config) -> None:
    for statement in _SCHEMA:
        db.execute(statement)
    db.execute("INSERT INTO plant VALUES (?, ?)", (config.plant, config.period))
    db.execute(f"PRAGMA user_version = {FORMAT}")


def _is_set_up(db: Database, config: Config) -> bool:
    """Refuses a newer format, and the state of another plant or period."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version == 0:
        return False
    if version > FORMAT:
        raise UserError(
            f"{_path(config)}: written by a newer ntlstream (format {version}; this one reads "
            f"{FORMAT}). Upgrade ntlstream."
        )
    try:
        name, period = db.execute("SELECT name, period FROM plant").fetchone()
    except (UnicodeDecodeError, TypeError):  # SQLite quotes a damaged schema; or there is no row
        raise sqlite3.DatabaseError("it is damaged") from None
    if name != config.plant:
        raise UserError(
            f'{config.state_dir}: holds the state of plant "{name}", not "{config.plant}". '
            "Give each plant its own state_dir."
        )
    if period != config.period:
        raise UserError(
            f"{config.state_dir}: was made with period {format_duration(period)}, not "
            f"{format_duration(config.period)}. Set the period back, or start afresh with "
            "another state_dir."
        )
    return True
