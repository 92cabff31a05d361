"""A span of history as CSV that a spreadsheet opens as it is meant, and runs nothing from."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ntlstream.config.schema import Config
from ntlstream.console.history import buckets as columns
from ntlstream.console.history.view import View
from ntlstream.errors import UserError
from ntlstream.records import Floats, Ints
from ntlstream.store import history
from ntlstream.store.database import reading
from ntlstream.store.parquet import Block
from ntlstream.times import MILLISECOND, MINUTE, SECOND, to_datetime

MOST_ROWS = 1_000_000  # a sheet of Excel or LibreOffice holds 1,048,576
MOST_VALUES = 5_000_000  # a day of 50 tags at 1 Hz
_ROWS_AT_ONCE = 4_096
# A cell that starts so is a formula. Where lists are split at semicolons, one starts after those.
_FORMULA = re.compile(r"""(^|[;,\t\r\n])(?=[\s"]*[=+\-@])""")

_Part = tuple[Ints, list[Floats]]  # ticks, and a column of values for each name


def every_row(config: Config, start: int, end: int, tags: tuple[str, ...]) -> bytearray:
    with reading(config) as db:
        start, end = (
            max(start, history.oldest_tick(db) or 0),
            min(end, history.newest_tick(db) or 0),
        )
        rows = (end - start) // config.period + 1
        if rows > MOST_ROWS or rows * len(tags) > MOST_VALUES:
            raise UserError(
                f"{rows:,} rows of {len(tags)} tags are too many for a spreadsheet. Choose less, "
                "take the span as it is drawn, or use `ntlstream export`."
            )
        parts = _short(history.read_blocks(db, config, start, end), tags)
        return _csv(config, ["score", *tags], parts)


def as_drawn(config: Config, view: View | None, tags: tuple[str, ...]) -> bytearray:
    sides = ("lowest", "highest", "expected low", "expected high")
    names = ["highest score", *(f"{tag} {side}" for tag in tags for side in sides)]
    if view is None:
        return _csv(config, names, [])
    if len(view.pending):
        raise UserError("This span is still being summarised. Try again in a moment.")
    own = view.buckets
    values = [
        extremes[:, kind, column]
        for column in range(len(tags))
        for kind in (columns.READING, columns.EXPECTED)
        for extremes in (own.lowest, own.highest)
    ]
    time = np.maximum(own.time, view.start)
    return _csv(config, names, [(time, [own.scores[:, columns.SCORE], *values])])


def _csv(config: Config, names: list[str], parts: Iterable[_Part]) -> bytearray:
    """Without the byte order mark, Excel would not take it for UTF-8."""
    zones = list(dict.fromkeys([config.zone.key, "UTC"]))  # a local hour may come twice
    names = [*(f"time ({zone})" for zone in zones), *(_FORMULA.sub(r"\1'", n) for n in names)]
    whole = config.period % SECOND == 0
    size, kind = (SECOND, pa.timestamp("s")) if whole else (MILLISECOND, pa.timestamp("ms"))
    nothing: _Part = np.empty(0, np.int64), [np.empty(0)] * (len(names) - len(zones))
    content = bytearray(codecs.BOM_UTF8)
    for number, (time, values) in enumerate(chain([nothing], parts)):
        times = [pa.array(_on_clocks(time, ZoneInfo(zone)) // size, kind) for zone in zones]
        table = pa.table([*times, *(pa.array(v, from_pandas=True) for v in values)], names=names)
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=not number))
        content += sink.getvalue()
    return content


def _short(blocks: Iterable[Block], tags: tuple[str, ...]) -> Iterator[_Part]:
    for block in blocks:
        for first in range(0, len(block.rows), _ROWS_AT_ONCE):
            rows = block.rows[first : first + _ROWS_AT_ONCE].with_tags(tags)
            score = block.scores["score"][first : first + _ROWS_AT_ONCE].to_numpy()
            yield rows.time, [score, *rows.values.T]


def _on_clocks(time: Ints, zone: ZoneInfo) -> Ints:
    """Clocks change only at a whole quarter of an hour."""
    quarters, which = np.unique(time // (15 * MINUTE), return_inverse=True)
    offsets = [to_datetime(each * 15 * MINUTE, zone).utcoffset() for each in quarters]
    seconds = np.array([each.total_seconds() if each else 0 for each in offsets], np.int64)
    return np.asarray(time + SECOND * seconds[which])
