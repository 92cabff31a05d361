"""Reads every table of some files into one spool.

What a later row shows can change the names of earlier ones: a second device, or a second file with
the same header. The files are then read again from the start.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Ints
from ntlstream.sources.files import title
from ntlstream.sources.files.clocks import NoTimeError
from ntlstream.sources.files.dates import AmbiguousError
from ntlstream.sources.files.devices import Devices, is_sample
from ntlstream.sources.files.layout import Layout, find_layouts, label_columns, with_keys
from ntlstream.sources.files.same_names import Apart
from ntlstream.sources.files.table_reader import Collected, TableReader
from ntlstream.sources.files.tables import files_in, open_tables
from ntlstream.sources.files.tables.table import Column, Heading, Table, flags, listed, stacked
from ntlstream.sources.files.tag_numbers import TagNumbers
from ntlstream.sources.files.timing import Timing
from ntlstream.sources.files.value_columns import QualityReader, holds_labels

Names = tuple[str, ...]  # a header
Key = tuple[Names, int]  # and a clock's first column
Keys = dict[Key, list[int]]  # the columns that name devices


class _Running(NamedTuple):
    """What reads the columns of one clock."""

    key: Key
    own_rows: Callable[[list[Column]], list[Column]]
    timing: Timing
    devices: Devices
    reader: TableReader


class _NewKeysError(Exception):
    """Rows that were read as one device's are those of several."""


def collect(paths: Sequence[Path], config: Config, exploring: bool, block_cells: int) -> Collected:
    keys: Keys = {}
    apart, setting = Apart(), config.files.same_names
    while True:
        into = Collected(config, exploring, TagNumbers(config, apart), QualityReader(config.states))
        try:
            _Pass(into, keys, block_cells).read(paths)
        except _NewKeysError:
            continue
        if setting == "join" or not apart.learn(
            into.parts, into.spool, into.tags.written, setting == "split"
        ):
            break
    if apart.names:
        into.notes.append(
            f"{paths[0]}: {listed(sorted(apart.names))} stands for different sensors in different "
            'tables, so each is named after its own; to join them, set files.same_names to "join"'
        )
    if code := into.quality.finish():
        into.notes.append(f"{paths[0]}: every row has the quality {code}, which is taken as good")
    return into


class _Pass:
    def __init__(self, into: Collected, keys: Keys, block_cells: int) -> None:
        self._into, self._keys, self._block_cells = into, keys, block_cells
        self._spellings: dict[Names, set[str]] = defaultdict(set)  # of the dates
        self._seen: set[Names] = set()

    def read(self, paths: Sequence[Path]) -> None:
        config, notes = self._into.config, self._into.notes
        waiting = [
            (table, lines)
            for path in files_in(paths, config.state_dir, notes)
            for table in open_tables(path, config.files, notes)
            if (lines := self._table(table, None))
        ]
        for table, lines in waiting:  # a table with the same header may have a day past the 12th
            self._table(table, lines)

    def _table(self, table: Table, only: set[int] | None) -> set[int]:
        """Reads the rows under each heading. Returns the lines of those with ambiguous dates."""
        ambiguous: dict[Names, set[int]] = defaultdict(set)
        own: dict[Names, str | None] = {}  # the spelling, so that no file is searched twice for it
        before = len(self._into.parts)
        for heading, run in groupby(table.blocks(self._block_cells), attrgetter("heading")):
            names, blocks = tuple(heading.names), (block.columns for block in run)
            if only is not None and heading.line not in only:
                continue
            known = self._spellings[names] if only else set()
            hint = own.get(names) or (next(iter(known)) if len(known) == 1 else None)
            try:
                if names in ambiguous:
                    raise AmbiguousError
                own[names] = self._heading(table, heading, blocks, hint, names not in own)
            except AmbiguousError:
                if only:
                    raise
                ambiguous[names].add(heading.line)
                continue
            except NoTimeError:
                if heading.line == table.heading.line:
                    raise
                place = f"{table.place}, from line {heading.line}"
                self._into.notes.append(f"{place}: a table with no time is left out")
            self._into.notes += heading.notes(table.place)
        parts = self._into.parts[before:]
        if parts and not ambiguous and not only and not any(each.blocks for each in parts):
            unlisted = listed(sorted(self._into.tags.unlisted))
            raise UserError(
                f"{table.place}: no column is a tag{f', such as {unlisted}' * bool(unlisted)}. "
                "Check its header against tags, rename and files.ignore_columns."
            )
        return set().union(*ambiguous.values())

    def _heading(
        self,
        table: Table,
        heading: Heading,
        blocks: Iterator[list[Column]],
        hint: str | None,
        search: bool,
    ) -> str | None:
        """Returns the spelling of the dates, if it is certain. `search` reads on for it."""
        names, first = tuple(heading.names), _first_blocks(blocks)
        config = self._config(heading, sample := stacked(first))
        layouts = find_layouts(sample, config)

        def ahead(layout: Layout) -> Iterator[Column]:
            for block in table.blocks(self._block_cells) if search else ():
                if block.heading.names == heading.names:
                    yield layout.clock.stamps(block.columns)

        running = []
        for layout in layouts:
            own_rows = partial(_own_rows, layout) if len(layouts) > 1 else list
            if len((rows := own_rows(sample))[0].cells):
                stamps = partial(ahead, layout)
                timing = Timing(layout.clock, heading, rows, stamps, config.files, hint)
                hint, key = timing.stamps.spelling or hint, (names, layout.clock.parts[0])
                keyed, devices = self._keyed(key, layout, rows, timing.sample_times(rows), config)
                owners = title.owners(heading) | devices.owners()
                reader = TableReader(table, heading, rows, keyed, timing, owners, self._into)
                running.append(_Running(key, own_rows, timing, devices, reader))
        self._seen.add(names)

        for block, each in ((block, each) for block in chain(first, blocks) for each in running):
            if len((rows := each.own_rows(block))[0].cells):
                (time, local), column = each.timing.read(rows)
                self._learn(each.key, each.devices.later_keys(rows, time))
                each.reader.add(rows, time, local, column)
        for each in running:
            self._learn(each.key, each.devices.last_keys())
            each.reader.finish()
        spelling = next((each.timing.stamps.spelling for each in running), None)
        self._spellings[names] |= {spelling} if spelling else set()
        return spelling

    def _config(self, heading: Heading, sample: list[Column]) -> Config:
        config = self._into.config
        if not self._into.exploring or config.files.label_column:
            return config
        labels = label_columns(heading.names, config)
        readable = (name for name in labels if holds_labels(sample[heading.names.index(name)]))
        files = config.files.model_copy(update={"label_column": next(readable, None)})
        return config.model_copy(update={"files": files})

    def _keyed(
        self, key: Key, plain: Layout, sample: list[Column], time: Ints, config: Config
    ) -> tuple[Layout, Devices]:
        """The layout with all the columns that its first rows show to name devices."""
        while True:
            layout = with_keys(plain, self._keys.get(key, []), sample, config)
            devices = Devices(layout, sample, time, config)
            if not (found := devices.first_keys()):
                return layout, devices
            self._learn(key, found, again=key[0] in self._seen)

    def _learn(self, key: Key, found: list[int], again: bool = True) -> None:
        if found:
            self._keys[key] = self._keys.get(key, []) + found
            if again:
                raise _NewKeysError


def _first_blocks(blocks: Iterator[list[Column]]) -> list[list[Column]]:
    first, rows = [], 0
    for block in blocks:
        first.append(block)
        if is_sample(rows := rows + len(block[0].cells), len(block)):
            break
    return first


def _own_rows(layout: Layout, block: list[Column]) -> list[Column]:
    """The rows that a table has, beside others. Its own stamps stand in for their columns."""
    long = layout.long
    values = [long.value] if long else layout.others
    filled = np.any(
        [flags(block[at].cells.is_valid()) for at in (*layout.clock.parts, *values)], axis=0
    )
    if filled.all():
        return block
    used = {*layout.clock.columns, *layout.keys, *layout.others, *layout.qualities, layout.label}
    used |= {long.value, long.text, long.quality} if long else set()
    stand_in = block[layout.clock.parts[0]].where(filled)
    return [column.where(filled) if at in used else stand_in for at, column in enumerate(block)]
