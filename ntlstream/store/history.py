"""Reads rows and scores from the archive and from SQLite as one series. Spans include both ends.

Rows come with the late readings laid over them, except in `newest_rows`. Scores are as they were.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Rows
from ntlstream.store import archive, chunks, late
from ntlstream.store.database import Database, reading
from ntlstream.store.parquet import SCORES, Block, write_parquet
from ntlstream.times import DAY

_EARLIEST, _LATEST = -(2**62), 2**62
_NEXT_CHUNK = "SELECT min(first) FROM chunks WHERE first >= ?"
_LAST_CHUNK = "SELECT last FROM chunks WHERE first < ? ORDER BY first DESC LIMIT 1"

log = structlog.get_logger()


def read_rows(config: Config, start: int = _EARLIEST, end: int = _LATEST) -> Rows:
    with reading(config) as db:
        return Rows.concat([block.rows for block in read_blocks(db, config, start, end)])


def read_scores(config: Config, start: int = _EARLIEST, end: int = _LATEST) -> pa.Table:
    with reading(config) as db:
        tables = list(score_blocks(db, config, start, end))
    return pa.concat_tables(tables) if tables else SCORES.empty_table()


def score_blocks(db: Database, config: Config, start: int, end: int) -> Iterator[pa.Table]:
    """The same, a little at a time."""
    return (block.scores for block in _blocks(db, config, start, end, readings=False))


def newest_rows(config: Config, count: int) -> Rows:
    """The last `count` rows as they were scored, less damaged ones: the daemon must still start."""
    with reading(config) as db:
        start, surplus = _LATEST, -count
        newest_first = db.execute(
            "SELECT first, rows FROM chunks UNION ALL SELECT first, rows FROM archive "
            "ORDER BY first DESC"
        )
        for first, rows in newest_first:
            start, surplus = first, surplus + rows
            if surplus >= 0:
                break
        parts = []
        try:
            for block in archive.read(db, config, start, _LATEST):
                parts.append(block.rows[-count:])
                parts = parts[-1:] if len(parts[-1]) == count else parts
        except UserError as error:
            log.error("scoring warms up without the archive", cause=str(error))
        parts += [block.rows for block in chunks.read(db, start, _LATEST)]
    return Rows.concat(parts)[-count:]


def newest_tick(db: Database) -> int | None:
    """Looks only in `chunks`, because the day of the newest row is never sealed."""
    found = db.execute("SELECT last FROM chunks ORDER BY first DESC LIMIT 1").fetchone()
    return None if found is None else int(found[0])


def oldest_tick(db: Database) -> int | None:
    (tick,) = db.execute(
        "SELECT min(first) FROM (SELECT min(first) AS first FROM chunks "
        "UNION ALL SELECT min(first) FROM archive)"
    ).fetchone()
    return None if tick is None else int(tick)


def stored_spans(db: Database) -> list[tuple[int, int]]:
    """The first and last tick of stretches that together hold every row. They may overlap."""
    spans = db.execute("SELECT first, last FROM archive").fetchall() + late.spans(db)
    end = _EARLIEST
    # A day at a time by the key, since each row may be a chunk of its own.
    while (first := db.execute(_NEXT_CHUNK, (end,)).fetchone()[0]) is not None:
        end = (first // DAY + 1) * DAY
        spans.append((first, db.execute(_LAST_CHUNK, (end,)).fetchone()[0]))
    return spans


def stored_tags(config: Config) -> tuple[str, ...]:
    with reading(config) as db:
        return chunks.all_tags(db)


def usable_rows(db: Database) -> int:
    """How many stored rows hold a reading."""
    (count,) = db.execute(
        "SELECT total(usable) FROM (SELECT usable FROM chunks UNION ALL SELECT usable FROM archive)"
    ).fetchone()
    return int(count)


def export(config: Config, path: Path) -> int:
    """Writes the whole history to one file, a block at a time. Returns the number of rows."""
    with reading(config) as db:
        return write_parquet(path, chunks.all_tags(db), read_blocks(db, config, _EARLIEST, _LATEST))


def _blocks(
    db: Database, config: Config, start: int, end: int, *, readings: bool = True
) -> Iterator[Block]:
    """One transaction reads both tables, so a day that is sealed meanwhile comes exactly once."""
    start, end = int(start), int(end)  # SQLite takes a numpy integer for a blob
    sealed = archive.read(db, config, start, end, readings=readings)
    for block in chain(sealed, chunks.read(db, start, end)):
        yield block.between(start, end)


def read_blocks(db: Database, config: Config, start: int, end: int) -> Iterator[Block]:
    """Rows and scores together, a little at a time."""
    if (newest := newest_tick(db)) is None:
        return
    start, end = int(start), min(int(end), newest)
    first = late.reaching_back(db, config, start)
    for block in late.laid_over(db, config, _blocks(db, config, first, end), first, end):
        if len((block := block.between(start, end)).rows):
            yield block
