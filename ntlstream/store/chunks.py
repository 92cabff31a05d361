"""Recent rows and scores, as packed arrays in SQLite. Each step adds a chunk, or a few."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import structlog
from crc32c import crc32c

from ntlstream.records import Rows, Scores
from ntlstream.store.database import Database
from ntlstream.store.parquet import SCORES, Block, held_bytes, pack_held, scores_table, unpack_held
from ntlstream.system.checksums import stamped, verified
from ntlstream.times import DAY, format_instant

BLOCK_VALUES = 2_000_000  # bounds the memory that reading and sealing take

# The stored layout of a row's scores: changing it takes a migration.
_PACKED = np.dtype(
    [("time", "<i8"), ("score", "<f8"), ("ddcl", "<f8"), ("alerting", "?"), ("status", "u1")]
)
_COLUMNS = (
    "first, last, day, rows, usable, tag_set, model_version, checksum, scores, readings, held"
)
_INSERT = f"INSERT INTO chunks ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"

log = structlog.get_logger()


class Chunk(NamedTuple):
    tags: bytes  # as `tag_sets` holds them
    extent: tuple[int, int, int, int, int]  # first, last, day, rows and usable
    model_version: str | None
    arrays: tuple[bytes, bytes, bytes | None]


def pack(rows: Rows, scores: Scores) -> Iterator[Chunk]:
    if not len(rows):
        return
    packed = np.empty(len(rows), _PACKED)
    for name in _PACKED.names or ():
        packed[name] = getattr(scores, name)
    tags, usable, first = _encoded(rows.tags), rows.has_reading, 0
    while first < len(rows):
        start = int(rows.time[first])
        stop = min(first + _block_rows(rows.tags), len(rows))
        if rows.time[stop - 1] >= (midnight := (start // DAY + 1) * DAY):
            stop = int(rows.time.searchsorted(midnight))
        part = rows[first:stop]
        counts = stop - first, int(np.count_nonzero(usable[first:stop]))
        values = np.asarray(part.values, "<f8").tobytes()
        arrays = packed[first:stop].tobytes(), values, pack_held(part)
        yield Chunk(
            tags, (start, int(part.time[-1]), start // DAY, *counts), scores.model_version, arrays
        )
        first = stop


def append(db: Database, chunks: Iterable[Chunk]) -> None:
    for chunk in chunks:
        header = *chunk.extent, _number_of(db, chunk.tags), chunk.model_version
        db.execute(_INSERT, (*header, _checksum(header, *chunk.arrays), *chunk.arrays))


def read(
    db: Database, start: int, end: int, on_damage: Callable[[int], None] = lambda tick: None
) -> Iterator[Block]:
    """The chunks that overlap the span, joined into blocks.

    A damaged chunk is logged and left out. It cannot be repaired, and an error would make the rows
    around it unreadable too.
    """

    def is_intact(chunk: Any) -> bool:
        *header, checksum, scores, readings, held = chunk
        typed = type(scores) is type(readings) is bytes and isinstance(held, bytes | None)
        if typed and checksum == _checksum(header, scores, readings, held):
            return True
        log.error("stored rows are damaged and left out", first=format_instant(chunk[0]))
        on_damage(chunk[0])
        return False

    sets = tag_sets(db)
    found = db.execute(
        f"""SELECT {_COLUMNS} FROM chunks
        WHERE first BETWEEN :start - :day AND :end AND last >= :start ORDER BY first""",
        {"start": start, "end": end, "day": DAY},
    )
    for (number, version), alike in groupby(filter(is_intact, found), lambda chunk: chunk[5:7]):
        tags = sets[number]
        scores, readings, held = bytearray(), bytearray(), bytearray()
        for chunk in alike:
            scores += chunk[-3]
            readings += chunk[-2]
            held += chunk[-1] or bytes(chunk[3] * held_bytes(tags))
            if len(scores) >= _block_rows(tags) * _PACKED.itemsize:
                yield _unpack(tags, version, scores, readings, held)
                scores, readings, held = bytearray(), bytearray(), bytearray()
        if scores:
            yield _unpack(tags, version, scores, readings, held)


def tag_sets(db: Database) -> dict[int, tuple[str, ...]]:
    found = db.execute("SELECT id, tags FROM tag_sets ORDER BY id")
    return {number: tuple(json.loads(verified(tags, "a list of tags"))) for number, tags in found}


def all_tags(db: Database) -> tuple[str, ...]:
    """Every tag ever stored, in order of first appearance."""
    return tuple(dict.fromkeys(tag for tags in tag_sets(db).values() for tag in tags))


def tag_set(db: Database, tags: tuple[str, ...]) -> int:
    """Its number, which a new one is given."""
    return _number_of(db, _encoded(tags))


@lru_cache(maxsize=4096)  # one for each plant
def _encoded(tags: tuple[str, ...]) -> bytes:
    return stamped(json.dumps(tags).encode())


def _number_of(db: Database, tags: bytes) -> int:
    if found := db.execute("SELECT id FROM tag_sets WHERE tags = ?", (tags,)).fetchone():
        return int(found[0])
    return db.execute("INSERT INTO tag_sets (tags) VALUES (?)", (tags,)).lastrowid or 0


def _checksum(header: Sequence[object], scores: bytes, readings: bytes, held: bytes | None) -> int:
    """With nothing held, it is the checksum that format 1 gave the chunk."""
    checksum = crc32c(" ".join(map(str, header)).encode())
    for part in (scores, readings, held or b""):
        checksum = crc32c(part, checksum)
    return checksum


def _block_rows(tags: tuple[str, ...]) -> int:
    return BLOCK_VALUES // (len(tags) + len(SCORES)) + 1


def _unpack(
    tags: tuple[str, ...],
    version: str | None,
    scores: bytearray,
    readings: bytearray,
    held: bytearray,
) -> Block:
    packed = np.frombuffer(scores, _PACKED)
    fields = {name: packed[name].copy() for name in _PACKED.names or ()}
    values = np.frombuffer(readings, "<f8").reshape(len(packed), len(tags))
    rows = Rows(fields["time"], tags, values, unpack_held(held, tags))
    return Block(rows, scores_table(Scores(**fields, model_version=version)))
