"""Reads one table into the spool, and tells how it was understood."""

from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np
import pyarrow.compute as pc

from ntlstream.config.inputs import Scheme
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Floats, Ints
from ntlstream.sources.files.layout import Layout, LongColumns, find_layout, label_columns
from ntlstream.sources.files.local_time import LocalTime
from ntlstream.sources.files.spool import Lines, Spool
from ntlstream.sources.files.tables.table import Column, Table, quoted
from ntlstream.sources.files.time_column import StampReader
from ntlstream.sources.files.value_columns import (
    ValueReader,
    holds_labels,
    read_labels,
    read_names,
    read_quality,
)
from ntlstream.sources.names import MAX_NAME, TagNames, is_valid
from ntlstream.stream.columns import MAX_TAGS
from ntlstream.stream.words import VOID


@dataclass
class TableReport:
    """How one table was read. Columns are named as in its header."""

    place: str
    form: str
    time_columns: list[str]
    time_format: str | None
    date_spelling: str | None
    label_column: str | None
    label_like: list[str]  # columns left out because they are named like labels
    long_columns: dict[str, str] = field(default_factory=dict)  # by the name of the setting
    quality: Scheme | None = None
    local: bool = False  # some stamps have no offset
    rows: int = 0
    unlisted: set[str] = field(default_factory=set)
    text_only: dict[str, list[str]] = field(default_factory=dict)  # tags that hold only words


@dataclass
class TagNumbers:
    """The tags of all tables, numbered in order of appearance."""

    numbers: dict[str, int] = field(default_factory=dict)
    with_readings: set[int] = field(default_factory=set)


class TableReader:
    def __init__(
        self, table: Table, config: Config, tag_numbers: TagNumbers, block_cells: int
    ) -> None:
        self._table, self._config, self._tag_numbers = table, config, tag_numbers
        self._block_cells = block_cells
        self._names = TagNames(config)
        self._values = ValueReader(config, table.typed)
        self._owners: dict[tuple[str, int], object] = {}  # by column and tag

    def read(self, spool: Spool, hint: str | None, exploring: bool) -> TableReport | None:
        """None for a table with no rows. `hint` is the date spelling of files with this header."""
        table, config = self._table, self._config
        blocks = table.blocks(self._block_cells)
        if (first := next(blocks, None)) is None:
            return None
        label_like = label_columns(table.names, config)
        if exploring and not config.files.label_column:
            readable = (name for name in label_like if holds_labels(first[table.names.index(name)]))
            files = config.files.model_copy(update={"label_column": next(readable, None)})
            config = config.model_copy(update={"files": files})
        layout = find_layout(first, config)
        # The table is read again from its top only if its first block's dates are ambiguous.
        ahead = chain([first], islice(table.blocks(self._block_cells), 1, None))
        stamps = StampReader(map(layout.stamps, ahead), config.files.time_format, hint)
        found = TableReport(
            table.place,
            table.form,
            [table.names[index] for index in layout.time],
            stamps.time_format,
            stamps.spelling,
            None if layout.label is None else table.names[layout.label],
            [table.names[index] for index in layout.others if table.names[index] in label_like],
        )
        if long := layout.long:
            roles = {
                "tag_column": long.tag,
                "value_column": [long.value],
                "quality_column": [] if long.quality is None else [long.quality],
            }
            found.long_columns = {
                role: ", ".join(table.names[at] for at in own) for role, own in roles.items() if own
            }
            found.quality = config.files.quality or (long.usual_scheme if exploring else None)
            columns = np.arange(MAX_TAGS)
        else:
            chosen, columns = self._wide_tags(first, layout.others, found)

        clock, labels_seen = LocalTime(config.files.timezone), set()
        for block in chain([first], blocks):
            column = layout.stamps(block)
            time, local = stamps.read(column)
            labels = np.full(len(time), -1, np.int8)
            if layout.label is not None:
                labels = read_labels(block[layout.label])
                labels_seen.update(np.unique(labels).tolist())
            if long:
                tag, values = self._long(block, long, found)
            else:
                tag = np.zeros(len(time), np.int64)
                values = self._wide(block, layout, chosen, columns)
                self._check_unnamed(block, layout.others)
            lines = Lines(time, tag, values, np.maximum(labels, -1))
            if not found.rows:
                self._check_stamps_are_whole(lines)
            spool.add(clock.place(lines, local, column), columns)
            found.rows += len(time)
            found.local |= bool(local.any())
        if repeated := clock.finish():
            spool.add(repeated, columns)
        self._finish(found, labels_seen)
        return found

    def _finish(self, found: TableReport, labels_seen: set[int]) -> None:
        self._values.finish()
        self._tag_numbers.with_readings |= self._values.with_readings
        tags = list(self._tag_numbers.numbers)
        found.text_only = {tags[tag]: words for tag, words in self._values.words.items()}
        if labels_seen == {-2, 1}:
            raise UserError(
                f"{found.place}: among its labels, -1 could mean normal, a fault or unknown. "
                "Write 0 for normal and 1 for a fault."
            )

    def _check_stamps_are_whole(self, lines: Lines) -> None:
        """Refuses stamps that lost their seconds: only one reading of each minute would be kept."""
        rows = lines.take(np.lexsort((lines.time, lines.tag)))
        repeats = (np.diff(rows.time) == 0) & (np.diff(rows.tag) == 0)
        after, before = rows.values[1:], rows.values[:-1]
        differ = repeats & ((after != before) & np.isfinite(after) & np.isfinite(before)).any(
            axis=1
        )
        steps = np.diff(np.unique(rows.time))
        if differ.sum() >= max(3, len(rows.time) / 3) and (steps > self._config.period).all():
            raise UserError(
                f"{self._table.place}: many rows share each stamp. Export it again with the whole "
                "time of each row; spreadsheets drop seconds and digits unless told to show them. "
                "If each row is one reading, set files.tag_column and files.value_column."
            )

    def _number(self, written: str, found: TableReport) -> int:
        tag, numbers = self._names.tag(written), self._tag_numbers.numbers
        if tag is None:
            if len(found.unlisted) < MAX_TAGS and written and not self._names.is_excluded(written):
                found.unlisted.add(written[:MAX_NAME])
            return -1
        if numbers.setdefault(tag, len(numbers)) >= MAX_TAGS:
            raise UserError(
                f"{found.place}: brings the tags to over {MAX_TAGS:,}. "
                "List the ones to watch under tags, and set other_tags to ignore."
            )
        return numbers[tag]

    def _wide_tags(
        self, block: list[Column], others: list[int], found: TableReport
    ) -> tuple[list[int], Ints]:
        numbers = {index: self._number(block[index].name, found) for index in others}
        chosen = [index for index, number in numbers.items() if number >= 0]
        if not chosen:
            self._check_unnamed(block, others)
            raise UserError(
                f"{found.place}: no column is a tag. "
                "Check its header against tags, rename and files.ignore_columns."
            )
        return chosen, np.array([numbers[index] for index in chosen])

    def _check_unnamed(self, block: list[Column], others: list[int]) -> None:
        for column in (block[index] for index in ([] if self._config.chosen_tags else others)):
            if not is_valid(column.name) and column.cells.null_count < len(column.cells):
                raise UserError(
                    f"{column.place}: a column with data has no name, or one of over {MAX_NAME} "
                    "characters. Give each tag a name in a single header line."
                )

    def _wide(self, block: list[Column], layout: Layout, chosen: list[int], tags: Ints) -> Floats:
        values = self._read([block[index] for index in chosen], tags)
        for index, judged in layout.qualities.items():
            if (watched := np.isin(chosen, judged)).any():
                bad = ~read_quality(block[index], self._config.files.quality)
                values[np.ix_(bad, watched)] = VOID if self._config.by_exception else np.nan
        return values

    def _check_owners(self, block: list[Column], long: LongColumns, tag: Ints) -> None:
        """Refuses two devices' sensors of the same name, which would be mixed into one tag."""
        for owner in (block[index].as_text() for index in long.owners):
            coded = owner.cells.fill_null("").dictionary_encode()
            pairs = tag * len(coded.dictionary) + np.asarray(coded.indices)
            for row in np.sort(np.unique(pairs, return_index=True)[1]).tolist():
                name, key = owner.cells[row].as_py(), (owner.name, int(tag[row]))
                if name and tag[row] >= 0 and self._owners.setdefault(key, name) != name:
                    both = ", ".join([owner.name, *(block[index].name for index in long.tag)])
                    raise owner.refuse(
                        row,
                        f"has a tag that {quoted(self._owners[key])} has too. Set files.tag_column "
                        f"to {quoted(both)}, or add the column to files.ignore_columns.",
                    )

    def _long(
        self, block: list[Column], long: LongColumns, found: TableReport
    ) -> tuple[Ints, Floats]:
        names, which = read_names([block[index] for index in long.tag])
        tag = np.array([self._number(name, found) for name in names], np.int64)[which]
        self._check_owners(block, long, tag)
        column = block[long.value]
        if long.text is not None and column.is_text and block[long.text].is_text:
            empty = pc.equal(column.cells, "NULL").fill_null(True)
            column = replace(column, cells=pc.if_else(empty, block[long.text].cells, column.cells))
        good = tag >= 0
        if long.quality is not None and good.any():
            good[tag >= 0] = read_quality(block[long.quality].where(tag >= 0), found.quality)
        values = np.full((len(tag), 1), np.nan)
        if good.any():
            values[good] = self._read([column.where(good)], tag[good, None])
        if self._config.by_exception:  # a row with no value ends the tag's held value
            values[np.isnan(values[:, 0]) & (tag >= 0)] = VOID
        return np.maximum(tag, 0), values

    def _read(self, columns: list[Column], tags: Ints) -> Floats:
        values = self._values.read(columns, tags)
        return values if self._config.by_exception else np.where(values == VOID, np.nan, values)
