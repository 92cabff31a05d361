"""Finds a table's header among rows of text: the words that stand above its first stamped rows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ntlstream.errors import UserError
from ntlstream.sources.files import vocabulary
from ntlstream.sources.files.tables.cells import NUMBER, TIME_OF_DAY, is_stamp, is_unit
from ntlstream.sources.files.tables.column_names import heading_from
from ntlstream.sources.files.tables.table import Heading, Line
from ntlstream.sources.names import folded

HEAD_ROWS = 200
HEAD_CELLS = 50_000  # of a title, which may list every tag
TIME_NAME = re.compile(
    r"(?i)(date[ _/]?time|time[ _]?(stamp|string)|_?time|date|ts|t_stamp|datum|(uhr)?zeit)"
    r"([ _(\[]+utc[)\]]?)?"
)


class Kind(Enum):
    BLANK = auto()
    WORDS = auto()  # a header, units or a title
    FACT = auto()  # a word with numbers or a date, such as "Serial,1234"
    DATA = auto()


class Row(NamedTuple):
    line: int
    cells: list[str]
    kind: Kind

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_number(self) -> bool:
        return any(NUMBER.fullmatch(cell) and re.search(r"\d", cell) for cell in self.cells)


@dataclass(frozen=True)
class Header:
    heading: Heading
    last: int  # the line of its last row
    stamps: list[int]  # the columns that have a stamp in the first rows
    rows: list[list[str]]  # the first rows of data

    @property
    def has_rows(self) -> bool:
        return bool(self.rows)

    @property
    def names_time(self) -> bool:
        names = self.heading.names
        return any(_says_time(names[at]) for at in self.stamps or [0] if at < len(names))


def head_of(lines: Iterable[Line], enough: int = HEAD_ROWS) -> list[Row]:
    """The rows up to and with `enough` rows of data."""
    rows, other_cells = [], 0
    for line, written in lines:
        cells = [cell.strip().lstrip("\ufeff") for cell in written]
        rows.append(Row(line, cells, _kind(cells)))
        if rows[-1].kind is Kind.WORDS and len(rows) > 1 and _is_of_serials(rows[-2]):
            rows[-2] = rows[-2]._replace(kind=Kind.WORDS)
        if rows[-1].kind is Kind.DATA:
            enough -= 1
        else:
            other_cells += min(len(cells), 10) if len(cells) > 1 else HEAD_CELLS // 500
        if not enough or other_cells > HEAD_CELLS:
            break
    return rows


def _is_of_serials(row: Row) -> bool:
    """Among a header's rows, one may number the devices or the channels."""
    return row.kind is Kind.DATA and not row.cells[0] and "".join(row.cells).isdigit()


def _kind(row: list[str]) -> Kind:
    cells = [cell for cell in row if cell][:50]
    if len(row) < 2 or not cells:
        return Kind.WORDS if cells else Kind.BLANK
    if is_stamp(cells[0]):
        return Kind.DATA
    stamps = [cell for cell in cells if is_stamp(cell)]
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
    if not stamps:
        if NUMBER.fullmatch(cells[0]):  # beside which a number may have a unit
            numbers = sum(cell.lstrip("-")[:1].isdigit() for cell in cells)
        if 2 * numbers < len(cells) or _says_time(cells[0]) or any(map(TIME_NAME.fullmatch, cells)):
            return Kind.WORDS
        return Kind.DATA if NUMBER.fullmatch(cells[0]) else Kind.FACT
    if NUMBER.fullmatch(cells[0]):
        return Kind.DATA
    if TIME_NAME.fullmatch(cells[0]) and len(set(filter(TIME_OF_DAY.fullmatch, stamps))) > 2:
        return Kind.WORDS  # a column for each hour of the day
    return Kind.FACT if len(set(cells[1:])) == 1 else Kind.DATA


def _says_time(name: str) -> bool:
    return bool(TIME_NAME.fullmatch(name)) or vocabulary.TIME.in_(name)


def find_header(place: str, rows: list[Row], time_column: str | None) -> Header | None:
    """The header of the first table of readings. Small tables of other things are its title."""
    tables = headers_in(place, rows, time_column)
    if not any(table.stamps for table in tables):  # stamps may be numbers, after a tag's name
        facts = [row._replace(kind=Kind.DATA) if row.kind is Kind.FACT else row for row in rows]
        tables = tables or headers_in(place, facts, time_column)
    if not tables:
        words = [row for row in rows if row.kind is Kind.WORDS]
        return None if _bodies(rows) else _header(place, rows, words, [], time_column)
    main = max(tables[::-1], key=lambda t: (bool(t.stamps), min(len(t.rows), 3), t.names_time))
    first = next(table for table in tables if table is main or _holds_readings(table, main))
    for row in rows:
        if row.kind is Kind.DATA and row.line < first.heading.line and row.filled > 2:
            first.heading.skip(row.line, row.cells)
    return first


def _holds_readings(table: Header, main: Header) -> bool:
    shared = set(table.heading.names) & set(main.heading.names)
    numbers = any(NUMBER.fullmatch(cell) for row in table.rows for cell in row)
    if not numbers or bool(table.stamps) != bool(main.stamps):
        return False
    if len(table.rows) > 1 and table.names_time and (table.stamps or [0])[0] == 0:
        return True
    return len(table.rows) >= 10 or 2 * len(shared) > len(table.heading.names)


def _bodies(rows: list[Row]) -> list[tuple[int, int]]:
    """Where each run of data starts and stops."""
    runs: list[tuple[int, int]] = []
    broken = True
    for at, row in enumerate(rows):
        if row.kind is Kind.DATA:
            runs.append((at if broken else runs.pop()[0], at + 1))
        broken = row.kind is not Kind.DATA and (broken or row.kind is not Kind.BLANK)
    return runs


def headers_in(place: str, rows: list[Row], time_column: str | None) -> list[Header]:
    """The header of each run of data that has one."""
    headers, top = [], 0
    for start, stop in _bodies(rows):
        body = [row.cells for row in rows[start:stop] if row.kind is Kind.DATA]
        width = max(sum(map(bool, cells)) for cells in body)
        words = [row for row in rows[top:start] if row.kind is Kind.WORDS]
        words = [row for row in words if 2 * row.filled >= width or _is_timed(row, time_column)]
        # Words that facts part from the data are more likely a title.
        fact = max((row.line for row in rows[top:start] if row.kind is Kind.FACT), default=0)
        near = [row for row in words if row.line > fact]
        header = _header(place, rows[:start], near, body, time_column)
        if header := header or _header(place, rows[:start], words, body, time_column):
            headers.append(header)
            top = stop
    return headers


def _is_timed(row: Row, time_column: str | None) -> bool:
    wanted = folded(time_column or "")
    return any(TIME_NAME.fullmatch(cell) or folded(cell) == wanted for cell in row.cells if cell)


def _header(
    place: str, above: list[Row], words: list[Row], body: list[list[str]], time_column: str | None
) -> Header | None:
    """Of the rows of words, the one that names the time, or else has the most cells."""
    words = [row for row in words if len(row.cells) > 1 and (row.filled > 1 or not row.cells[0])]
    if not words:
        return None
    stamps = sorted({at for cells in body[:3] for at, cell in enumerate(cells) if is_stamp(cell)})

    def rank(row: Row) -> tuple[bool, bool, int, bool]:
        wide = 2 * row.filled >= sum(map(bool, body[0])) if body else True
        return wide, _is_timed(row, time_column), row.filled, any(map(_says_time, row.cells[:3]))

    best = max(map(rank, words))
    tied = [row for row in words if rank(row) == best]
    if not best[1]:
        tied = [row for row in tied if not all(map(is_unit, row.cells[1:]))] or tied
        if body and len(tied) > 1 and tied[-2].line + 1 == tied[-1].line:
            raise UserError(
                f"{place}: the header could be line {tied[-2].line} or {tied[-1].line}. "
                "Set files.time_column to the name of the time column."
            )
    first = last = chosen = above.index(tied[0 if best[1] else -1])
    while first and _is_header_row(above, first - 1):
        first -= 1
    while (
        last + 1 < len(above) and _is_header_row(above, last + 1) and not above[last + 1].has_number
    ):
        last += 1
    group = [row for row in above[first : last + 1] if row.filled]
    own = group.index(above[chosen])
    heading = heading_from(above[chosen].line, [row.cells for row in group], own, body, stamps)
    heading.title = [(row.line, row.cells) for row in above[:chosen] if row.filled]
    return Header(heading, above[last].line, stamps, body)


def _is_header_row(rows: list[Row], at: int) -> bool:
    row = rows[at]
    if row.kind is Kind.BLANK:  # titles are at the left edge, and a header's other rows are not
        return any(each.filled and not each.cells[0] for each in rows[max(at - 1, 0) : at + 2])
    caption = row.filled == 1 and vocabulary.OWNER.in_(row.cells[0])
    return row.kind is Kind.WORDS and len(row.cells) > 1 and not caption
