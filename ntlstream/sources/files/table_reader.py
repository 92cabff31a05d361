"""Reads the columns that share one clock into the spool, and tells how they were understood."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc

from ntlstream.config.inputs import Scheme
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Flags, Floats, Ints
from ntlstream.sources.files import title
from ntlstream.sources.files import vocabulary as words
from ntlstream.sources.files.layout import Layout, LongColumns, label_columns
from ntlstream.sources.files.local_time import LocalTime
from ntlstream.sources.files.marks import Marks
from ntlstream.sources.files.repeats import Repeats
from ntlstream.sources.files.same_names import Part, labels_of
from ntlstream.sources.files.spool import Lines, Spool
from ntlstream.sources.files.tables.cells import NUMBER, WHOLE_NUMBER
from ntlstream.sources.files.tables.table import Column, Heading, Table, quoted
from ntlstream.sources.files.tag_numbers import TagNumbers
from ntlstream.sources.files.timing import Timing
from ntlstream.sources.files.value_columns import (
    QualityReader,
    ValueReader,
    read_labels,
    read_names,
)
from ntlstream.sources.names import MAX_NAME, is_valid
from ntlstream.stream.columns import MAX_TAGS
from ntlstream.stream.words import VOID

_EVERY_TAG = np.arange(MAX_TAGS)


@dataclass
class TableReport:
    """How one table was read. Columns are named as in its header."""

    place: str
    form: str
    time_columns: list[str]
    time_format: str | None
    zone: str | None  # as the file states it
    start: str | None  # in the title, from which the times count
    label_column: str | None
    label_like: list[str]  # columns left out because they are named like labels
    unused: list[str]  # row numbers, and a long table's other numbers
    long_columns: dict[str, str] = field(default_factory=dict)  # by the name of the setting
    device_column: str | None = None
    quality: Scheme | None = None
    local: bool = False  # some stamps have no offset, and the file states no zone
    rows: int = 0
    text_only: dict[str, list[str]] = field(default_factory=dict)  # tags that hold only words


@dataclass
class Collected:
    """What the tables of one recording add to."""

    config: Config
    exploring: bool
    tags: TagNumbers
    quality: QualityReader
    spool: Spool = field(default_factory=Spool)
    parts: list[Part] = field(default_factory=list)
    reports: list[TableReport] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[UserError] = field(default_factory=list)  # which a repeated hour may explain


class TableReader:
    """Give `add` each block with its times, and then call `finish`."""

    def __init__(
        self,
        table: Table,
        heading: Heading,
        sample: list[Column],
        layout: Layout,
        timing: Timing,
        owners: dict[str, str],
        into: Collected,
    ) -> None:
        self._layout, self._into, self._config = layout, into, into.config
        self._values = ValueReader(into.config, typed=bool(table.sheet))
        self._clock, self._marks = LocalTime(timing.zone, into.notes), Marks(heading, into.config)
        self._report = _report(table, heading, sample, layout, timing, into)
        self._other_zone = title.other_zone(heading)
        numbered = len(layout.keys) == 1 and WHOLE_NUMBER.fullmatch(sample[layout.keys[0]].first)
        self._legend = title.legend(heading) if numbered else {}
        labels = labels_of(table, heading, owners)
        self._part = Part(self._report.place, owners, labels, bool(layout.long), self._values.units)
        self._owners: dict[tuple[str, int], object] = {}  # by column and tag
        self._repeats = Repeats(into.config)
        self._labels_seen: set[int] = set()
        self._keys: dict[str, int] = {}  # a long table's tag, or where a device's tags start
        self._columns, self._chosen = _EVERY_TAG, layout.others
        if layout.long:
            return
        self._chosen = [at for at in layout.others if not into.tags.is_excluded(sample[at].name)]
        vague = [at for at in self._chosen if words.VALUE.are(sample[at].name)]
        numeric = {at for at in self._chosen if NUMBER.fullmatch(sample[at].first)}
        self._vague = vague[0] if len(vague) == 1 and numeric <= set(vague) else None
        self._part.vague = self._vague is not None
        self._columns = np.empty(0, np.int64)
        if not layout.keys:
            numbers = {at: self._number(sample[at].name, at) for at in self._chosen}
            self._chosen = [at for at, number in numbers.items() if number >= 0]
            self._columns = np.array([numbers[at] for at in self._chosen], np.int64)

    def _number(self, name: str, at: int) -> int:
        return self._into.tags.number(name, self._part, vague=at == self._vague)

    def add(self, block: list[Column], time: Ints, local: Flags, stamps: Column) -> None:
        layout, report = self._layout, self._report
        labels = np.full(len(time), -1, np.int8)
        if layout.label is not None:
            labels = read_labels(block[layout.label])
            self._labels_seen.update(np.unique(labels).tolist())
        report.rows += len(time)
        report.local |= bool(local.any()) and not report.zone
        if layout.long:
            tag, values = self._long(block, layout.long)
        else:
            self._check_unnamed(block)
            if not self._chosen:
                return
            tag, values = self._wide(block)
        self._marks.see(values)
        lines = Lines(time, tag, values, np.maximum(labels, -1))
        self._keep(self._clock.place(lines, local, stamps))

    def _keep(self, lines: Lines) -> None:
        part = self._part
        if len(lines.time):
            if problem := self._repeats.problem(lines):
                self._into.problems.append(UserError(f"{part.place}: {problem}"))
            part.blocks += self._into.spool.add(lines, self._columns)
            part.first = min(part.first, int(lines.time.min()))
            part.last = max(part.last, int(lines.time.max()))

    def finish(self) -> None:
        into, report = self._into, self._report
        if repeated := self._clock.finish():
            self._keep(repeated)
        self._values.finish()
        tags = list(into.tags.numbers)
        report.text_only = {tags[tag]: some for tag, some in self._values.words.items()}
        if self._labels_seen == {-2, 1}:
            raise UserError(
                f"{report.place}: among its labels, -1 could mean normal, a fault or unknown. "
                "Write 0 for normal and 1 for a fault."
            )
        notes = list(self._marks.remove(into.spool, self._part.blocks, tags))
        if report.local and self._other_zone and self._config.files.timezone.key == "UTC":
            notes.append(
                f"its title names {self._other_zone}; if the rows are in it, set files.timezone"
            )
        into.notes += [f"{report.place}: {note}" for note in notes]
        heard = self._marks.with_readings(into.spool, self._part.blocks, self._values.with_readings)
        into.tags.with_readings |= heard
        self._part.tags &= heard
        into.parts.append(self._part)
        into.reports.append(report)

    def _check_unnamed(self, block: list[Column]) -> None:
        for column in (
            block[at] for at in ([] if self._config.chosen_tags else self._layout.others)
        ):
            if not is_valid(column.name) and column.cells.null_count < len(column.cells):
                raise UserError(
                    f"{column.place}: a column with data has no name, or one of over {MAX_NAME} "
                    "characters. Give each tag a name in the header."
                )

    def _row_names(self, block: list[Column]) -> tuple[list[str], Ints]:
        names, which = read_names([block[at] for at in self._layout.keys])
        return [self._legend.get(name.split(".")[0], name) for name in names], which

    def _wide(self, block: list[Column]) -> tuple[Ints, Floats]:
        chosen = [block[at] for at in self._chosen]
        start, tags = np.zeros(len(block[0].cells), np.int64), self._columns
        if self._layout.keys:
            devices, which = self._row_names(block)
            for device in (each for each in devices if each not in self._keys):
                self._keys[device] = len(self._columns)
                own = [self._number(f"{device}.{c.name}", -1) if c.name else -1 for c in chosen]
                self._columns = np.append(self._columns, own)
            start = np.array([self._keys[device] for device in devices])[which]
            tags = self._columns[start[:, None] + np.arange(len(chosen))]
            chosen = [
                replace(column, cells=pc.if_else(tags[:, n] >= 0, column.cells, None))
                for n, column in enumerate(chosen)
            ]
        values = self._read(chosen, tags)
        for index, judged in self._layout.qualities.items():
            if (watched := np.isin(self._chosen, judged)).any():
                bad = ~self._into.quality.read(block[index], self._config.files.quality)
                values[np.ix_(bad, watched)] = VOID if self._config.by_exception else np.nan
        if self._layout.keys:
            values[tags < 0] = np.nan
        return start, values

    def _check_owners(self, block: list[Column], long: LongColumns, tag: Ints) -> None:
        """Refuses two devices' sensors of the same name, which would be mixed into one tag."""
        for owner in (block[at] for at in long.owners if at not in self._layout.keys):
            names, which = owner.distinct()
            for row in np.sort(np.unique(tag * len(names) + which, return_index=True)[1]).tolist():
                name, key = names[which[row]], (owner.name, int(tag[row]))
                if name and tag[row] >= 0 and self._owners.setdefault(key, name) != name:
                    both = ", ".join([owner.name, *(block[at].name for at in self._layout.keys)])
                    raise owner.refuse(
                        row,
                        f"has a tag that {quoted(self._owners[key])} has too. Set files.tag_column "
                        f"to {quoted(both)}, or if they are one device, add the column to "
                        "files.ignore_columns.",
                    )

    def _long(self, block: list[Column], long: LongColumns) -> tuple[Ints, Floats]:
        names, which = self._row_names(block)
        if len(self._keys) > MAX_TAGS * 2:  # of a file with very many that are not watched
            self._keys.clear()
        for name in (each for each in names if each not in self._keys):
            self._keys[name] = self._into.tags.number(name, self._part)
        tag = np.array([self._keys[name] for name in names], np.int64)[which]
        self._check_owners(block, long, tag)
        column = block[long.value]
        if long.text is not None and column.is_text and block[long.text].is_text:
            empty = pc.equal(column.cells, "NULL").fill_null(True)
            column = replace(column, cells=pc.if_else(empty, block[long.text].cells, column.cells))
        good = tag >= 0
        if long.quality is not None and good.any():
            codes = block[long.quality].where(good)
            good[tag >= 0] = self._into.quality.read(codes, self._report.quality)
        values = np.full((len(tag), 1), np.nan)
        if good.any():
            values[good] = self._read([column.where(good)], tag[good, None])
        if self._config.by_exception:  # a row with no value ends the tag's held value
            values[np.isnan(values[:, 0]) & (tag >= 0)] = VOID
        return np.maximum(tag, 0), values

    def _read(self, columns: list[Column], tags: Ints) -> Floats:
        values = self._values.read(columns, tags)
        if not self._config.by_exception:
            values[values == VOID] = np.nan
        return values


def _report(
    table: Table,
    heading: Heading,
    sample: list[Column],
    layout: Layout,
    timing: Timing,
    into: Collected,
) -> TableReport:
    def names(columns: list[int]) -> list[str]:
        return [sample[at].name for at in columns]

    unit = sample[0].unit
    later = heading.line > table.heading.line
    report = TableReport(
        table.place + f", from {unit} {heading.line}" * later,
        table.form + f", header on {unit} {heading.line}" * bool(heading.line),
        names(list(layout.clock.parts)),
        timing.stamps.time_format,
        timing.stated,
        " ".join(timing.start[1:]) if timing.start else None,
        None if layout.label is None else sample[layout.label].name,
        label_columns(names(layout.others), into.config),
        [name for name in names(layout.row_numbers) if name],
    )
    if long := layout.long:
        roles = {
            "tag_column": layout.keys,
            "value_column": [long.value],
            "quality_column": [] if long.quality is None else [long.quality],
        }
        report.long_columns = {role: ", ".join(names(own)) for role, own in roles.items() if own}
        report.quality = into.config.files.quality or (
            long.usual_scheme if into.exploring else None
        )
        report.unused += names([at for at in layout.others if NUMBER.fullmatch(sample[at].first)])
    else:
        report.device_column = ", ".join(names(layout.keys)) or None
    return report
