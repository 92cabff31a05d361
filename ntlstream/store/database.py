"""Opens the plant's SQLite file. `reading` and `writing` first migrate one of an older format."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, cached_property
from pathlib import Path

import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.store import locks, migrations
from ntlstream.times import format_duration

FILE_NAME = "state.db"
BACKUP_MANIFEST = "backup.json"  # a folder that has it is a backup or a group's shared copy
BUSY_SECONDS = 30
DEPENDENT_FOLDERS = ("archive", "models")  # their files mean nothing without the database

Database = sqlite3.Connection

_IN_MEMORY = "file::memory:"
_TEMPORARY = ""  # SQLite's name for a private file that it deletes on closing
_FILE_OF = "SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'"
_RESTORE = "Restore the folder from a backup, or set another state_dir."

log = structlog.get_logger()


class StoreError(UserError):
    """The database is damaged, or cannot be written to."""


class _Connection(sqlite3.Connection):
    synced = True

    @cached_property
    def folder(self) -> Path:
        return _folder_of(self)


@contextmanager
def reading(config: Config) -> Iterator[Database]:
    """The state as of one commit, in the latest format. An empty one if nothing is stored yet."""
    with reading_unmigrated(config) as db:
        if migrations.format_of(db) == migrations.latest_format():
            yield db
            return
        if (config.state_dir / BACKUP_MANIFEST).exists():
            # Migrating a backup in place would break its checksum, so a private copy is migrated.
            with closing(_connect(_TEMPORARY)) as copy:
                db.backup(copy)
                _migrate(copy)
                yield copy
            return
    with writing(config):  # which migrates
        pass
    with reading_unmigrated(config) as db:
        yield db


@contextmanager
def reading_unmigrated(config: Config) -> Iterator[Database]:
    """Like `reading`, but changes nothing, so the caller must cope with every older format."""
    path = _path(config)
    with _as_store_errors(path):
        if path.exists():
            # Not mode=ro, which cannot delete the -wal and -shm files when it closes.
            with closing(_connect(f"{path.absolute().as_uri()}?mode=rw")) as db:
                db.execute("PRAGMA query_only = ON")
                db.execute("BEGIN")
                if _checked_format(db, config):
                    yield db
                    return
        _refuse_lost_database(config)
        with closing(_connect(_IN_MEMORY)) as db:
            _create(db, config, migrations.latest_format())
            yield db


@contextmanager
def writing(config: Config) -> Iterator[Database]:
    """A connection for `transaction`. Creates the state folder and the database if need be."""
    path = _path(config)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        _refuse_lost_database(config)
    with _as_store_errors(path), closing(_connect(path.absolute().as_uri())) as db:
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA journal_size_limit = 16777216")
        if not _checked_format(db, config):
            _create_file(db, config)
        if migrations.format_of(db) < migrations.latest_format():
            _migrate_file(db, config)
        yield db


@contextmanager
def transaction(db: Database, *, synced: bool = True) -> Iterator[None]:
    """Every write goes through this, which lets one connection at a time commit.

    SQLite's own lock is not enough. A commit may end with a checkpoint, after that lock is let go.
    Before SQLite 3.51.3 a write at that instant can damage the file, and Debian 12 has 3.40. See
    https://sqlite.org/wal.html#walresetbug.

    A power cut may undo one that is not `synced`, with all later ones, until a synced one follows.
    """
    folder = db.folder if isinstance(db, _Connection) else _folder_of(db)
    if isinstance(db, _Connection) and db.synced != synced:
        db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
        db.synced = synced
    with locks.write_lock(folder, BUSY_SECONDS) as held:
        if not held:
            busy = sqlite3.OperationalError("database is locked")
            busy.sqlite_errorcode = sqlite3.SQLITE_BUSY
            raise busy
        with _unshared_transaction(db):
            yield


@contextmanager
def _unshared_transaction(db: Database) -> Iterator[None]:
    """On a private database, or with the folder's lock held."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def check_writable(config: Config) -> None:
    """Fails now if `writing` would fail after a long job. Creates no state folder."""
    nearest = next(path for path in _path(config).absolute().parents if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"{nearest}: not a folder that you may write to. Set another state_dir.")
    if os.geteuid() == 0 and _path(config).exists() and (owner := _path(config).stat().st_uid):
        raise UserError(
            f"{config.state_dir}: belongs to user {owner}, who could not read a model that root "
            "writes. Run the command as that user."
        )
    with reading(config):
        pass


def verify(config: Config) -> None:
    """Checks every page and index, and the columns against the database's own format."""
    columns = """SELECT m.name, c.name, c.type, c.pk
        FROM sqlite_master m, pragma_table_info(m.name) c
        WHERE m.name NOT LIKE 'sqlite%' ORDER BY 1, c.cid"""
    with reading_unmigrated(config) as db, closing(_connect(_IN_MEMORY)) as expected:
        _create(expected, config, migrations.format_of(db))
        if (
            db.execute(columns).fetchall() != expected.execute(columns).fetchall()
            or db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",)
            or db.execute("PRAGMA foreign_key_check").fetchone()
        ):
            raise sqlite3.DatabaseError("it is damaged")


def data_version(db: Database) -> int:
    """It changes whenever another connection has committed."""
    return int(db.execute("PRAGMA data_version").fetchone()[0])


def identity(config: Config) -> int | None:
    """The file's inode, which changes if it is replaced. None if there is no file."""
    try:
        return _path(config).stat().st_ino
    except FileNotFoundError:
        return None


def erase(config: Config) -> None:
    """Deletes the plant's history, alerts and models. The caller holds `sole_daemon`."""
    with reading_unmigrated(config):  # refuses another plant's state
        pass
    for name in DEPENDENT_FOLDERS:
        shutil.rmtree(config.state_dir / name, ignore_errors=True)
    for suffix in ("-wal", "-shm", ""):
        Path(f"{_path(config)}{suffix}").unlink(missing_ok=True)


def _path(config: Config) -> Path:
    return _file_in(config.state_dir)


@cache  # joining paths costs as much as a query
def _file_in(folder: Path) -> Path:
    return folder / FILE_NAME


def _folder_of(db: Database) -> Path:
    return Path(os.fsdecode(db.execute(_FILE_OF).fetchone()[0])).parent


def _connect(uri: str) -> Database:
    """A connection may pass from thread to thread, but only one uses it at a time."""
    return sqlite3.connect(
        uri,
        uri=True,
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=_Connection,
    )


@contextmanager
def _as_store_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise  # the other subclasses are bugs of ours
        # SQLite gives a damaged schema the generic code, while a disk's faults have their own.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        damaged = code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        remedy = (
            _RESTORE if damaged else "Check that its disk has room and that you may write there."
        )
        raise StoreError(f"{path}: {error}. {remedy}") from None


def _refuse_lost_database(config: Config) -> None:
    """An archive or models without a database mean that it was lost, not that the plant is new."""
    for name in DEPENDENT_FOLDERS:
        if any((config.state_dir / name).glob("[!.]*")):
            raise StoreError(
                f"{_path(config)}: is missing or empty, though {name}/ is not. {_RESTORE}"
            )


def _create_file(db: Database, config: Config) -> None:
    # `train` and `serve` may start together, and SQLite does not queue a switch to WAL.
    with locks.folder_lock(config.state_dir):
        if not _checked_format(db, config):
            _refuse_lost_database(config)
            db.execute("PRAGMA auto_vacuum = FULL")  # the file shrinks as days go to the archive
            db.execute("PRAGMA journal_mode = WAL")
            _create(db, config, migrations.latest_format())


def _create(db: Database, config: Config, version: int) -> None:
    with _unshared_transaction(db):
        for _ in range(version):
            migrations.apply_next(db)
        db.execute("INSERT INTO plant (name, period) VALUES (?, ?)", (config.plant, config.period))


def _migrate_file(db: Database, config: Config) -> None:
    try:
        with locks.migration_lock(config.state_dir):
            # Another process may have migrated it while this one waited for the lock.
            before, latest = _checked_format(db, config), migrations.latest_format()
            if before < latest:
                _migrate(db)
                log.info("stored data upgraded", from_format=before, to_format=latest)
    except OSError as error:
        raise StoreError(
            f"{config.state_dir}: its stored data must be upgraded, which failed: "
            f"{error.strerror}. Run the command as a user who may write there."
        ) from None


def _migrate(db: Database) -> None:
    """Each step is a transaction of its own, so a kill leaves one whole format or the next."""
    while migrations.format_of(db) < migrations.latest_format():
        with _unshared_transaction(db):
            migrations.apply_next(db)


def _checked_format(db: Database, config: Config) -> int:
    """The format, or 0 if empty. Refuses a newer one, and the state of another plant or period."""
    version = migrations.format_of(db)
    if version == 0:
        return 0
    if version < 0:
        raise sqlite3.DatabaseError("it is damaged")
    if version > migrations.latest_format():
        raise UserError(
            f"{_path(config)}: written by a newer ntlstream (format {version}; this one reads "
            f"{migrations.latest_format()}). Upgrade ntlstream."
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
    return version
