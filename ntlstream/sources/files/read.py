"""Reads files, or folders of them, as one recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np
import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Ints
from ntlstream.sources.files.collect import collect
from ntlstream.sources.files.intervals import names_spans, spans_in
from ntlstream.sources.files.local_time import check_for_a_repeated_hour
from ntlstream.sources.files.spool import SpooledRecording
from ntlstream.sources.files.table_reader import Collected, TableReport
from ntlstream.sources.files.tables import open_tables
from ntlstream.sources.files.tables.table import listed, quoted, stacked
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
    notes: list[str]  # what else was left out or assumed, each with its place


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
    _warn(export.notes)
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
    # Once glibc has freed so large a piece, it keeps smaller ones for reuse. Otherwise each block's
    # arrays come fresh from the kernel, which takes over a third of the time to read Parquet.
    np.empty(8 << 20, np.uint8)
    found = collect(paths, config, exploring, limits.block_cells)
    if not found.reports:
        raise UserError(f"{_place(paths)}: no rows under the header. Export a span that has data.")
    return _joined(_place(paths), found, limits)


def _joined(place: str, found: Collected, limits: ReadLimits) -> Export:
    config, spool, tag_numbers, tables = found.config, found.spool, found.tags, found.reports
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
        if tag_numbers.unlisted:
            such += f", and {listed(sorted(tag_numbers.unlisted))} are not under tags"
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
    conflicts = recording.conflicts()
    if config.files.timezone.key == "UTC" and any(table.local for table in tables):
        check_for_a_repeated_hour(place, recording.time, conflicts)
    for problem in found.problems:
        raise problem
    compact, unlisted = recording.compact(limits.memory_cells), sorted(tag_numbers.unlisted)
    return Export(compact, tables, empty, text_only, unlisted, conflicts, found.notes)


def read_intervals(path: Path, config: Config) -> Ints:
    """The start and end of each labelled fault, both inclusive."""
    settings, notes = (
        config.files.model_copy(update={"time_column": "start", "sheets": []}),
        list[str](),
    )
    tables = open_tables(path, settings, notes, names_spans)
    if not any(names_spans(table.heading.names) for table in tables):
        raise UserError(
            f'{path}: needs the columns "start" and "end" (or "from" and "to"), with a fault on '
            "each line."
        )
    spans = [np.empty((0, 2), np.int64)]
    for table in tables:
        for heading, run in groupby(table.blocks(READ_LIMITS.block_cells), attrgetter("heading")):
            spans.append(spans_in(heading, stacked([b.columns for b in run]), settings, notes))
            notes += heading.notes(table.place)
    _warn(notes)
    intervals = np.concatenate(spans)
    return intervals[np.argsort(intervals[:, 0], kind="stable")]


def _warn(notes: list[str]) -> None:
    for note in notes[:NAMED]:
        log.warning("check how a file was read", note=note)
    if len(notes) > NAMED:
        log.warning("more such notes are left out", count=len(notes) - NAMED)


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
