"""Tables in separated text, plain or gzipped."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

import charset_normalizer

from ntlstream.config.inputs import FileSettings
from ntlstream.errors import UserError
from ntlstream.sources.files.tables.header import Header, Kind, find_header, head_of
from ntlstream.sources.files.tables.lines import MAX_LINE, TextLines
from ntlstream.sources.files.tables.rows import Rows
from ntlstream.sources.files.tables.table import Line, Table

# The comma is last: it also stands in names and decimals.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
# A few column names cannot tell other code pages from cp1252, so those need files.encoding.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")  # no Western word has four such letters in a row


def text_table(path: Path, zipped: bool, settings: FileSettings) -> Table:
    with _opened(path, zipped) as file:
        head = file.read(MAX_LINE)
    encoding = settings.encoding or _encoding(path, head)
    text = head.decode(encoding, errors="replace").lstrip("\ufeff")
    found = _separated(path, text, settings.time_column)
    if not found:
        raise UserError(
            f"{path}: {'holds no table' if text.strip() else 'is empty'}. It needs a header line "
            "and rows, with a time column and tags, separated by commas, semicolons or tabs. "
            f"It was read as {encoding}; another is set under files.encoding."
        )
    separator, header = found
    lines = partial(_lines, path, zipped, encoding, separator)
    rows = Rows(str(path), header, lines, "line", separator, settings.time_column)
    form = f"text in {encoding}, with {SEPARATORS[separator]}"
    return Table(path, str(path), form, header.heading, rows.blocks)


def _separated(path: Path, text: str, time_column: str | None) -> tuple[str, Header] | None:
    """The first separator that makes a table of most of the text, with that table's header."""
    heads = {
        separator: head_of(_head_lines(text, separator))
        for separator in SEPARATORS
        if separator in text
    }
    data = {each: sum(row.kind is Kind.DATA for row in rows) for each, rows in heads.items()}
    bare = None
    for separator in sorted(heads, key=lambda each: 2 * data[each] < max(data.values())):
        if header := find_header(str(path), heads[separator], time_column):
            if header.has_rows:
                return separator, header
            bare = bare or (separator, header)
    return bare


def _encoding(path: Path, head: bytes) -> str:
    whole = head if len(head) < MAX_LINE or b"\0" in head else head[: head.rfind(b"\n") + 1]
    # Judged as prose, a table of numbers in valid UTF-8 can lose to cp1252. With a sample of one
    # byte, and any mess allowed, only the byte-order mark and validity count.
    found = charset_normalizer.from_bytes(
        whole,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if found is None or (found.encoding == "cp1252" and _NOT_WESTERN.search(whole)):
        raise UserError(
            f"{path}: is not text in a usual encoding, a workbook or Parquet. Set files.encoding, "
            "such as cp932 (Japanese), gbk (Chinese), cp1251 (Cyrillic) or cp1252 (Western), "
            "or save it as CSV UTF-8."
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


def _lines(path: Path, zipped: bool, encoding: str, separator: str) -> TextLines:
    def source() -> Iterator[str]:
        with _opened(path, zipped) as file, io.TextIOWrapper(file, encoding, newline="") as text:
            yield from iter(partial(text.readline, MAX_LINE), "")

    return TextLines(str(path), source(), encoding, separator)
