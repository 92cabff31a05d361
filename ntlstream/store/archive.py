"""Seals finished days of event time from SQLite into Parquet files, which never change again."""

from collections.abc import Iterator
from pathlib import Path

from ntlstream.config.schema import Config
from ntlstream.store import chunks
from ntlstream.store.database import Database, transaction, writing
from ntlstream.store.durable import DRAFTS
from ntlstream.store.tables import Block, read_parquet, write_parquet
from ntlstream.times import DAY, to_datetime

# A day of hourly rows would make a tiny file, so days gather until they reach either size.
FILE_ROWS = 10_000
FILE_DAYS = 30


def seal_next(config: Config) -> Path | None:
    """Seals the oldest days if they are ready. Only the holder of the folder's lock may call it.

    A crash between the rename and the transaction leaves a file that is not listed, so nobody
    reads it; the same days are then chosen again and it is replaced.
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
        write_parquet(path, chunks.all_tags(db), chunks.read(db, start, end))
        with transaction(db):
            db.execute(
                """INSERT INTO archive SELECT min(first), max(last), sum(rows), sum(usable), ?
                FROM chunks WHERE first <= ?""",
                (path.name, end),
            )
            db.execute("DELETE FROM chunks WHERE first <= ?", (end,))
        return path


def read(db: Database, config: Config, start: int, end: int) -> Iterator[Block]:
    names = db.execute(
        "SELECT name FROM archive WHERE first <= ? AND last >= ? ORDER BY first", (end, start)
    )
    for (name,) in names.fetchall():
        yield from read_parquet(_folder(config) / name, start, end)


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
