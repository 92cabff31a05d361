"""Tables in Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ntlstream.errors import UserError
from ntlstream.sources.files.tables.table import (
    Block,
    Column,
    Heading,
    Table,
    flags,
    quoted,
    trimmed,
)


def parquet_table(path: Path) -> Table:
    with _opened(path) as file:
        names = [name.strip() for name in file.schema_arrow.names]
    return Table(path, str(path), "Parquet", Heading(0, names), partial(_blocks, path, names))


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise UserError(f"{path}: is damaged ({quoted(error)}). Export it again.") from None


def _blocks(path: Path, names: list[str], block_cells: int) -> Iterator[Block]:
    heading = Heading(0, names)
    first, size = 1, max(block_cells // max(len(names), 1), 1)
    with _opened(path) as file:
        for batch in file.iter_batches(size, use_threads=False):
            batch.validate(full=True)
            rows = np.arange(first, first + len(batch))
            first += len(batch)
            columns = [
                Column(str(path), name, _plain(cells), rows, "row")
                for name, cells in zip(names, batch.columns, strict=True)
            ]
            if any(len(column.cells) and not column.cells.null_count for column in columns):
                yield Block(heading, columns)
                continue
            filled = np.any([flags(column.cells.is_valid()) for column in columns], axis=0)
            if filled.any():
                yield Block(heading, [column.where(filled) for column in columns])


def _plain(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return trimmed(cells.cast(pa.string()))
    return cells
