"""Finds the columns that say which device or sensor a row is of, so that their rows stay apart.

A column of states keeps a value for a run of rows. The rows of several devices, put in order of
time, take turns. If they share stamps that is proof; otherwise a name or the values must agree.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Floats, Ints
from ntlstream.sources.files import vocabulary as words
from ntlstream.sources.files.layout import Layout
from ntlstream.sources.files.tables.cells import NUMBER, WHOLE_NUMBER, is_stamp
from ntlstream.sources.files.tables.table import Column, quoted, stacked
from ntlstream.sources.names import is_label
from ntlstream.stream.words import meanings, squeezed

SAMPLE_ROWS = 1_000
SAMPLE_CELLS = 1_000_000

_MOST_ROWS = 20_000  # compared at a time
_MOST_COLUMNS = 20  # of a table of states, whose first columns are tried
_MOST_RETURNS = 16  # of time to the first rows, after which the table is only out of order


def is_sample(rows: int, width: int) -> bool:
    """Whether so many rows are enough to judge a table by."""
    return rows >= SAMPLE_ROWS or rows * width >= SAMPLE_CELLS


class Devices:
    """Judges a table by its first rows, and again wherever another device may begin."""

    def __init__(self, layout: Layout, sample: list[Column], time: Ints, config: Config) -> None:
        self._layout, self._config = layout, config
        self._sample, self._time = [_cut(column) for column in sample], time[:_MOST_ROWS]
        self._values = [layout.long.value] if layout.long else layout.others
        known = meanings(config.states)
        free = [
            at
            for at in layout.others
            if sample[at].first
            and sample[at].name not in config.named_tags
            and not is_label(sample[at].name)
            and (layout.long or not words.VALUE.are(sample[at].name))
        ]
        self._texts = [at for at in free if _is_name(sample[at], known)][:_MOST_COLUMNS]
        self._counts = [at for at in free if WHOLE_NUMBER.fullmatch(sample[at].first)][
            :_MOST_COLUMNS
        ]
        if not layout.long:
            self._values = [at for at in layout.others if at not in self._texts]
        self._steady = [
            at
            for at in self._texts + self._counts
            if _may_name(sample[at], at in self._texts) and _is_steady(self._sample[at], sample[at])
        ]
        self._vague = not layout.long and any(
            words.VALUE.are(sample[at].name) for at in self._values
        )
        self._later: list[tuple[list[Column], Ints]] = []
        self._returns, self._was_inside = 0, True

    def owners(self) -> dict[str, str]:
        """What the columns that name one device in every row say."""
        columns = (self._sample[at] for at in self._steady)
        return {c.name.casefold(): c.first for c in columns if _is_named(c.name)}

    def first_keys(self) -> list[int]:
        return self._keys(self._sample, self._time)

    def later_keys(self, block: list[Column], time: Ints) -> list[int]:
        """Give it every block in turn, and then call `last_keys`."""
        if not self._texts + self._counts:
            return []
        changed = [at for at in self._steady if not _is_steady(block[at], self._sample[at])]
        self._steady = [at for at in self._steady if at not in changed]
        inside = (time >= self._time.min()) & (time <= self._time.max())
        returned = bool((np.diff(inside.astype(int), prepend=self._was_inside) > 0).any())
        self._returns, self._was_inside = self._returns + returned, bool(inside[-1])
        if self._later or changed or (returned and self._returns <= _MOST_RETURNS):
            new = block[0].lines > self._sample[0].lines[-1]
            self._later.append(([column.where(new) for column in block], time[new]))
        further = sum(len(time) for _, time in self._later[1:])
        return self.last_keys() if is_sample(further, len(block)) else []

    def last_keys(self) -> list[int]:
        if not self._later:
            return []
        blocks, times = zip((self._sample, self._time), *self._later, strict=True)
        self._later = []
        return self._keys(stacked(blocks), np.concatenate(times))

    def _keys(self, rows: list[Column], time: Ints) -> list[int]:
        if self._config.files.same_names == "join" or not self._texts + self._counts:
            return []
        group = np.zeros(len(time), np.int64)
        for at in self._layout.keys:
            group = _within(group, rows[at].distinct()[1])
        repeats = _within(group, time).max() + 1 < len(time)
        codes, keys = {at: rows[at].distinct()[1] for at in self._texts + self._counts}, []
        for at in [] if repeats else self._counts:
            changes = np.count_nonzero(np.diff(codes[at]))
            if not (self._may_count(rows[at]) or changes >= 0.9 * (len(time) - 1)):
                del codes[at]
        for at in sorted(codes, key=lambda at: self._rank(rows[at], at, codes[at])):
            recurs = 0 < codes[at].max() < len(time) / 2
            if recurs and self._tells_apart(rows, at, _Turns(time, group, codes[at])):
                keys.append(at)
                group = _within(group, codes[at])
        return keys

    def _may_count(self, column: Column) -> bool:
        """Whether whole numbers may be those of devices that never share a stamp."""
        owns = words.OWNER.are(column.name) and not re.search(r"\d", column.name)
        return _may_name(column, is_text=False) or owns or (self._vague and _may_name(column, True))

    def _rank(self, column: Column, at: int, code: Ints) -> tuple[bool, bool, bool, int]:
        name = column.name
        return not _is_named(name), at in self._counts, words.REMARK.in_(name), -int(code.max())

    def _tells_apart(self, rows: list[Column], at: int, turns: "_Turns") -> bool:
        column, values = rows[at], [rows[each] for each in self._values if each != at][:5]
        if not values or not turns.recur or 10 * column.cells.null_count > turns.rows:
            return False
        is_text, vague = at in self._texts, self._vague
        named = _is_named(column.name) and (is_text or not re.search(r"\d", column.name))
        owns = named and words.OWNER.are(column.name, words.IDENTIFIER)
        even = 5 * turns.minority >= turns.rows
        if turns.parted >= 2 and turns.shared >= min(turns.minority, len(self._time)):
            # A few rows that restate their stamp's values are events.
            differ = even or any(turns.differ(_numbers(each)) for each in values)
            whole = turns.unique and turns.few
            sure = (named and (whole or _may_name(column, is_text))) or (
                differ and (is_text or (vague and whole))
            )
            likely = whole and 3 * turns.parted >= len(self._time)
        elif column.name in self._config.not_tags:
            return False
        elif not _may_name(column, is_text):
            cycles = not is_text and turns.strict
            sure = cycles and owns and self._may_count(column)
            likely = cycles and any(turns.jump(_numbers(each)) for each in values)
        elif turns.count < max(turns.minority / 2, 4):  # runs
            sure, likely = is_text and vague and named, is_text and owns and not self._layout.long
        else:
            apart = any(turns.jump(_numbers(each)) for each in values)
            hinted = vague or (named and (is_text or turns.strict))
            sure = owns or (even and hinted) or (turns.strict and apart)
            likely = turns.strict or (apart and (vague or even))
        if likely and not sure:
            raise _question(column)
        return sure


class _Turns:
    """How a column's values follow each other in time, within each group of rows."""

    def __init__(self, time: Ints, group: Ints, code: Ints) -> None:
        self._finer, self._order = _within(group, code), np.lexsort((time, group))
        sizes, largest = np.bincount(self._finer), np.zeros(group.max() + 1, np.int64)
        np.maximum.at(largest, group, sizes[self._finer])
        self.rows = len(time)
        self.recur = len(largest) < len(sizes) <= self.rows / 2
        self.few = len(sizes) ** 2 <= 4 * self.rows
        self.minority = self.rows - int(largest.sum())  # rows without their group's usual value

        in_group = np.diff(group[self._order]) == 0
        self._changes = in_group & (np.diff(code[self._order]) != 0)
        self.count = int(self._changes.sum())
        self._own = np.argsort(self._finer[self._order], kind="stable")
        self._in_own = np.diff(self._finer[self._order][self._own]) == 0
        rounds = np.diff(self._own)[self._in_own]
        regular = len(rounds) and (rounds == np.median(rounds)).mean() >= 0.8
        self.strict = bool(regular and self.count >= 0.9 * in_group.sum())  # one after the other

        stamp = _within(group, time)
        distinct = int(_within(stamp, code).max())
        self.parted = distinct - int(stamp.max())  # rows that it tells from others of their stamp
        self.unique = distinct + 1 >= 0.9 * self.rows  # so that no other column is needed
        self._at_once = self._changes & (np.diff(time[self._order]) == 0)
        mixed = stamp[self._order][1:][self._at_once]
        self.shared = int(np.isin(stamp, mixed).sum())  # rows of stamps with several values

    def differ(self, values: Floats) -> bool:
        return bool((np.abs(np.diff(values[self._order]))[self._at_once] > 0).any())

    def jump(self, values: Floats) -> bool:
        """Whether values move much further at a change than between rows of the same value."""
        within = np.abs(np.diff(values[self._order][self._own]))[self._in_own]
        between = np.abs(np.diff(values[self._order]))[self._changes]
        within, between = within[~np.isnan(within)], between[~np.isnan(between)]
        return bool(len(within) and len(between) and between.mean() > 3 * within.mean() > 0)


def _question(column: Column) -> UserError:
    return UserError(
        f"{column.place}: column {quoted(column.name)} may say which device or sensor a row is of. "
        f"If so, set files.device_column to {quoted(column.name)}; if not, set files.same_names "
        'to "join".'
    )


def _cut(column: Column) -> Column:
    cells, lines = column.cells[:_MOST_ROWS], column.lines[:_MOST_ROWS]
    return Column(column.place, column.name, cells, lines, column.unit)


def _is_named(name: str) -> bool:
    return (words.OWNER.in_(name) or words.IDENTIFIER.in_(name)) and not words.REMARK.in_(name)


def _may_name(column: Column, is_text: bool) -> bool:
    """Whether it may name devices that never share a stamp."""
    if words.REMARK.in_(column.name) or words.STATUS.in_(column.name):
        return False
    numbers_owners = words.OWNER.in_(column.name) and words.IDENTIFIER.in_(column.name)
    return is_text or numbers_owners or words.words_of(column.name)[-1:] == ["id"]


def _is_name(column: Column, known: dict[str, float]) -> bool:
    first = column.first
    if not column.is_text or NUMBER.fullmatch(first) or is_stamp(first) or squeezed(first) in known:
        return False
    measured = re.fullmatch(r"[-+\u2212]?[\d.,' ]*\d\s?(\D.*)?", first)
    is_value = measured and (not measured[1] or words.UNIT.fullmatch(measured[1]))
    return not is_value or words.OWNER.are(column.name, words.IDENTIFIER)


def _is_steady(column: Column, first: Column) -> bool:
    return bool(pc.all(pc.equal(column.as_text().cells, first.first)).as_py())


def _within(group: Ints, code: Ints) -> Ints:
    """Numbers the different pairs from 0."""
    rank = np.unique(code, return_inverse=True)[1]
    return np.unique(group * (rank.max() + 1) + rank, return_inverse=True)[1]


def _numbers(column: Column) -> Floats:
    text = pc.replace_substring(column.as_text().cells, ",", ".")
    found = pc.extract_regex(text, r"^(?P<number>-?\d{1,30}(?:\.\d+)?)")
    return np.asarray(found.flatten()[0].cast(pa.float64()))
