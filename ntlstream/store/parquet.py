"""Rows and scores as Arrow tables. The archive and `export` share one Parquet layout.

From format 2 on, an archive file has one more column after the tags, with the bits of `Rows.held`.
It is found by its place, and takes a name that no tag has. An export lacks it.

Parquet's own checksums cover the values, but not the footer that names and places them. So the
footer holds a CRC-32C of the whole file except those eight digits. Later formats must keep it.
"""

import json
import mmap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from crc32c import crc32c

from ntlstream.errors import UserError
from ntlstream.records import Flags, Rows, Scores, Status
from ntlstream.system.durable import draft_of

FORMAT = 2
_MARK, _UNSET = b"crc32c:", b"00000000"

SCORES = pa.schema(
    [
        ("time", pa.timestamp("us", "UTC")),
        ("score", pa.float64()),
        ("ddcl", pa.float64()),
        ("alerting", pa.bool_()),
        ("status", pa.string()),
        ("model_version", pa.string()),
    ]
)


@dataclass(frozen=True)
class Block:
    """Stored rows with their scores; few enough to hold in memory."""

    rows: Rows
    scores: pa.Table

    def between(self, start: int, end: int) -> "Block":
        """Both ends are included."""
        low = np.searchsorted(self.rows.time, start)
        high = np.searchsorted(self.rows.time, end, side="right")
        return Block(self.rows[low:high], self.scores[low:high])


def scores_table(scores: Scores) -> pa.Table:
    """The columns of scores.parquet."""
    statuses = pa.array([Status(code).name.lower() for code in range(len(Status))])
    return pa.table(
        [
            pa.array(scores.time, SCORES.field("time").type),
            pa.array(scores.score, from_pandas=True),  # NaN becomes null
            pa.array(scores.ddcl, from_pandas=True),
            pa.array(scores.alerting),
            statuses.take(scores.status),
            pa.repeat(pa.scalar(scores.model_version, pa.string()), len(scores.time)),
        ],
        schema=SCORES,
    )


def held_bytes(tags: tuple[str, ...]) -> int:
    """In each row of `pack_held`."""
    return max(-(-len(tags) // 8), 1)


def pack_held(rows: Rows) -> bytes | None:
    """A bit a value, the first tag's highest, and each row in whole bytes. None if none is set."""
    if rows.held is None or not rows.held.any():
        return None
    return np.packbits(rows.held, axis=1).tobytes()


def unpack_held(packed: bytes | bytearray, tags: tuple[str, ...]) -> Flags | None:
    bits = np.frombuffer(packed, np.uint8).reshape(-1, held_bytes(tags))
    return np.unpackbits(bits, axis=1, count=len(tags)).view(np.bool_) if bits.any() else None


def write_parquet(
    path: Path, tags: tuple[str, ...], blocks: Iterable[Block], *, with_held: bool = False
) -> int:
    """Writes the scores and one column per tag, one row group per block. Returns the row count."""
    fields = [*SCORES, *(pa.field(name, pa.float64()) for name in _column_names(tags))]
    if with_held:
        fields.append(pa.field(_held_name(tags), pa.binary(held_bytes(tags))))
    header = json.dumps({"format": FORMAT, "tags": tags})
    schema = pa.schema(fields, metadata={"ntlstream": header})
    written = 0
    with draft_of(path) as draft:
        with (
            draft.open("wb") as file,
            pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
        ):
            for block in blocks:
                rows = block.rows.with_tags(tags)
                values = np.ascontiguousarray(rows.values.T)
                columns = [pa.array(column, from_pandas=True) for column in values]
                if with_held:
                    columns.append(_held_column(rows))
                writer.write_table(pa.table([*block.scores.columns, *columns], schema=schema))
                written += len(block.rows)
            writer.add_key_value_metadata({"ntlstream.checksum": _MARK + _UNSET})
        place, _, checksum = _checksums(draft)
        with draft.open("r+b") as whole:
            whole.seek(place)
            whole.write(checksum)
    return written


def read_parquet(path: Path, start: int, end: int, *, readings: bool = True) -> Iterator[Block]:
    """The row groups of an archive file that overlap the span. Without `readings`, with no tags."""
    try:
        stat = path.stat()
        _verify(path, stat.st_size, stat.st_ctime_ns)
        with path.open("rb") as raw, pq.ParquetFile(raw, page_checksum_verification=True) as file:
            header = json.loads(file.schema_arrow.metadata[b"ntlstream"])
            if header["format"] > FORMAT:
                raise UserError(f"{path}: written by a newer ntlstream. Upgrade ntlstream.")
            tags, columns = (tuple(header["tags"]), None) if readings else ((), SCORES.names)
            for group in range(file.num_row_groups):
                times = file.metadata.row_group(group).column(0).statistics
                if times.min_raw <= end and times.max_raw >= start:
                    block = _block(file.read_row_group(group, columns, use_threads=False), tags)
                    pa.default_memory_pool().release_unused()  # or a daemon keeps it
                    yield block
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "damaged"
        raise UserError(
            f"{path}: {cause}. Restore this archive file from a backup, or give up its rows by "
            f"making a file named {path.stem}.lost beside it."
        ) from None


@lru_cache(4096)
def _verify(path: Path, size: int, changed_at: int) -> None:
    """Cached by size and change time, so that each small read does not check the whole file."""
    _, stated, found = _checksums(path)
    if stated != found:
        raise ValueError


def _checksums(path: Path) -> tuple[int, bytes, bytes]:
    """The checksum's offset in the file, the stored checksum, and the computed one."""
    with path.open("rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            place = content.rfind(_MARK) + len(_MARK)
        checksum = 0
        while part := file.read(min(place - file.tell(), 1 << 20)):
            checksum = crc32c(part, checksum)
        stated = file.read(len(_UNSET))
        while part := file.read(1 << 20):
            checksum = crc32c(part, checksum)
    return place, stated, b"%08x" % checksum


def _block(table: pa.Table, tags: tuple[str, ...]) -> Block:
    values = np.empty((len(table), len(tags)))
    end = len(SCORES) + len(tags)
    for index, column in enumerate(table.columns[len(SCORES) : end]):
        values[:, index] = column.to_numpy()
    held = None
    if table.num_columns > end and not table.column(end).null_count:
        packed = table.column(end).combine_chunks().buffers()[1].to_pybytes()
        held = unpack_held(packed[: len(table) * held_bytes(tags)], tags)
    return Block(
        Rows(table["time"].cast(pa.int64()).to_numpy(), tags, values, held),
        pa.table(table.columns[: len(SCORES)], schema=SCORES),
    )


def _held_column(rows: Rows) -> pa.Array:
    """All null if nothing is held."""
    kind = pa.binary(held_bytes(rows.tags))
    if (packed := pack_held(rows)) is None:
        return pa.nulls(len(rows), kind)
    return pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(packed)])


def _held_name(tags: tuple[str, ...]) -> str:
    name = "ntlstream:held"
    while name in tags:
        name = f"_{name}"
    return name


def _column_names(tags: tuple[str, ...]) -> Iterator[str]:
    """A tag named like a score column gets the prefix `tag:`."""
    taken = {*SCORES.names, *tags}
    for name in tags:
        if name in SCORES.names:
            while name in taken:
                name = f"tag:{name}"
        yield name
