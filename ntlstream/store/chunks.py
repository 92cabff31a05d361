"""Rows that are not sealed yet. They lie in SQLite as packed arrays, a chunk a step."""

import json
from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from ntlstream.records import Rows, Scores
from ntlstream.store.database import Database
from ntlstream.store.tables import SCORES, Block, scores_table
from ntlstream.times import DAY

BLOCK_VALUES = 2_000_000  # bounds the memory that reading and sealing take

_PACKED = np.dtype(
    [("time", "<i8"), ("score", "<f8"), ("ddcl", "<f8"), ("alerting", "?"), ("status", "u1")]
)


def append(db: Database, rows: Rows, scores: Scores) -> None:
    if not len(rows):
        return
    packed = np.empty(len(rows), _PACKED)
    for name in _PACKED.names or ():
        packed[name] = getattr(scores, name)
    tag_set = _tag_set(db, rows.tags)
    usable = rows.has_reading
    days = rows.time // DAY
    cuts = np.union1d(
        np.flatnonzero(np.diff(days)) + 1,
        [*range(0, len(rows), _block_rows(rows.tags)), len(rows)],
    )
    db.executemany(
        "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (
                int(rows.time[low]),
                int(rows.time[high - 1]),
                int(days[low]),
                high - low,
                int(usable[low:high].sum()),
                tag_set,
                scores.model_version,
                packed[low:high].tobytes(),
                rows.values[low:high].astype("<f8", copy=False).tobytes(),
            )
            for low, high in pairwise(cuts.tolist())
        ),
    )


def read(db: Database, start: int, end: int) -> Iterator[Block]:
    """The chunks that reach into the span, joined into blocks."""
    sets = tag_sets(db)
    found = db.execute(
        """SELECT tag_set, model_version, scores, readings FROM chunks
        WHERE first BETWEEN :start - :day AND :end AND last >= :start ORDER BY first""",
        {"start": start, "end": end, "day": DAY},
    )
    for (tag_set, version), alike in groupby(found, key=lambda chunk: chunk[:2]):
        tags = sets[tag_set]
        scores, readings = bytearray(), bytearray()
        for chunk in alike:
            scores += chunk[2]
            readings += chunk[3]
            if len(scores) >= _block_rows(tags) * _PACKED.itemsize:
                yield _unpack(tags, version, scores, readings)
                scores, readings = bytearray(), bytearray()
        if scores:
            yield _unpack(tags, version, scores, readings)


def tag_sets(db: Database) -> dict[int, tuple[str, ...]]:
    found = db.execute("SELECT id, tags FROM tag_sets ORDER BY id")
    return {number: tuple(json.loads(tags)) for number, tags in found}


def all_tags(db: Database) -> tuple[str, ...]:
    """Every tag ever stored, in order of first appearance."""
    return tuple(dict.fromkeys(tag for tags in tag_sets(db).values() for tag in tags))


def _tag_set(db: Database, tags: tuple[str, ...]) -> int:
    text = json.dumps(tags)
    db.execute("INSERT OR IGNORE INTO tag_sets (tags) VALUES (?)", (text,))
    return int(db.execute("SELECT id FROM tag_sets WHERE tags = ?", (text,)).fetchone()[0])


def _block_rows(tags: tuple[str, ...]) -> int:
    return BLOCK_VALUES // (len(tags) + len(SCORES)) + 1


def _unpack(
    tags: tuple[str, ...], version: str | None, scores: bytearray, readings: bytearray
) -> Block:
    packed = np.frombuffer(scores, _PACKED)
    fields = {name: packed[name].copy() for name in _PACKED.names or ()}
    values = np.frombuffer(readings, "<f8").reshape(len(packed), len(tags))
    return Block(
        Rows(fields["time"], tags, values), scores_table(Scores(**fields, model_version=version))
    )
