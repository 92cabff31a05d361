"""The lines of separated text: one by one, or many at once where they are simple."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.errors import UserError
from ntlstream.sources.files.tables.table import Line

MAX_LINE = 2 << 20
_LONGEST_UNSPLIT = csv.field_size_limit()

Unsplit = tuple[int, str]  # a line with no quotes


class TextLines(Iterator[Line | Unsplit]):
    """A row with no quotes is left for Arrow to split. `source` cuts its lines at `MAX_LINE`."""

    def __init__(self, place: str, source: Iterator[str], encoding: str, separator: str) -> None:
        self.number = 0  # of the last line that was taken
        self._place, self._source = place, source
        self._encoding, self._separator = encoding, separator
        self._ahead: deque[str] = deque()

    def __next__(self) -> Line | Unsplit:
        if not (self._ahead or self._read(1)):
            raise StopIteration
        if '"' not in self._ahead[0] and len(self._ahead[0]) < _LONGEST_UNSPLIT:
            self.number += 1
            return self.number, self._ahead.popleft()
        lines = iter(self._next_line, "")
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            raise UserError(
                f"{self._place}, line {self.number + 1}: a quote is out of place, or the line is "
                "too long. Mend or remove the line."
            ) from None
        self.number += reader.line_num
        return self.number, cells

    def peek(self, count: int, width: int) -> pa.Array | None:
        """The cells of up to `count` coming lines, if each is simple and has `width` of them.

        In a simple line, any quotes stand around a whole cell that would need none.
        """
        while (before := len(self._ahead)) < count:  # a few at a time, in case one never ends
            if self._read(min(count - before, 32)) == before or len(self._ahead[-1]) == MAX_LINE:
                break
        lines = list(islice(self._ahead, count))
        if not 0 < max(map(len, lines), default=0) < _LONGEST_UNSPLIT:
            return None
        if '"' in "".join(lines):
            mark = re.escape(self._separator)
            cell = rf'(?:"[^"\r\n{mark}]*"|[^"\r\n{mark}]*)'
            simple = pc.match_substring_regex(_array(lines), rf"^{cell}(?:{mark}{cell})*\r?\n?$")
            if simple.false_count:
                return None
            lines = [line.replace('"', "") for line in lines]
        rows = pc.split_pattern(_array(lines), self._separator)
        return None if pc.equal(rows.value_lengths(), width).false_count else rows.flatten()

    def skip(self, count: int) -> None:
        """Takes lines that `peek` has shown."""
        self._ahead, self.number = deque(islice(self._ahead, count, None)), self.number + count

    def _next_line(self) -> str:
        line = self._ahead.popleft() if self._ahead or self._read(1) else ""
        if len(line) == MAX_LINE:
            raise csv.Error
        return line

    def _read(self, count: int) -> int:
        """Returns how many lines are then ahead."""
        try:
            self._ahead.extend(islice(self._source, count))
        except UnicodeError:
            raise UserError(
                f"{self._place}: is not {self._encoding} text after line "
                f"{self.number + len(self._ahead)}. Set files.encoding, such as cp1252, or save it "
                "as CSV UTF-8."
            ) from None
        return len(self._ahead)


def _array(lines: list[str]) -> pa.Array:
    return pa.array(lines, pa.string())
