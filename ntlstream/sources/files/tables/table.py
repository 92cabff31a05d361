"""A table is read a block at a time, as named columns that can say where each of their cells is."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.errors import UserError
from ntlstream.records import Flags, Ints
from ntlstream.stream.columns import MAX_TAGS

MAX_COLUMNS = 2 * MAX_TAGS

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Column:
    place: str
    name: str
    cells: pa.Array  # text is trimmed, and null where empty
    lines: Ints
    unit: str  # what `lines` counts

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.cells.type))

    @cached_property
    def first(self) -> str:
        """The first cell that is not empty, as text."""
        cells = self.cells.drop_null() if self.cells.null_count else self.cells
        with suppress(pa.ArrowException, IndexError, UnicodeError):
            return str(cells[:1].cast(pa.string())[0].as_py())
        return ""

    def distinct(self) -> tuple[list[str], Ints]:
        """The different cells as text, and which of them each row has."""
        is_whole = pa.types.is_integer(self.cells.type) and not self.cells.null_count
        coded = (self.cells if is_whole else self.as_text().cells.fill_null("")).dictionary_encode()
        return list(map(str, coded.dictionary.to_pylist())), np.asarray(coded.indices, np.int64)

    def as_text(self) -> "Column":
        try:
            return self if self.is_text else replace(self, cells=self.cells.cast(pa.string()))
        except pa.ArrowException:
            problem = "is neither a number nor text. Add the column to files.ignore_columns."
            raise self.refuse(0, problem) from None

    def where(self, keep: Flags) -> "Column":
        return replace(self, cells=self.cells.filter(keep), lines=self.lines[keep])

    def refuse(self, index: int, problem: str) -> UserError:
        """The error for one cell; `problem` continues a sentence that starts by quoting it."""
        value = None if pa.types.is_temporal(self.cells.type) else self.cells[index].as_py()
        shown = quoted(value) if value is not None else "the cell"
        place = f"{self.place}, {self.unit} {self.lines[index]}, column {quoted(self.name)}"
        return UserError(f"{place}: {shown} {problem}")


@dataclass(eq=False)
class Heading:
    """What stands above a run of rows. A file has several if it holds several tables."""

    line: int
    names: list[str]
    above: list[list[str]] = field(default_factory=list)  # the header's other rows
    below: list[list[str]] = field(default_factory=list)
    title: list[Line] = field(default_factory=list)  # the file's, then this table's own
    skipped: int = 0  # lines among or after the rows that hold no readings
    first_skipped: str = ""
    skipped_row: int = 0  # the first of them, under the header, that has several cells

    def skip(self, line: int, cells: list[str]) -> None:
        self.skipped += 1
        if line > self.line and sum(map(bool, cells)) > 1:
            self.skipped_row = self.skipped_row or line
        self.first_skipped = self.first_skipped or f"{line}: {quoted(' '.join(cells).strip())}"

    def notes(self, place: str) -> list[str]:
        first = f"the first is line {self.first_skipped}"
        return [f"{place}: skipped {self.skipped:,} lines with no readings; {first}"][
            : self.skipped
        ]


class Block(NamedTuple):
    heading: Heading
    columns: list[Column]


@dataclass(frozen=True)
class Table:
    path: Path
    place: str
    form: str  # how it is written, for people
    heading: Heading  # the first
    # The rows in blocks of about so many cells: from the top at each call, without blank rows.
    blocks: Callable[[int], Iterator[Block]]
    sheet: str = ""
    stamped: bool = True  # its first rows have dates or times of day

    def __post_init__(self) -> None:
        if (width := len(self.heading.names)) > MAX_COLUMNS:
            raise UserError(
                f"{self.place}: has {width:,} columns. Export at most {MAX_TAGS:,} tags."
            )


def stacked(blocks: Sequence[list[Column]]) -> list[Column]:
    """Blocks of the same columns as one."""
    if len(blocks) == 1:
        return blocks[0]
    lines = np.concatenate([block[0].lines for block in blocks])
    return [
        replace(parts[0], cells=pa.concat_arrays([part.cells for part in parts]), lines=lines)
        for parts in zip(*blocks, strict=True)
    ]


def listed(names: Iterable[str], most: int = 8) -> str:
    return ", ".join(map(quoted, islice(names, most)))


def quoted(value: object) -> str:
    """A user's text, short and safe to print."""
    text = str(value)
    shown = "".join(char if char.isprintable() else "?" for char in text[:60])
    return f'"{shown}{"..." if len(text) > 60 else ""}"'


def flags(array: pa.Array) -> Flags:
    return np.asarray(array.fill_null(False), dtype=bool)


def trimmed(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)
