"""Readings that came too late for their rows. Stored rows and scores never change, so these are
kept apart, and laid over the rows whenever the history is read.

A late reading counts in the rows that it would have counted in, until the stored rows show a newer
one. Where no row was stored, as deep in a gap, it gets one whose status is `late`.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import structlog

from ntlstream.config.calculated import with_calculated
from ntlstream.config.schema import Config
from ntlstream.records import FOREVER, Flags, Ints, Late, Rows
from ntlstream.store import chunks
from ntlstream.store.database import Database
from ntlstream.store.parquet import SCORES, Block
from ntlstream.system.checksums import intact, stamped
from ntlstream.times import DAY, MONTH

SMALL = 2_000  # readings; a smaller record takes the next ones too, so a trickle makes few
# The stored layout, one whole array after another: changing it takes a migration.
_FIELDS = {"time": "<i8", "until": "<i8", "tag": "<i8", "value": "<f8"}

log = structlog.get_logger()


def save(db: Database, arrived: Sequence[Late]) -> None:
    if not arrived:
        return
    late = _joined(arrived)
    found = db.execute("SELECT id, first, tag_set, readings FROM late ORDER BY id DESC LIMIT 1")
    for number, *record in found.fetchall():
        for before in _decoded(db, [record]):
            if len(before.time) < SMALL and abs(late.time[0] - before.time[0]) < DAY:
                db.execute("DELETE FROM late WHERE id = ?", (number,))
                late = _joined([before, late])
    packed = b"".join(getattr(late, name).astype(kind).tobytes() for name, kind in _FIELDS.items())
    span = int(late.time.min()), int(max(late.until.max(), late.time.max()))
    db.execute(
        "INSERT INTO late (first, last, tag_set, readings) VALUES (?, ?, ?, ?)",
        (*span, chunks.tag_set(db, late.tags), stamped(zlib.compress(packed, 1))),
    )


def between(db: Database, start: int, end: int) -> Late:
    """Those that were stamped in the span or hold into it, in their order of arrival."""
    records = db.execute(
        """SELECT first, tag_set, readings FROM late INDEXED BY late_span
        WHERE last >= ? AND first <= ? ORDER BY id""",
        (start, end),
    ).fetchall()
    late = _joined(list(_decoded(db, records)))
    return _only(late, (late.time <= end) & (np.maximum(late.until, late.time) >= start))


def spans(db: Database) -> list[tuple[int, int]]:
    """Of each record. A reading that holds for longer than a month makes no rows there."""
    return db.execute("SELECT first, min(last, first + ?) FROM late", (MONTH,)).fetchall()


def fingerprints(db: Database, starts: Ints, length: int, margin: int) -> list[str]:
    """For each span of this length, a text that changes when its late readings do.

    Those up to `margin` before it count too, as a stamp belongs to the next tick.
    """
    listed = db.execute("SELECT first, last, length(readings) FROM late ORDER BY id").fetchall()
    first, last, size = np.array(listed[:-1], np.int64).reshape(-1, 3).T
    # The newest record still grows, so only those of its readings count that are in the span.
    newest = db.execute("SELECT first, tag_set, readings FROM late ORDER BY id DESC LIMIT 1")
    late = _joined(list(_decoded(db, newest.fetchall())))
    until = np.maximum(late.until, late.time)
    return [
        f"{size[(first < start + length) & (last >= start - margin)].sum()} "
        f"{((late.time < start + length) & (until >= start - margin)).sum()}"
        for start in starts.tolist()
    ]


def reaching_back(db: Database, config: Config, start: int) -> int:
    """From where `laid_over` needs the rows, to be right from `start` on."""
    stamps = between(db, start - config.period, start).time
    return int(stamps.min()) - config.period if len(stamps) else start


def laid_over(
    db: Database, config: Config, blocks: Iterable[Block], start: int, end: int
) -> Iterator[Block]:
    """`blocks` are all that are stored in the span, and `end` is no later than the newest row."""
    period, after, before = config.period, start - 1, Rows.empty()
    read_at: dict[str, int] = {}  # each tag's last tick with a reading of its own in the rows
    for block in _then_an_empty_one(blocks):
        until = int(block.rows.time[-1]) if len(block.rows) else end
        late = between(db, after - period, until)
        if len(late.time):
            ticks = -(-late.time // period) * period
            wider = _with_rows_at(block, ticks[(ticks > after) & (ticks <= until)])
            rows = _with_late(config, wider.rows, late, before, read_at)
            yield Block(rows, wider.scores)
        else:
            yield block
        after, before = until, block.rows[-1:]


def _then_an_empty_one(blocks: Iterable[Block]) -> Iterator[Block]:
    yield from (block for block in blocks if len(block.rows))
    yield Block(Rows.empty(), SCORES.empty_table())


def _with_rows_at(block: Block, ticks: Ints) -> Block:
    if not len(ticks := np.setdiff1d(ticks, block.rows.time)):
        return block
    own = {"time": ticks, "alerting": [False] * len(ticks), "status": ["late"] * len(ticks)}
    scores = pa.table(
        [pa.array(own.get(each.name, [None] * len(ticks)), each.type) for each in SCORES],
        schema=SCORES,
    )
    rows = Rows.concat([block.rows, Rows(ticks, (), np.empty((len(ticks), 0)))])
    order = rows.time.argsort()
    return Block(rows[order], pa.concat_tables([block.scores, scores]).take(order))


def _with_late(
    config: Config, rows: Rows, late: Late, before: Rows, read_at: dict[str, int]
) -> Rows:
    """`before` is the stored row before these, if any. Brings `read_at` up to date."""
    if not len(rows):
        return rows
    rows = rows.with_tags(tuple(dict.fromkeys([*rows.tags, *late.tags])))
    values, held, changed = rows.values.copy(), rows.is_held.copy(), np.zeros(len(rows), bool)
    previous = before.with_tags(rows.tags).values
    order = np.lexsort((late.time, late.tag))
    for own in np.split(order, np.flatnonzero(np.diff(late.tag[order])) + 1):
        tag = late.tags[late.tag[own[0]]]
        stored = rows.values[:, column := rows.tags.index(tag)]
        if config.by_exception:  # the rows show only when a value changed
            read = stored != np.r_[previous[:, column] if len(before) else np.nan, stored[:-1]]
            # Where a late reading began to hold live, the change is that old reading's.
            began = rows.time.searchsorted(late.until[own], side="right").clip(max=len(rows) - 1)
            follows = rows.time[began] - late.until[own] <= config.period
            read[began[follows & (stored[began] == late.value[own])]] = False
        else:
            read = ~held[:, column]
        ticks = np.where(read & ~np.isnan(stored), rows.time, read_at.get(tag, -FOREVER))
        ticks = np.maximum.accumulate(ticks)
        read_at[tag] = int(ticks[-1])
        newest = late.time[own].searchsorted(rows.time, side="right") - 1
        stamp, until, value = (each[own[newest]] for each in (late.time, late.until, late.value))
        counts = (newest >= 0) & (rows.time <= until) & ((ticks < stamp) | np.isnan(stored))
        values[counts, column] = np.where(np.isfinite(value), value, np.nan)[counts]
        if not config.by_exception:
            held[counts, column] = (stamp <= rows.time - config.period)[counts]
        changed |= counts
    rows = replace(rows, values=values, held=held)
    worked_out = with_calculated(rows[changed], config).with_tags(rows.tags)
    values[changed], held[changed] = worked_out.values, worked_out.is_held
    return rows if held.any() else replace(rows, held=None)


def _decoded(db: Database, records: Sequence[Sequence[object]]) -> Iterator[Late]:
    """A damaged record is logged and left out, as a damaged chunk is."""
    sets = chunks.tag_sets(db) if records else {}
    for first, tag_set, stored in records:
        content = intact(stored)
        if content is None or not isinstance(tag_set, int) or tag_set not in sets:
            log.error("late readings are damaged and left out", first=first)
            continue
        arrays = np.frombuffer(zlib.decompress(content), "V8").reshape(len(_FIELDS), -1)
        kinds = zip(_FIELDS.items(), arrays, strict=True)
        yield Late(sets[tag_set], **{name: array.view(kind) for (name, kind), array in kinds})


def _joined(parts: Sequence[Late]) -> Late:
    tags = tuple(dict.fromkeys(tag for part in parts for tag in part.tags))
    place, none = {tag: index for index, tag in enumerate(tags)}, np.empty(0, np.int64)
    return Late(
        tags,
        np.concatenate([none, *(part.time for part in parts)]),
        np.concatenate([none, *(part.until for part in parts)]),
        np.concatenate([none, *(np.array([*map(place.get, p.tags)])[p.tag] for p in parts)]),
        np.concatenate([np.empty(0), *(part.value for part in parts)]),
    )


def _only(late: Late, which: Flags) -> Late:
    return Late(late.tags, **{name: getattr(late, name)[which] for name in _FIELDS})
