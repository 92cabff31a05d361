"""Reads recordings from CSV and Parquet files that have a column for each tag."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Ints
from ntlstream.sources.recording import Recording
from ntlstream.sources.tables import Column, quoted, read_columns
from ntlstream.sources.time_column import read_times
from ntlstream.sources.value_columns import read_labels, read_values
from ntlstream.stream.names import MAX_NAME, Names, is_label
from ntlstream.stream.grid import GAP_ROWS, MAX_TAGS
from ntlstream.stream.watermark import run_starts
from ntlstream.times import format_duration, format_instant

__all__ = ["Recording", "read_intervals", "read_recording"]

log = structlog.get_logger()

_TIME_NAME = re.compile(
    r"(?i)(date[ _/]?time|time[ _]?stamp|_?time|date|ts|t_stamp)([ _(]+utc\)?)?"
)
_INDEX_NAME = re.compile(r"|Unnamed: 0|__index_level_0__|index")
_EXPORTED = {"time", "score", "ddcl", "alerting", "status", "model_version"}


def read_recording(paths: Sequence[Path], config: Config) -> Recording:
    """The files as one recording. They may overlap and come in any order."""
    parts = [_read_file(path, config) for path in paths]
    place = str(paths[0]) + (" and the other files" if len(paths) > 1 else "")
    recording = _merged(parts, place)
    if not len(recording.time):
        raise UserError(f"{place}: no rows under the header. Export a span that has data.")
    filled = ~np.all(np.isnan(recording.values), axis=0)
    tags = tuple(tag for tag, kept in zip(recording.tags, filled, strict=True) if kept)
    if not tags:
        raise UserError(f"{place}: the tags' columns are empty. Export a span that has data.")
    if absent := [tag for tag in config.tags or recording.tags if tag not in tags]:
        log.warning("some tags have no readings", file=place, tags=absent[:20])
    _check_period(recording.time, len(tags), config.period, place)
    if filled.all():
        return recording
    return replace(recording, tags=tags, values=recording.values[:, filled])


def read_intervals(path: Path, config: Config) -> Ints:
    """The start and end of each labelled fault, both inclusive."""
    columns = {
        column.name.lower(): column
        for column in read_columns(path, lambda name: name.lower() in ("start", "end"))
    }
    if not {"start", "end"} <= columns.keys():
        raise UserError(f'{path}: needs the columns "start" and "end", with a fault on each line.')
    start, end = (read_times(columns[name], config.files) for name in ("start", "end"))
    if (backwards := end < start).any():
        raise columns["end"].refuse(int(backwards.argmax()), "is before the start. Mend the line.")
    return np.column_stack([start, end])[np.argsort(start, kind="stable")]


def is_tag(name: str, config: Config) -> bool:
    return not name or Names(config).tag(name) is not None


def _read_file(path: Path, config: Config) -> Recording:
    settings = config.files
    columns = read_columns(
        path, lambda name: name == settings.time_column or bool(_TIME_NAME.fullmatch(name))
    )
    names = {column.name for column in columns}
    if names >= _EXPORTED:
        stamps = next(column for column in columns if column.name == "time")
        others = [column for column in columns if column.name not in _EXPORTED]
    else:
        stamps, others = _split_time(path, columns, config)
    time = read_times(stamps, settings)
    labels = [column for column in others if column.name == settings.label_column]
    tags = _tag_columns(path, others, config)
    recording = Recording(
        time,
        tuple(column.name for column in tags),
        read_values(tags),
        read_labels(labels[0]) if labels else None,
    )
    unique = np.unique(time)
    if 3 <= len(unique) < len(time) / 3 and np.diff(unique).min() > config.period:
        raise UserError(
            f"{path}: {len(time):,} rows share only {len(unique):,} stamps. Export it again with "
            "the whole time of each row; spreadsheets drop seconds unless told to show them."
        )
    return recording


def _split_time(path: Path, columns: list[Column], config: Config) -> tuple[Column, list[Column]]:
    """The column of stamps, and the rest."""
    wanted = config.files.time_column
    if wanted is not None:
        found = [column for column in columns if column.name == wanted] or [
            column for column in columns if column.name.lower() == wanted.lower()
        ]
    else:
        free = [c for c in columns if c.name not in config.not_tags and c.name not in config.tags]
        found = [column for column in free if _TIME_NAME.fullmatch(column.name)] or [
            column for column in free if _holds_dates(column)
        ]
    others = [column for column in columns if all(column is not other for other in found)]
    if len(found) == 1:
        return found[0], others
    pair = {column.name.lower(): column for column in found if column.is_text}
    if len(found) == 2 and pair.keys() == {"date", "time"}:
        joined = pc.binary_join_element_wise(pair["date"].cells, pair["time"].cells, " ")
        return replace(pair["date"], cells=joined), others
    problem = f"has no column {quoted(wanted)}" if wanted else "its time column is not plain to see"
    choices = ", ".join(quoted(column.name) for column in (found or columns)[:6])
    raise UserError(
        f"{path}: {problem}. Set files.time_column to a name in its header, such as {choices}."
    )


def _holds_dates(column: Column) -> bool:
    kind = column.cells.type
    if column.is_text and len(column.cells):
        return bool(re.match(r"\d{1,4}([-/.])\w{1,3}\1\d", column.cells[0].as_py() or ""))
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _tag_columns(path: Path, columns: list[Column], config: Config) -> list[Column]:
    tags = []
    for column in columns:
        name = column.name
        if is_label(name) and name not in config.not_tags and not is_tag(name, config):
            log.warning(
                "a column looks like labels and is left out; name it under files.label_column, "
                "files.ignore_columns or tags",
                file=str(path),
                column=name,
            )
        if not is_tag(name, config) or _is_row_number(column):
            continue
        if not 0 < len(name) <= MAX_NAME:
            if column.cells.null_count == len(column.cells):
                continue
            raise UserError(
                f"{path}: a column with data has no name, or one of over {MAX_NAME} characters. "
                "Give each tag a name in a single header line."
            )
        tags.append(column)
    if len(tags) > MAX_TAGS:
        raise UserError(f"{path}: has over {MAX_TAGS:,} tags. List the ones to watch under tags.")
    if not tags:
        raise UserError(
            f"{path}: no column is a tag. Check its header against tags and files.ignore_columns."
        )
    return tags


def _is_row_number(column: Column) -> bool:
    return bool(
        _INDEX_NAME.fullmatch(column.name)
        and pa.types.is_integer(column.cells.type)
        and (np.diff(column.cells.to_numpy()) > 0).all()
    )


def _merged(parts: list[Recording], place: str) -> Recording:
    """One line a stamp. As on the grid, the larger of two readings counts; so does a fault."""
    if len(parts) == 1 and (np.diff(parts[0].time) > 0).all():
        return parts[0]
    tags = tuple(dict.fromkeys(tag for part in parts for tag in part.tags))
    time = np.unique(np.concatenate([part.time for part in parts]))
    values = np.full((len(time), len(tags)), np.nan)
    labels = np.full(len(time), -1, np.int8)
    disputed = np.zeros(len(time), bool)
    for part in (part for part in parts if len(part.time)):
        order = np.argsort(part.time, kind="stable")
        starts = run_starts(part.time[order])
        rows = np.searchsorted(time, part.time[order[starts]])
        for tag, own in zip(part.tags, part.values.T, strict=True):
            column = values[:, tags.index(tag)]
            low = np.fmin(column[rows], np.fmin.reduceat(own[order], starts))
            column[rows] = np.fmax(column[rows], np.fmax.reduceat(own[order], starts))
            disputed[rows] |= low < column[rows]
        if part.labels is not None:
            labels[rows] = np.maximum(labels[rows], np.maximum.reduceat(part.labels[order], starts))
    if disputed.any():
        log.warning(
            "some stamps repeat with different values; the larger value counts",
            file=place,
            stamps=int(disputed.sum()),
            first=format_instant(time[disputed][0]),
        )
    labelled = any(part.labels is not None for part in parts)
    return Recording(time, tags, values, labels if labelled else None)


def _check_period(time: Ints, tags: int, period: int, place: str) -> None:
    steps = np.diff(time)
    rows = np.minimum(steps / period, GAP_ROWS).sum()
    if rows > 100 * len(time) and rows * tags > 20_000_000:
        raise UserError(
            f"{place}: its rows are about {format_duration(float(np.median(steps)))} apart, but "
            f"period is {format_duration(period)}. Set period to the spacing of the data."
        )
