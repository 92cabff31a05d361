"""Finds the table among rows of text: its header below any title, and its rows below any units."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.errors import UserError
from ntlstream.sources.files.tables.table import Column, trimmed
from ntlstream.sources.names import folded

HEAD_ROWS = 200
# Only the names of months, or a tag such as 10-FIC-101 would be a date.
_MONTH = "(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
DATE = (
    rf"\d{{1,4}}[-/.](?:\d\d?|{_MONTH})[-/.]\d{{1,4}}"
    rf"|\d\d? {_MONTH} \d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
TIME_NAME = re.compile(
    r"(?i)(date[ _/]?time|time[ _]?(stamp|string)|_?time|date|ts|t_stamp|datum|(uhr)?zeit)"
    r"([ _(\[]+utc[)\]]?)?"
)

Line = tuple[int, list[str]]
Unsplit = tuple[int, str]  # a row of data, with as many cells as the header

_STAMP = re.compile(rf"({DATE})([ T_,][-+\d:., APMZUTCGapm]{{1,40}})?|\d{{9,19}}")
_NUMBER = re.compile(r"[-+]?[\d.,]{1,40}([eE][-+]?\d+)?")
_FIGURES = re.compile(r"[-+]?[\d.,]+$|\d\d.?\d\d.{4}")  # a number, or the start of any stamp
_NOT_DATA = ("$RT_", "```", "#")  # WinCC's notes of its own running, a code fence, a comment


@dataclass(frozen=True)
class Header:
    line: int
    names: list[str]
    body: int | None  # the line of the first row


def is_stamp(cell: str) -> bool:
    return bool(_STAMP.fullmatch(cell))


def find_header(place: str, lines: Iterator[Line], time_column: str | None) -> Header | None:
    """The row of words above the data with the most cells, preferring one that names the time."""
    data: list[tuple[int, int]] = []
    words: list[tuple[tuple[bool, int], Line]] = []
    for line, row in islice(((n, row) for n, row in lines if "".join(row).strip()), HEAD_ROWS):
        cells = [cell.strip() for cell in row if cell.strip()]
        timed = any(TIME_NAME.fullmatch(c) or folded(c) == folded(time_column or "") for c in cells)
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        numeric = not timed and 2 * numbers >= len(cells)
        if len(row) > 1 and (numeric or any(map(is_stamp, cells))):
            data.append((line, len(cells)))
        elif len(row) > 1 and (len(cells) > 1 or not row[0].strip()):
            words.append(((timed, len(cells)), (line, row)))
    last, width = max(data, default=(np.inf, 0))[0], max((n for _, n in data), default=0)
    words = [(rank, row) for rank, row in words if row[0] < last and 2 * rank[1] >= width]
    if not words:
        return None
    best = max(rank for rank, _ in words)
    tied = [row for rank, row in words if rank == best]
    if not best[0] and data and len(tied) > 1 and tied[-2][0] + 1 == tied[-1][0]:
        raise UserError(
            f"{place}: the header could be line {tied[-2][0]} or {tied[-1][0]}. "
            "Set files.time_column to the name of the time column."
        )
    line, row = tied[0 if best[0] else -1]
    names = [name.strip() for name in row]
    while not names[-1]:
        names.pop()
    return Header(line, names, next((at for at, _ in data if at > line), None))


def blocks_under(
    place: str,
    header: Header,
    lines: Callable[[], Iterator[Line | Unsplit]],
    unit: str,
    separator: str,
    block_cells: int,
) -> Iterator[list[Column]]:
    width = len(header.names)
    rows = _rows(place, header, lines(), unit)
    while block := list(islice(rows, max(block_cells // width, 1))):
        count, numbers = len(block), np.array([line for line, _ in block])
        cells = trimmed(_cells([row for _, row in block], separator))
        cells = cells.take(np.arange(count * width).reshape(count, width).T.ravel())
        yield [
            Column(place, name, cells.slice(index * count, count), numbers, unit)
            for index, name in enumerate(header.names)
        ]


def _cells(rows: list[list[str] | str], separator: str) -> pa.Array:
    if all(isinstance(row, str) for row in rows):
        return pc.split_pattern(pa.array(rows, pa.string()), separator).flatten()
    split = (row.split(separator) if isinstance(row, str) else row for row in rows)
    return pa.array(list(chain.from_iterable(split)), pa.string())


def _rows(
    place: str, header: Header, lines: Iterator[Line | Unsplit], unit: str
) -> Iterator[Line | Unsplit]:
    width, first = len(header.names), header.names[0]
    for line, row in lines:
        if isinstance(row, str):
            yield line, row
            continue
        lead = row[0].strip().lstrip("\ufeff") if row else ""
        if line <= header.line or not (lead or "".join(row).strip()):
            continue
        if lead == first and [cell.strip() for cell in row[1:width]] == header.names[1:]:
            continue  # files that were joined end to end
        if lead.startswith(_NOT_DATA) and (lead[0] == "$" or len(row) < width):
            continue
        if line < (header.body or 0) and not any(_FIGURES.match(cell.strip()) for cell in row):
            continue  # units or descriptions
        if len(row) != width:
            if len(row) < width or "".join(row[width:]).strip():
                raise UserError(
                    f"{place}, {unit} {line}: has {len(row)} fields, but the header on {unit} "
                    f"{header.line} names {width}. Mend or remove the {unit}, or name every column."
                )
            row = row[:width]
        yield line, row
