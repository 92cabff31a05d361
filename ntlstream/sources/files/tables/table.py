"""A table is read a block at a time, as named columns that can say where each of their cells is."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.errors import UserError
from ntlstream.records import Flags, Ints
from ntlstream.stream.columns import MAX_TAGS

MAX_COLUMNS = 2 * MAX_TAGS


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

    def as_text(self) -> "Column":
        try:
            return replace(self, cells=self.cells.cast(pa.string()))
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


@dataclass(frozen=True)
class Table:
    place: str
    form: str  # how it is written, for people
    names: list[str]
    # The rows in blocks of about so many cells: from the top at each call, without blank rows.
    blocks: Callable[[int], Iterator[list[Column]]]
    typed: bool = False  # some numbers were stored as numbers, whatever the text around them

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise UserError(
                f"{self.place}: has {len(self.names):,} columns. Export at most {MAX_TAGS:,} tags."
            )
        for name, count in Counter(self.names).items():
            if name and count > 1:
                raise UserError(
                    f"{self.place}: {count} columns are named {quoted(name)}. Rename them."
                )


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
