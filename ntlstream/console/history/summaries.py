"""Buckets that are kept in files, so that a view of a month reads a few hours of rows at most.

Time is cut into sections that count from the epoch, and each finished one gets a file. The files
only repeat what is stored: one that is missing, damaged or out of date is made again, by the next
view that needs it or in the background. So they are in no backup, and may be deleted at any time.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import msgspec
import numpy as np
import zstandard
from crc32c import crc32c

from ntlstream.config.schema import Config
from ntlstream.console.history.buckets import Buckets
from ntlstream.console.history.thinning import Models, thinned
from ntlstream.errors import UserError
from ntlstream.store import backup, history, late, registry
from ntlstream.store.database import Database, identity
from ntlstream.system.checksums import intact, stamped

BUCKET_TICKS = 64
SECTION_TICKS = 128 * BUCKET_TICKS  # 2 h 17 min at 1 Hz, whose rows take 0.2 s to read at worst
_FORMAT = 1  # raise it when the layout or the meaning changes
_TOGETHER = 8  # sections that are read in one pass, since an archive's row group holds several
_ARRAYS = {"time": "<i8", "lowest": "<f8", "highest": "<f8", "scores": "<f8", "counts": "<i8"}


class Summaries:
    """Of the sections that are finished, hold rows and overlap the span. Each has a number."""

    def __init__(self, db: Database, config: Config, start: int, end: int) -> None:
        self._db, self._config, self._folder = db, config, config.state_dir / backup.SUMMARIES
        self.length = length = SECTION_TICKS * config.period
        newest = history.newest_tick(db) or 0
        self.unfinished = (newest + config.period) // length * length  # the tick from which
        end = min(end, self.unfinished - 1)
        self.sections = sorted(
            {
                section
                for first, last in history.stored_spans(db)
                for section in range(max(first, start) // length, min(last, end) // length + 1)
                if first <= end and last >= start
            }
        )
        starts = np.array(self.sections, np.int64) * length
        # A file is out of date once the database is another, late readings change its rows, or
        # stops are told otherwise. One made during an upgrade had no model for its ranges.
        marks = late.fingerprints(db, starts, length, config.period)
        stops = [(area, run.when.text, run.grace) for area, run in config.runs.items()]
        upgrading = registry.is_outdated(config, registry.active_version(db))
        common = f"{_FORMAT} {identity(config)} {stops} {upgrading}"
        self._names = {
            section: f"{section}_{crc32c(f'{common} {mark}'.encode()):08x}.summary"
            for section, mark in zip(self.sections, marks, strict=True)
        }

    def read(self, section: int) -> Buckets | None:
        try:
            content = intact((self._folder / self._names[section]).read_bytes())
            fields = msgspec.msgpack.decode(content or b"", type=_File)
        except (OSError, ValueError):
            return None
        tags, packed = tuple(fields.tags), zstandard.decompress(fields.arrays)
        arrays = msgspec.msgpack.decode(packed)
        ticks, lowest, highest, scores, counts = (
            np.frombuffer(arrays[name], kind) for name, kind in _ARRAYS.items()
        )
        shape = len(ticks), 2, len(tags)
        extremes = lowest.reshape(shape), highest.reshape(shape)
        return Buckets(
            tags, ticks, *extremes, scores.reshape(-1, 2), counts.reshape(-1, 2), fields.models
        )

    def missing(self, sections: list[int]) -> list[int]:
        there = {path.name for path in self._folder.glob("*.summary")}
        return [section for section in sections if self._names[section] not in there]

    def make(self, missing: list[int], models: Models, seconds: float) -> Iterator[int]:
        """The newest first. It stops after the section with which the time runs out."""
        deadline = time.monotonic() + seconds
        runs = groupby(enumerate(missing), lambda each: (each[1] - each[0], each[1] // _TOGETHER))
        for run in reversed([[section for _, section in run] for _, run in runs]):
            for section, buckets in self._from_rows(run, models):
                self._write(section, buckets)
                yield section
                if time.monotonic() > deadline:
                    return

    def delete_outdated(self) -> None:
        """Also those of rows that are no longer stored. The span must be the whole history."""
        kept = set(self._names.values())
        for path in self._folder.glob("*_*.summary"):
            finished = int(path.name.partition("_")[0]) * self.length < self.unfinished
            if finished and path.name not in kept:
                path.unlink(missing_ok=True)

    def _from_rows(self, run: list[int], models: Models) -> Iterator[tuple[int, Buckets]]:
        step, length = BUCKET_TICKS * self._config.period, self.length
        span = run[0] * length, (run[-1] + 1) * length - 1
        parts, read = list[Buckets](), thinned(self._db, self._config, models, *span, step)
        for section in run:
            end = (section + 1) * length
            while (
                not (parts and parts[-1].time[-1] >= end) and (part := next(read, None)) is not None
            ):
                parts.append(part)
            own = [part[part.time // length == section] for part in parts]
            own = [replace(p, models=_from(p.models, section * length)) for p in own]
            tags = tuple(dict.fromkeys(tag for part in own for tag in part.tags))
            yield section, Buckets.join(own, tags, step)
            parts = parts[-1:]

    def _write(self, section: int, buckets: Buckets) -> None:
        """A file that is cut short fails its checksum, so it needs no draft."""
        arrays = {n: getattr(buckets, n).astype(kind).tobytes() for n, kind in _ARRAYS.items()}
        packed = zstandard.compress(msgspec.msgpack.encode(arrays), 1)
        fields = _File(buckets.tags, buckets.models, packed)
        try:
            self._folder.mkdir(exist_ok=True)
            (self._folder / self._names[section]).write_bytes(
                stamped(msgspec.msgpack.encode(fields))
            )
        except OSError as error:
            raise UserError(
                f"{self._folder}: {error.strerror}. A long span of history needs its summaries "
                "written there. Check the disk, or choose a shorter span."
            ) from None


class _File(msgspec.Struct):
    tags: tuple[str, ...]
    models: tuple[tuple[int, str | None], ...]
    arrays: bytes


def _from(
    runs: tuple[tuple[int, str | None], ...], start: int
) -> tuple[tuple[int, str | None], ...]:
    return tuple((max(tick, start), version) for tick, version in runs)
