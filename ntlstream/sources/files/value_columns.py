"""Reads a table's readings, labels and quality codes as numbers, or refuses to guess."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.config.inputs import Scheme
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Flags, Floats, Ints
from ntlstream.sources.files.tables.table import Column, flags, quoted
from ntlstream.sources.files.vocabulary import UNIT
from ntlstream.sources.recording import Labels
from ntlstream.stream.words import SCHEMES, is_good, meanings, squeezed

MAX_WORDS = 8  # kept for a column that holds nothing else

_FLOAT = pa.float64()
_LABELS = (
    meanings({})
    | dict.fromkeys(("attack", "anomaly", "fault", "abnormal"), 1.0)
    | {"normal": 0.0, "ok": 0.0}
)
_PLAIN = r"^[-+]?(\d+[{0}]?\d*|[{0}]\d+)([eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([{1}]\d*)?$"
_SPACES = " '\u00a0\u202f\u2019"  # between thousands, whatever the decimal mark
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_WITH_UNIT = r"^(?P<number>[-+]?[\d.,' ]*\d)[ \x{a0}\x{202f}]?(?P<unit>[^\d\s.,].{0,11}|1/.+)$"
# Such as (1.5), 1.5- or 1.2 K, but no date with dots. These are refused, not left out as text.
_ALMOST = re.compile(r"(?!\d+(\.\d+){2,}$)[(<>~$€£]? ?[-+]?\d[\d.,]{0,40}\D{0,8}")
_BOTH = {".": r"^[-+]?\d{1,3}(,\d{3})+\.\d+$", ",": r"^[-+]?\d{1,3}(\.\d{3})+,\d+$"}


class ValueReader:
    """Reads one table's values. Errors that depend on the whole table are raised by `finish`."""

    def __init__(self, config: Config, typed: bool) -> None:
        self._words = meanings(config.states)
        self._decimal: str | None = config.files.decimal
        self._possible_marks = "" if self._decimal else "." if typed else ".,"
        self._listed = bool(config.chosen_tags)
        self._comma: UserError | None = None
        self._points = self._certain = False
        self.with_readings: set[int] = set()
        self._word_errors: dict[int, UserError] = {}
        self.words: dict[int, list[str]] = {}  # by tag, those that have no meaning yet
        self.units: dict[int, str] = {}  # by tag, where cells hold one
        self._mixed_units: UserError | None = None

    def read(self, columns: list[Column], tags: Ints) -> Floats:
        """One column of numbers each. `tags` is, or broadcasts to, the tag of every cell."""
        values = np.empty((len(columns), len(columns[0].cells)))  # a column is written in one piece
        by_column = tags.ndim == 1
        tags, text = np.broadcast_to(tags, values.shape[::-1]).T, []
        for index, column in enumerate(columns):
            if column.cells.type == _FLOAT:
                values[index] = column.cells.to_numpy(zero_copy_only=False)
            elif _is_numeric(column.cells.type):
                values[index] = _floats(column.cells)
            else:
                values[index] = 0
                text.append(index)
        if not (finite := np.isfinite(values)).all():
            values[~finite] = np.nan
        if text:
            written = [columns[index].as_text() for index in text]
            values[text] = self._from_text(written, tags[text].ravel()).reshape(len(text), -1)
            finite = np.isfinite(values)
        with_readings = tags[finite.any(1), :1] if by_column else tags[finite]
        self.with_readings.update(pc.unique(with_readings.ravel()).to_pylist())
        return np.ascontiguousarray(values.T)

    def finish(self) -> None:
        """Refuses ambiguous commas, and unknown words in a tag that has numbers or is listed."""
        if self._mixed_units:
            raise self._mixed_units
        if self._comma and (self._points or not self._certain):
            raise self._comma
        for tag, error in self._word_errors.items():
            if tag in self.with_readings or self._listed:
                raise error

    def _from_text(self, columns: list[Column], tags: Ints) -> Floats:
        text, height = pa.concat_arrays([column.cells for column in columns]), len(columns[0].cells)
        if self._possible_marks:  # a number with both marks shows which is which
            both = text.filter(_has(text, ",") & _has(text, "."))
            marks = [mark for mark in self._possible_marks if _matches(both, _BOTH[mark]).any()]
            self._decimal, self._possible_marks = marks[0] if len(marks) == 1 else None, ""
        if self._decimal != "," and (values := _if_all_numbers(text)) is not None:
            self._points = self._points or bool(_has(text, ".").any())
            return values
        if _holds(text, "\u2212".encode()):
            text = pc.replace_substring(text, "\u2212", "-")
        numbers, spelled = self._numbers(text)
        if (bare := self._without_units(text, spelled, columns, tags)) is not None:
            text, (numbers, spelled) = bare, self._numbers(bare)
        self._points = self._points or bool((spelled & _has(text, ".")).any())
        if not self._decimal and not self._certain and (commas := spelled & _has(text, ",")).any():
            self._certain = bool((commas & ~_matches(text, _THOUSANDS)).any())
            column, row = divmod(int(commas.argmax()), height)
            self._comma = self._comma or columns[column].refuse(
                row,
                "has a comma that could mark decimals or thousands. "
                'Set files.decimal to "," or ".".',
            )
        rest = np.flatnonzero(flags(text.is_valid()) & ~spelled)
        words = text.take(rest).dictionary_encode()
        known = [self._words.get(squeezed(word)) for word in words.dictionary.to_pylist()]
        which = np.asarray(words.indices)
        numbers[rest] = np.array(known, np.float64)[which]
        unknown = np.array([number is None for number in known], bool)[which]
        _, firsts = np.unique(tags[rest[unknown]] * len(known) + which[unknown], return_index=True)
        for place in np.sort(rest[unknown][firsts]).tolist():
            self._record_word(int(tags[place]), columns[place // height], place % height)
        return numbers

    def _without_units(
        self, text: pa.Array, spelled: Flags, columns: list[Column], tags: Ints
    ) -> pa.Array | None:
        """The cells with their units taken off, if any has one. A tag must keep to one unit."""
        parts = pc.extract_regex(text.filter(~spelled), _WITH_UNIT)
        rest = np.flatnonzero(~spelled)[flags(parts.is_valid())]
        number, unit = parts.drop_null().flatten()
        coded = unit.dictionary_encode()
        units, which = coded.dictionary.to_pylist(), np.asarray(coded.indices)
        known = np.array([bool(UNIT.fullmatch(each)) for each in units], bool)[which]
        if not known.any():
            return None
        rest, which = rest[known], which[known]
        for at in np.sort(np.unique(tags[rest] * len(units) + which, return_index=True)[1]):
            column, row = divmod(int(rest[at]), len(columns[0].cells))
            usual = self.units.setdefault(int(tags[rest[at]]), units[which[at]])
            if usual != units[which[at]]:
                self._mixed_units = self._mixed_units or columns[column].refuse(
                    row,
                    f"is not in {quoted(usual)}, as the tag's other readings are. Export plain "
                    "numbers, or add the tag to files.ignore_columns.",
                )
        chosen = np.zeros(len(text), bool)
        chosen[rest] = True
        return pc.replace_with_mask(text, pa.array(chosen), number.filter(known))

    def _numbers(self, text: pa.Array) -> tuple[Floats, Flags]:
        marks = self._decimal or ".,"
        between = _SPACES + {".": ",", ",": "."}.get(marks, "")
        has_commas = _holds(text, b",")
        pointed = pc.replace_substring(text, ",", ".") if has_commas else text
        if has_commas and "," in marks and not _holds(text, b"."):
            numbers = _if_all_numbers(pointed)
            if numbers is not None and np.isnan(numbers).sum() == text.null_count:
                return numbers, ~np.isnan(numbers)
        spelled = _matches(text, _PLAIN.format(marks))
        grouped = _matches(text.filter(~spelled), _GROUPED.format(between, marks))
        if grouped.any():
            ungrouped = pc.replace_substring_regex(text, f"[{between}]", "")
            pointed = pc.replace_substring(ungrouped, ",", ".")
        spelled[~spelled] = grouped
        numbers = np.full(len(text), np.nan)
        numbers[spelled] = _floats(pointed.filter(spelled))
        return numbers, spelled

    def _record_word(self, tag: int, column: Column, row: int) -> None:
        words = self.words.setdefault(tag, [])
        if len(words) > MAX_WORDS:
            return
        word = column.cells[row].as_py()
        if _ALMOST.fullmatch(word):
            raise column.refuse(
                row,
                "is not a plain number. Export it as one, set files.decimal if it has a thousands "
                "separator, or add the tag to files.ignore_columns.",
            )
        if tag not in self._word_errors:
            self._word_errors[tag] = column.refuse(
                row,
                "is not a number. Mend the cell, give the word a number (or null) under states, "
                "or add the tag to files.ignore_columns.",
            )
        if word not in words:
            words.append(word)


def read_labels(column: Column) -> Labels:
    """1 for a fault, 0 for normal, and -1 or -2 for unknown; -2 where the cell itself says -1."""
    words, which = column.distinct()
    labels = np.empty(len(words), np.int8)
    for index, word in enumerate(words):
        try:
            known = _LABELS.get(squeezed(word))
            number = float(word.replace(",", ".")) if known is None else known
        except ValueError:
            problem = "is not a label. Write 0 for normal and 1 for a fault, or leave it empty."
            raise column.refuse(int((which == index).argmax()), problem) from None
        labels[index] = 1 if number > 0 else {0.0: 0, -1.0: -2}.get(number, -1)
    return labels[which]


def holds_labels(column: Column) -> bool:
    try:
        read_labels(column)
    except UserError:
        return False
    return True


class QualityReader:
    """Tells good rows from bad. A code of no known scheme passes only if no row has another."""

    def __init__(self, states: Mapping[str, float | None]) -> None:
        self._own = {squeezed(word): number is not None for word, number in states.items()}
        self._codes: dict[str, UserError | None] = {}  # with the error, if its meaning is unknown
        self._rows = 0

    def read(self, column: Column, scheme: Scheme | None) -> Flags:
        words, which = column.distinct()
        good = [is_good(word, scheme) for word in words]
        self._rows += len(which)
        for index, word in enumerate(words):
            error, is_code = None, is_good(word, "opc-ua") is not None
            if good[index] is None and not is_code and squeezed(word) in self._own:
                good[index] = self._own[squeezed(word)]
            if good[index] is None:
                way = (
                    f"Set files.quality to one of {SCHEMES}"
                    if is_code
                    else "Under states, give the word null if it is bad and 1 if it is good"
                )
                error = column.refuse(
                    int((which == index).argmax()),
                    f"is a quality code that could be good or bad. {way}, or add the column to "
                    "files.ignore_columns, or to tags if it is a measurement.",
                )
                if not is_code:
                    raise error
            if word and (error or len(self._codes) < 2):
                self._codes.setdefault(word, error)
            if len(self._codes) > 1:
                self._refuse_unknown()
        return np.array([each is not False for each in good], bool)[which]

    def finish(self) -> str | None:
        """The code that was taken as good because every row has it."""
        if self._rows < 2:
            self._refuse_unknown()
        return next((code for code, error in self._codes.items() if error), None)

    def _refuse_unknown(self) -> None:
        for error in filter(None, self._codes.values()):
            raise error


def read_names(parts: list[Column]) -> tuple[list[str], Ints]:
    """The distinct names in a long table's columns of tags, and which of them each row has."""
    for column in parts:
        if column.cells.null_count:
            first = int(flags(column.cells.is_null()).argmax())
            raise column.refuse(first, "names no tag. Fill it in or remove the line.")
    names = pc.binary_join_element_wise(*(column.as_text().cells for column in parts), ".")
    return replace(parts[0], cells=names).distinct()


def _is_numeric(kind: pa.DataType) -> bool:
    types = pa.types
    kinds = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean
    return any(is_kind(kind) for is_kind in kinds)


def _floats(cells: pa.Array) -> Floats:
    values = np.array(cells.cast(_FLOAT, safe=False), np.float64)
    values[np.isinf(values)] = np.nan
    return values


def _if_all_numbers(text: pa.Array) -> Floats | None:
    with suppress(pa.ArrowInvalid):
        _floats(text[:: max(len(text) // 200, 1)])  # failing on a whole block is slow
        return _floats(text)
    return None


def _holds(text: pa.Array, mark: bytes) -> bool:
    """False only if no cell has it. It is one search through the bytes of all."""
    return mark in bytes(text.buffers()[2] or b"")


def _matches(text: pa.Array, pattern: str) -> Flags:
    return flags(pc.match_substring_regex(text, pattern))


def _has(text: pa.Array, mark: str) -> Flags:
    if not _holds(text, mark.encode()):
        return np.zeros(len(text), bool)
    return flags(pc.match_substring(text, mark))
