"""Walks the rows under a header. Each is read, refused or counted as skipped, or starts a table."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.errors import UserError
from ntlstream.records import Ints
from ntlstream.sources.files import vocabulary
from ntlstream.sources.files.tables.cells import NUMBER, are_stamps_or_numbers, is_stamp
from ntlstream.sources.files.tables.header import Header, Kind, Row, head_of, headers_in
from ntlstream.sources.files.tables.lines import TextLines, Unsplit
from ntlstream.sources.files.tables.table import Block, Column, Line, trimmed

_RUNTIME_NOTE = "$RT_"  # WinCC's notes of its own running, which are stamped like readings
_ROWS_AHEAD = 3

_Cells = tuple[Ints, pa.Array]  # the lines' numbers, and their cells row after row


@dataclass(frozen=True)
class Rows:
    place: str
    header: Header
    lines: Callable[[], Iterator[Line | Unsplit]]
    unit: str
    separator: str
    time_column: str | None

    def blocks(self, block_cells: int) -> Iterator[Block]:
        walk = _Walk(self)
        while header := walk.following:
            heading, rows = header.heading, walk.rows(header)
            width = len(heading.names)
            most = max(block_cells // width, 1)
            while block := walk.at_once(most, width) or self._block(islice(rows, most)):
                (numbers, cells), count = block, len(block[0])
                cells = cells.take(np.arange(count * width).reshape(count, width).T.ravel())
                columns = [
                    Column(self.place, name, cells.slice(index * count, count), numbers, self.unit)
                    for index, name in enumerate(heading.names)
                ]
                yield Block(heading, columns)

    def _block(self, rows: Iterator[Line | Unsplit]) -> _Cells | None:
        if not (block := list(rows)):
            return None
        cells = _cells([row for _, row in block], self.separator)
        return np.array([line for line, _ in block]), trimmed(cells)


def _cells(rows: list[list[str] | str], separator: str) -> pa.Array:
    if all(isinstance(row, str) for row in rows):
        return pc.split_pattern(pa.array(rows, pa.string()), separator).flatten()
    split = (row.split(separator) if isinstance(row, str) else row for row in rows)
    return pa.array(list(chain.from_iterable(split)), pa.string())


class _Walk:
    """One pass over a file. When `rows` ends, `following` is the next table's header, if any."""

    def __init__(self, table: Rows) -> None:
        self._table, self._source = table, table.lines()
        self._waiting: deque[Line] = deque()  # read ahead, and put back
        self._latest: list[str] | str | None = None  # of the present table's rows
        self._stamp: int | None = None  # its column, while `rows` waits after a stamped row
        self.following: Header | None = replace(table.header, heading=replace(table.header.heading))

    def _lines(self) -> Iterator[Line | Unsplit]:
        """Call it again after putting lines back."""
        return chain(self._put_back(), self._source)

    def _put(self, rows: list[Row]) -> None:
        self._waiting.extendleft((row.line, row.cells) for row in reversed(rows))

    def _put_back(self) -> Iterator[Line]:
        while self._waiting:
            yield self._waiting.popleft()

    def _split(self, row: list[str] | str) -> list[str]:
        return row.split(self._table.separator) if isinstance(row, str) else row

    def at_once(self, count: int, width: int) -> _Cells | None:
        """The next rows that `rows` would yield, if all are simple, complete and stamped."""
        source = self._source
        if self._stamp is None or self._waiting or not isinstance(source, TextLines):
            return None
        if (cells := source.peek(count, width)) is None:
            return None
        cells, count = trimmed(cells), len(cells) // width
        stamps, first = (cells.take(np.arange(at, len(cells), width)) for at in (self._stamp, 0))
        if not are_stamps_or_numbers(stamps) or pc.starts_with(first, _RUNTIME_NOTE).true_count:
            return None
        self._latest = cells[-width:].fill_null("").to_pylist()
        source.skip(count)
        return np.arange(source.number - count, source.number) + 1, cells

    def rows(self, header: Header) -> Iterator[Line | Unsplit]:
        self.following = self._latest = None
        separator, width = self._table.separator, len(header.heading.names)
        stamps = header.stamps or _first_number(header)
        # Most rows are known at a glance: they have every field, and a figure starts their stamp.
        field = f"[^{re.escape(separator or ',')}]*{re.escape(separator)}"
        is_plain = re.compile(rf"(?![$#]|\d+ \D*$){field * stamps[0]} *\d").match
        last, separators, going = header.last, width - 1, True
        while going and not self.following:
            going = False
            for each in self._lines():
                (line, row), self._stamp = each, None
                if line <= last:
                    continue
                if type(row) is str and is_plain(row) and row.count(separator) == separators:
                    self._latest, self._stamp = row, stamps[0]
                    yield each
                elif (cells := self._split(row)) and cells[0].startswith(_RUNTIME_NOTE):
                    header.heading.skip(line, cells)
                elif _is_stamped(cells, stamps, width):
                    self._latest, self._stamp = row, stamps[0]
                    yield line, cells if len(cells) == width else self._fitted(header, line, cells)
                elif going := bool("".join(cells).strip()):
                    yield from self._other_rows(header, stamps, (line, cells))
                    break
        self._stamp = None

    def _other_rows(self, header: Header, stamps: list[int], first: Line) -> Iterator[Line]:
        """Deals with the rows up to the next stamped one. Yields those that must be refused."""
        table, heading, width = self._table, header.heading, len(header.heading.names)
        rest = ((line, self._split(row)) for line, row in self._lines())
        ahead = head_of(chain([first], rest), _ROWS_AHEAD)
        count = next(
            (n for n, row in enumerate(ahead) if n and _is_stamped(row.cells, stamps, width)),
            len(ahead),
        )
        found = headers_in(table.place, ahead, table.time_column) if self._latest else []
        if found and self._goes_on(header, found[0], ahead[0].line):
            self._put([row for row in ahead if row.line > found[0].last])
            return
        if (
            found
            and found[0].heading.line <= ahead[count - 1].line
            and _is_new(found[0], header, ahead)
        ):
            self.following = found[0]
            for row in ahead:
                if row.line < found[0].heading.line and _could_be_readings(row, stamps, width):
                    heading.skip(row.line, row.cells)
            found[0].heading.title[:0] = table.header.heading.title
            count = 0
        others = [row for row in ahead[:count] if row.kind is not Kind.BLANK]
        words = [row.kind is Kind.WORDS and not row.has_number for row in others]
        closing = count == len(ahead) and words[0] and self._latest
        for row, only_words in zip(others, words, strict=True):
            if row.cells in heading.below or (only_words and not self._latest):
                continue  # units or descriptions
            if closing or not _could_be_readings(row, stamps, width):
                heading.skip(row.line, row.cells)
            else:
                yield row.line, self._fitted(header, row.line, row.cells)
        self._put(ahead[count:])
        captions = [(r.line, r.cells) for r in others if vocabulary.OWNER.in_(r.cells[0])]
        if captions and not self._latest:
            heading.title = heading.title + captions
        elif captions and count < len(ahead):  # the same columns, perhaps of another device
            title = [each for each in heading.title if each[0] < header.last] + captions
            again = replace(heading, line=captions[0][0], title=title, skipped=0, first_skipped="")
            self.following = replace(header, heading=again)

    def _goes_on(self, header: Header, again: Header, line: int) -> bool:
        """Whether the header only repeats, as on each page, above stamps that plainly follow."""
        same = again.heading.line == line and again.heading.names == header.heading.names
        if not same or not header.stamps or again.stamps != header.stamps or not self._latest:
            return False
        first, latest, following = (
            " ".join(row[at].strip() for at in header.stamps if at < len(row))
            for row in (header.rows[0], self._split(self._latest), again.rows[0])
        )
        sortable = all(re.match(r"\d{4}", each) for each in (first, following))  # year first
        return following > latest and (sortable or following[:10] == latest[:10])

    def _fitted(self, header: Header, line: int, row: list[str]) -> list[str]:
        """A row may leave off columns of remarks, and tags whose own stamps have run out."""
        names, unit = header.heading.names, self._table.unit
        lacking = range(len(row), len(names))
        spare = len(row) > min(header.stamps, default=0) + 1 and (
            len(row) in header.stamps[1:]
            or all(vocabulary.REMARK.in_(names[at]) or _holds_words(header, at) for at in lacking)
        )
        if (lacking and not spare) or "".join(row[len(names) :]).strip():
            raise UserError(
                f"{self._table.place}, {unit} {line}: has {len(row)} fields, but the header on "
                f"{unit} {header.heading.line} names {len(names)}. Mend or remove the {unit}, or "
                "name every column."
            )
        return row[: len(names)] + [""] * len(lacking)


def _first_number(header: Header) -> list[int]:
    cells = header.rows[0] if header.rows else []
    return [next((at for at, cell in enumerate(cells) if NUMBER.fullmatch(cell)), 0)]


def _holds_words(header: Header, at: int) -> bool:
    """Whether the column is mostly left off, and otherwise holds no numbers."""
    cells = [row[at] for row in header.rows if at < len(row)]
    return 0 < 2 * len(cells) <= len(header.rows) and not any(map(NUMBER.fullmatch, cells))


def _is_stamped(row: list[str], stamps: list[int], width: int) -> bool:
    for at in stamps:
        cell = row[at].strip() if at < len(row) else ""
        if len(row) == width and cell[:1].isdigit() and row[-1].strip():
            return True
        number = NUMBER.fullmatch(cell) and (not at or len(row) >= width)
        if (is_stamp(cell) or number) and (at == stamps[0] or len(row) >= width):
            return at == stamps[0] or not row[stamps[0]].strip()
    return False


def _is_new(header: Header, before: Header, ahead: list[Row]) -> bool:
    """Whether these words are a header, and not a remark such as "Pump,restarted"."""
    names = header.heading.names
    whole = all(len(names) >= len(row) or not any(row[len(names) :]) for row in header.rows)
    titled = header.heading.line > ahead[0].line
    return whole and (header.names_time or not names[0] or titled or header.stamps != before.stamps)


def _could_be_readings(row: Row, stamps: list[int], width: int) -> bool:
    """Such a row has a spoilt stamp, or is a header that is not understood."""
    lead = row.cells[0]
    if row.kind is Kind.BLANK or vocabulary.SUMMARY.in_(lead):
        return False
    if lead.startswith(("#", "```")) and len(row.cells) < width:
        return False
    if row.kind is Kind.WORDS and not row.has_number:
        return row.filled >= max(width, 2)
    values = [cell for at, cell in enumerate(row.cells) if at not in stamps]
    return row.kind is Kind.DATA or (len(row.cells) >= width and any(map(NUMBER.fullmatch, values)))
