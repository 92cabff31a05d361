"""Rows and scores as Arrow tables. The archive and `export` share one Parquet layout."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ntlstream.errors import UserError
from ntlstream.records import Rows, Scores, Status
from ntlstream.store.durable import draft_of

FORMAT = 1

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


def write_parquet(path: Path, tags: tuple[str, ...], blocks: Iterable[Block]) -> int:
    """Writes the score columns and a column a tag, a row group a block. Returns the rows."""
    schema = pa.schema(
        [*SCORES, *((name, pa.float64()) for name in _column_names(tags))],
        metadata={"ntlstream": json.dumps({"format": FORMAT, "tags": tags})},
    )
    written = 0
    with (
        draft_of(path) as draft,
        draft.open("wb") as file,
        pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for block in blocks:
            values = np.ascontiguousarray(block.rows.with_tags(tags).values.T)
            columns = [pa.array(column, from_pandas=True) for column in values]
            writer.write_table(pa.table([*block.scores.columns, *columns], schema=schema))
            written += len(block.rows)
    return written


def read_parquet(path: Path, start: int, end: int) -> Iterator[Block]:
    """The row groups of an archive file that reach into the span."""
    try:
        with path.open("rb") as raw, pq.ParquetFile(raw, page_checksum_verification=True) as file:
            header = json.loads(file.schema_arrow.metadata[b"ntlstream"])
            if header["format"] > FORMAT:
                raise UserError(f"{path}: written by a newer ntlstream. Upgrade ntlstream.")
            for group in range(file.num_row_groups):
                times = file.metadata.row_group(group).column(0).statistics
                if times.min_raw <= end and times.max_raw >= start:
                    yield _block(file.read_row_group(group), tuple(header["tags"]))
    except (OSError, pa.ArrowInvalid) as error:
        cause = getattr(error, "strerror", None) or "damaged"
        raise UserError(f"{path}: {cause}. Restore this archive file from a backup.") from None


def _block(table: pa.Table, tags: tuple[str, ...]) -> Block:
    values = np.empty((len(table), len(tags)))
    for index, column in enumerate(table.columns[len(SCORES) :]):
        values[:, index] = column.to_numpy()
    return Block(
        Rows(table["time"].cast(pa.int64()).to_numpy(), tags, values),
        pa.table(table.columns[: len(SCORES)], schema=SCORES),
    )


def _column_names(tags: tuple[str, ...]) -> Iterator[str]:
    """A tag named like a score column gets the prefix `tag:`."""
    taken = {*SCORES.names, *tags}
    for name in tags:
        if name in SCORES.names:
            while name in taken:
                name = f"tag:{name}"
        yield name
