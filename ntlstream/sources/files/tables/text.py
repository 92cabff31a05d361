"""Tables in separated text, plain or gzipped."""

import csv
import gzip
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

import charset_normalizer

from ntlstream.config.inputs import FileSettings
from ntlstream.errors import UserError
from ntlstream.sources.files.tables.header import Header, Line, Unsplit, blocks_under, find_header
from ntlstream.sources.files.tables.table import Table

MAX_LINE = 2 << 20
_LONGEST_UNSPLIT = csv.field_size_limit()
# The comma is last: it also stands in names and decimals.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
# A few column names cannot tell other code pages from cp1252, so those need files.encoding.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def text_table(path: Path, zipped: bool, settings: FileSettings) -> Table:
    with _opened(path, zipped) as file:
        head = file.read(MAX_LINE)
    encoding = settings.encoding or _encoding(path, head)
    text = head.decode(encoding, errors="replace").lstrip("\ufeff")
    headers = {
        separator: header
        for separator in SEPARATORS
        if (header := find_header(str(path), _head_lines(text, separator), settings.time_column))
    }
    if not headers:
        raise UserError(
            f"{path}: {'holds no table' if text.strip() else 'is empty'}. It needs a header line "
            "and rows, with a time column and tags, separated by commas, semicolons or tabs. "
            f"It was read as {encoding}; another is set under files.encoding."
        )
    separator = max(headers, key=lambda each: headers[each].body is not None)
    header, lines = (
        headers[separator],
        partial(_lines, path, zipped, encoding, separator, headers[separator]),
    )
    form = f"text in {encoding}, with {SEPARATORS[separator]}, header on line {header.line}"
    blocks = partial(blocks_under, str(path), header, lines, "line", separator)
    return Table(str(path), form, header.names, blocks)


def _encoding(path: Path, head: bytes) -> str:
    whole = head if len(head) < MAX_LINE or b"\0" in head else head[: head.rfind(b"\n") + 1]
    # Judged as prose, a table of numbers in valid UTF-8 can lose to cp1252. With a sample of one
    # byte, only the byte-order mark and validity count.
    found = charset_normalizer.from_bytes(
        whole, steps=1, chunk_size=1, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if found is None:
        raise UserError(
            f"{path}: is not text in a usual encoding, a workbook or Parquet. "
            "Set files.encoding, or save it as CSV UTF-8."
        )
    return found.encoding


@contextmanager
def _opened(path: Path, zipped: bool) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if zipped else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{path}: the gzip file is cut short or damaged. Copy it again.") from None


def _head_lines(text: str, separator: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # a wide line is one overlong field to the wrong separator
        yield from ((reader.line_num, row) for row in reader)


def _lines(
    path: Path, zipped: bool, encoding: str, separator: str, header: Header
) -> Iterator[Line | Unsplit]:
    """A full row that starts with a figure and has no quotes is left for Arrow to split."""
    read, body, separators = 0, header.body or math.inf, len(header.names) - 1
    figures = "" if header.names[0][:1].isdigit() else "0123456789"
    waiting: list[str] = []

    def next_line() -> str:
        nonlocal read
        if waiting:
            return waiting.pop()
        if len(found := text.readline(MAX_LINE)) == MAX_LINE:
            raise csv.Error
        read += 1
        return found

    with _opened(path, zipped) as file, io.TextIOWrapper(file, encoding, newline="") as text:
        source = iter(next_line, "")
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
        line = 0
        try:
            for row in source:
                plain = row[0] in figures and '"' not in row and len(row) < _LONGEST_UNSPLIT
                if plain and read >= body and row.count(separator) == separators:
                    yield (line := read), row
                else:
                    waiting.append(row)
                    cells = next(reader)
                    yield (line := read), cells
        except csv.Error:
            raise UserError(
                f"{path}, line {line + 1}: a quote is out of place, or the line is too long. "
                "Mend or remove the line."
            ) from None
        except UnicodeError:
            raise UserError(
                f"{path}: is not {encoding} text after line {line}. "
                "Set files.encoding, such as cp1252, or save it as CSV UTF-8."
            ) from None
