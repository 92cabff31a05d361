"""Opens a CSV or Parquet file as named columns that can say where each of their cells is."""

import csv
import io
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from ntlstream.errors import UserError
from ntlstream.records import Flags, Ints
from ntlstream.stream.grid import MAX_TAGS

HEAD_BYTES = 1 << 20
HEAD_ROWS = 40
SEPARATORS = "\t;|,"  # the comma last: it also stands in names and decimals


@dataclass(frozen=True)
class Column:
    path: Path
    name: str
    cells: pa.ChunkedArray  # text is trimmed, and null where empty
    lines: Ints  # each cell's line in a CSV file, or its row in a Parquet file
    unit: str

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.cells.type))

    def where(self, keep: Flags) -> "Column":
        return Column(self.path, self.name, self.cells.filter(keep), self.lines[keep], self.unit)

    def refuse(self, index: int, problem: str) -> UserError:
        """The error for one cell; `problem` goes on from its quoted content."""
        cell = self.cells.slice(index, 1)
        value = None if pa.types.is_temporal(cell.type) else cell[0].as_py()
        shown = quoted(value) if value is not None else "the cell"
        place = f"{self.path}, {self.unit} {self.lines[index]}, column {quoted(self.name)}"
        return UserError(f"{place}: {shown} {problem}")


def quoted(value: object) -> str:
    """A user's text, short and safe to print."""
    text = str(value)
    shown = "".join(char if char.isprintable() else "?" for char in text[:60])
    return f'"{shown}{"..." if len(text) > 60 else ""}"'


def flags(array: pa.ChunkedArray) -> Flags:
    return np.asarray(array.fill_null(False), dtype=bool)


def read_columns(path: Path, keep_text: Callable[[str], bool]) -> list[Column]:
    """A file's columns, without blank rows. Those that `keep_text` names stay as written."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PK\x03\x04" or magic == b"\xd0\xcf\x11\xe0":
            raise UserError(f"{path}: is a workbook or an archive. Save the data as CSV UTF-8.")
        if magic == b"PAR1":
            table, first, unit = pyarrow.parquet.ParquetFile(path).read(), 1, "row"
        else:
            (table, first), unit = _read_csv(path, keep_text), "line"
        cells = [_tidy(column) for column in table.columns]
    except UnicodeError:
        raise UserError(f"{path}: is not in the UTF-8 encoding. Save it as CSV UTF-8.") from None
    except (OSError, pa.ArrowException, csv.Error) as error:
        if isinstance(error, OSError) and error.strerror and error.filename:
            raise UserError(f"{path}: {error.strerror}. Name a CSV or Parquet file.") from None
        raise UserError(
            f"{path}: is damaged, or not CSV or Parquet ({quoted(error)}). Export it again."
        ) from None
    filled = np.zeros(len(table), bool)
    for column in cells:
        filled |= flags(column.is_valid())
    if not filled.all():
        cells = [column.filter(filled) for column in cells]
    lines = np.flatnonzero(filled) + first
    names = [name.strip() for name in table.column_names]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise UserError(f"{path}: {count} columns are named {quoted(name)}. Rename them.")
    return [
        Column(path, name, column, lines, unit) for name, column in zip(names, cells, strict=True)
    ]


def _tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        return pc.if_else(pc.equal(text, ""), None, text)
    return cells


def _read_csv(path: Path, keep_text: Callable[[str], bool]) -> tuple[pa.Table, int]:
    """The table, and the line of its first row."""
    with pa.input_stream(path) as stream:
        head = stream.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
    separator, names, skip = _header(path, head.decode("utf-8-sig"))
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    text = {name: pa.string() for name in names if keep_text(name.strip())}
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=4 * HEAD_BYTES, skip_rows=skip, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=text),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise UserError(
            f"{path}, line {ragged[0].number}: has {ragged[0].actual_columns} fields, but the "
            f"header on line {skip} has {len(names)}. Mend or remove the line."
        ) from None
    if any(pa.types.is_binary(field.type) for field in table.schema):
        raise UnicodeError
    return table, skip + 1


def _header(path: Path, head: str) -> tuple[str, list[str], int]:
    """The separator, the names and the line on which they end, below any title."""
    if "\0" in head:
        raise UnicodeError
    for separator in SEPARATORS:
        reader = csv.reader(
            io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True
        )
        filled = ((row, reader.line_num) for row in reader if "".join(row).strip())
        try:
            rows = list(islice(filled, HEAD_ROWS))
        except csv.Error:  # a wide line is one overlong field to the wrong separator
            continue
        widths = [len(row) for row, _ in rows]
        width = max(reversed(widths), key=widths.count, default=0)
        if width > 2 * MAX_TAGS:
            raise UserError(f"{path}: has {width:,} columns. Export at most {MAX_TAGS:,} tags.")
        for row, line in rows if width > 1 else []:
            if 2 * len(row) > width and sum(bool(name.strip()) for name in row) > (width > 2):
                return separator, row, line
    raise UserError(
        f"{path}: holds no table. It needs a header line and rows, with a time column and tags "
        "that are separated by commas, semicolons or tabs."
    )
