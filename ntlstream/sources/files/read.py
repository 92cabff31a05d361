"""Reads files, or folders of them, as one recording."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Ints
from ntlstream.sources.files.dates import AmbiguousError
from ntlstream.sources.files.local_time import LocalTime
from ntlstream.sources.files.spool import Lines, Spool, SpooledRecording
from ntlstream.sources.files.table_reader import TableReader, TableReport, TagNumbers
from ntlstream.sources.files.tables import files_in, open_tables
from ntlstream.sources.files.tables.table import Column, Table, quoted
from ntlstream.sources.files.time_column import StampReader
from ntlstream.sources.recording import CHUNK_CELLS, Recording
from ntlstream.stream.fill import GAP_ROWS
from ntlstream.times import format_duration, format_instant

NAMED = 20

log = structlog.get_logger()


@dataclass(frozen=True)
class ReadLimits:
    """Bounds on memory, in cells. They never change what is read."""

    block_cells: int = 200_000  # parsed at a time
    chunk_cells: int = CHUNK_CELLS  # handed on at a time
    memory_cells: int = 4_000_000  # a larger recording stays in a temporary file


READ_LIMITS = ReadLimits()


@dataclass(frozen=True)
class Export:
    """A recording, with how its files were read and what of them is not in it."""

    recording: Recording
    tables: list[TableReport]
    empty: list[str]  # tags with no reading
    text_only: dict[str, list[str]]  # tags that hold only words, with some of those
    unlisted: list[str]  # names that are not under `tags`
    conflicts: Ints  # instants at which a tag has two different values


def read_recording(
    paths: Sequence[Path], config: Config, limits: ReadLimits = READ_LIMITS
) -> Recording:
    """The files as one recording. They may overlap and come in any order."""
    export = read_export(paths, config, limits=limits)
    place, recording = _place(paths), export.recording
    _check_period(recording, config.period, place)
    labels = {name for table in export.tables for name in table.label_like} - config.not_tags
    for problem, names in {
        "columns look like labels and are left out; name them under files.label_column, "
        "files.ignore_columns or tags": sorted(labels),
        "some tags have no readings": export.empty,
        "columns of text are left out; give their words numbers under states": list(
            export.text_only
        ),
        "names that are not under tags are left out; list them, or map them "
        "under rename": export.unlisted,
    }.items():
        if names:
            log.warning(problem, file=place, count=len(names), names=names[:NAMED])
    if len(export.conflicts):
        log.warning(
            "some stamps repeat with different values; the larger value counts",
            file=place,
            stamps=len(export.conflicts),
            first=format_instant(export.conflicts[0]),
        )
    return recording


def read_export(
    paths: Sequence[Path], config: Config, exploring: bool = False, limits: ReadLimits = READ_LIMITS
) -> Export:
    """With `exploring`, a label column or quality scheme that a header suggests counts as set."""
    spool, tag_numbers = Spool(), TagNumbers()
    tables: list[TableReport] = []
    spellings: dict[tuple[str, ...], set[str]] = defaultdict(set)  # of the dates, by header

    def read(table: Table, hint: str | None) -> None:
        reader = TableReader(table, config, tag_numbers, limits.block_cells)
        if found := reader.read(spool, hint, exploring):
            tables.append(found)
            spellings[tuple(table.names)] |= {found.date_spelling} if found.date_spelling else set()

    ambiguous = []
    for path in files_in(paths, config.state_dir):
        for table in open_tables(path, config.files):
            try:
                read(table, None)
            except AmbiguousError:
                ambiguous.append(table)
    for table in ambiguous:  # a file with the same header may have a day past the 12th
        known = spellings[tuple(table.names)]
        read(table, next(iter(known)) if len(known) == 1 else None)
    if not tables:
        raise UserError(f"{_place(paths)}: no rows under the header. Export a span that has data.")
    return _joined(_place(paths), config, spool, tag_numbers, tables, limits)


def _joined(
    place: str,
    config: Config,
    spool: Spool,
    tag_numbers: TagNumbers,
    tables: list[TableReport],
    limits: ReadLimits,
) -> Export:
    tags = tuple(
        tag for tag, number in tag_numbers.numbers.items() if number in tag_numbers.with_readings
    )
    columns = np.full(len(tag_numbers.numbers), -1)
    columns[sorted(tag_numbers.with_readings)] = np.arange(len(tags))
    with_readings = set(tags)
    text_only = {
        tag: words for t in tables for tag, words in t.text_only.items() if tag not in with_readings
    }
    if not tags:
        such = (
            f", but words such as {quoted(next(iter(text_only.values()))[0])}" if text_only else ""
        )
        raise UserError(
            f"{place}: no tag has a number{such}. Export a span that has data, or check tags, "
            "states and files.quality."
        )
    labelled = any(table.label_column for table in tables)
    recording = SpooledRecording(spool, tags, columns, labelled, limits.chunk_cells)
    empty = [
        tag
        for tag in dict.fromkeys([*config.named_tags, *tag_numbers.numbers])
        if tag not in with_readings and tag not in text_only
    ]
    unlisted = sorted({name for table in tables for name in table.unlisted})
    compact = recording.compact(limits.memory_cells)
    return Export(compact, tables, empty, text_only, unlisted, recording.conflicts())


def read_intervals(path: Path, config: Config) -> Ints:
    """The start and end of each labelled fault, both inclusive."""
    settings = config.files.model_copy(update={"time_column": "start", "sheets": []})
    table = open_tables(path, settings)[0]
    names = [name.lower() for name in table.names]
    if not {"start", "end"} <= set(names):
        raise UserError(f'{path}: needs the columns "start" and "end", with a fault on each line.')
    blocks = table.blocks(READ_LIMITS.block_cells)
    pairs = [(block[names.index("start")], block[names.index("end")]) for block in blocks]
    if not pairs:
        return np.empty((0, 2), np.int64)
    stamps = StampReader((column for pair in pairs for column in pair), settings.time_format, None)

    def instants(column: Column) -> Ints:
        time, local = stamps.read(column)
        clock, rows = LocalTime(settings.timezone), np.arange(len(time))
        lines = Lines(time, rows, np.empty((len(time), 0)), np.zeros(len(time), np.int8))
        for part in filter(None, (clock.place(lines, local, column), clock.finish())):
            time[part.tag] = part.time
        return time

    spans = []
    for start, end in pairs:
        spans.append(np.column_stack([instants(start), instants(end)]))
        if (backwards := spans[-1][:, 1] < spans[-1][:, 0]).any():
            raise end.refuse(int(backwards.argmax()), "is before the start. Mend the line.")
    intervals = np.concatenate(spans)
    return intervals[np.argsort(intervals[:, 0], kind="stable")]


def _place(paths: Sequence[Path]) -> str:
    return str(paths[0]) + (" and the other files" if len(paths) > 1 else "")


def _check_period(recording: Recording, period: int, place: str) -> None:
    steps = np.diff(recording.time)
    rows = np.minimum(steps / period, GAP_ROWS).sum()
    if rows > 100 * len(recording.time) and rows * len(recording.tags) > 20_000_000:
        raise UserError(
            f"{place}: its rows are about {format_duration(float(np.median(steps)))} apart, but "
            f"period is {format_duration(period)}. Set period to the spacing of the data."
        )
