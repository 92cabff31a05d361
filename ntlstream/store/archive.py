"""Seals finished days: moves their rows from SQLite to Parquet files, which never change."""

from collections.abc import Iterator
from pathlib import Path

from ntlstream.config.schema import Config
from ntlstream.store import alerts, chunks, retention, verdicts
from ntlstream.store.database import Database, transaction, writing
from ntlstream.store.parquet import Block, read_parquet, write_parquet
from ntlstream.system.durable import DRAFTS
from ntlstream.times import DAY, to_datetime
from ntlstream.wording import zoned

# A day of hourly rows would make a tiny file, so a file waits for this many rows or days.
FILE_ROWS = 10_000
FILE_DAYS = 30


def seal_next(config: Config) -> Path | None:
    """Seals the oldest days if they are ready. The caller holds `sole_daemon`.

    A crash between the rename and the transaction leaves a file that the `archive` table does
    not list, so nobody reads it. The next call chooses the same days and replaces it.
    """
    with writing(config) as db:
        days = _ready_days(db)
        if days is None:
            return None
        start, end = days[0] * DAY, (days[1] + 1) * DAY - 1
        folder = _folder(config)
        folder.mkdir(exist_ok=True)
        for abandoned in folder.glob(DRAFTS):
            abandoned.unlink()
        path = folder / f"{to_datetime(start).date()}_{to_datetime(end).date()}.parquet"
        damaged: list[int] = []
        blocks = chunks.read(db, start, end, damaged.append)
        rows = write_parquet(path, chunks.all_tags(db), blocks, with_held=True)
        with transaction(db):
            db.execute(
                """INSERT INTO archive (first, last, rows, usable, name)
                SELECT min(first), max(last), :rows, min(sum(usable), :rows), :name
                FROM chunks WHERE first <= :end""",
                {"rows": rows, "name": path.name, "end": end},
            )
            if damaged:  # not queued here: each dispatcher queues open alerts that it has not sent
                lost = (
                    f"Stored rows from {zoned(damaged[0], config.zone)} on were damaged, and "
                    f"{path.name} lacks them. The plant is still watched. Check the disk."
                )
                alerts.save(db, alerts.of_incident(db, config.plant, "damaged_state", lost)[0])
            db.execute("DELETE FROM chunks WHERE first <= ?", (end,))
        return path


def expire(config: Config) -> list[str]:
    """Deletes what is older than `retention`, except files that hold a verdict's rows.

    A file is taken off the `archive` table first and deleted only at the next call, so a reader
    that has just listed it still finds it. The caller holds `sole_daemon`.
    """
    with writing(config) as db:
        listed = db.execute("SELECT name, first, last FROM archive").fetchall()
        (newest,) = db.execute("SELECT max(last) FROM chunks").fetchone()
        if config.retention is None or newest is None:
            return []
        # Unlisted files are deleted only once they are too old to keep: after an old backup is
        # restored, a recent one may be the only copy of its rows.
        kept = {Path(name).stem for name, _, _ in listed}
        day = to_datetime(max(newest - config.retention, 0))
        for path in _folder(config).glob("????-??-??_????-??-??.*"):
            if path.stem not in kept and path.stem[-10:] <= str(day.date()):
                path.unlink()
        judged, horizon = verdicts.given(db), retention.horizon(db, config, newest)
        old = [
            name
            for name, first, last in listed
            if last < horizon
            and not any(each.start <= last and each.end >= first for each in judged)
        ]
        with transaction(db):
            db.executemany("DELETE FROM archive WHERE name = ?", [(name,) for name in old])
            retention.delete_expired(db, config, horizon)
        return old


def read(
    db: Database, config: Config, start: int, end: int, *, readings: bool = True
) -> Iterator[Block]:
    names = db.execute(
        "SELECT name FROM archive WHERE first <= ? AND last >= ? ORDER BY first", (end, start)
    )
    for (name,) in names.fetchall():
        path = _folder(config) / name
        if not path.with_suffix(".lost").exists():
            yield from read_parquet(path, start, end, readings=readings)


def _folder(config: Config) -> Path:
    return config.state_dir / "archive"


def _ready_days(db: Database) -> tuple[int, int] | None:
    """The first and last day of the next file. A day is finished once a later day has a row."""
    total, days = 0, list[int]()
    for day, rows in db.execute("SELECT day, rows FROM chunks ORDER BY first"):
        if not days or day > days[-1]:
            if days and (total >= FILE_ROWS or day - days[0] >= FILE_DAYS):
                return days[0], days[-1]
            days.append(day)
        total += rows
    return None
