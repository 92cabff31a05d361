"""Reads stored rows into buckets, a few at a time, so that memory does not grow with the span."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.charts.expected import ranges
from ntlstream.config.schema import Config
from ntlstream.console.history.buckets import Buckets
from ntlstream.detection.features.switching import LASTS
from ntlstream.detection.outages import Outages
from ntlstream.records import Floats, Rows
from ntlstream.store import history
from ntlstream.store.database import Database
from ntlstream.store.parquet import Block

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

# Gives the model for the rows that a version scored, or None for no expected ranges.
Models = Callable[[str], "Bundle | None"]

_CONTEXT = 2 * LASTS  # rows before a row that its range rests on
_VALUES_AT_ONCE = 100_000  # no call on so few keeps the scoring thread waiting


def thinned(
    db: Database, config: Config, models: Models, start: int, end: int, step: int
) -> Iterator[Buckets]:
    """Every stored tag, in the order of time. One bucket may come in several parts."""
    grace = max((run.grace for run in config.runs.values()), default=0)
    outages, before = Outages(), Rows.empty()
    lead_in = grace + _CONTEXT * config.period
    for block in _short(history.read_blocks(db, config, start - lead_in, end)):
        count = int((block.rows.time >= start).sum())
        rows = Rows.concat([before, block.rows])
        marked, before = outages.mark(rows, config, _CONTEXT)[0], rows[-_CONTEXT:]
        if count:
            each_row = _each_row(marked, block.scores[-count:], models)
            yield Buckets.join([each_row], rows.tags, step)


def _short(blocks: Iterator[Block]) -> Iterator[Block]:
    """Each of one model, but for the rows that only late readings made, which have none."""
    for block in blocks:
        versions = pc.fill_null_forward(block.scores["model_version"]).combine_chunks()
        codes = pc.fill_null(versions.dictionary_encode().indices, -1).to_numpy()
        size = max(_VALUES_AT_ONCE // max(len(block.rows.tags), 1), 4 * _CONTEXT)
        cuts = np.union1d(
            np.flatnonzero(np.diff(codes)) + 1, [*range(0, len(codes), size), len(codes)]
        )
        for first, stop in pairwise(cuts.tolist()):
            yield Block(block.rows[first:stop], block.scores[first:stop])


def _each_row(rows: Rows, scores: pa.Table, models: Models) -> Buckets:
    """A bucket for each of the last rows, which the scores are of."""
    count, named = len(scores), scores["model_version"].drop_null()
    version = named[0].as_py() if len(named) else None
    scored, halted, late = (
        pc.equal(scores["status"], name).to_numpy() for name in ("ok", "stopped", "late")
    )
    time, values = rows.time[-count:], rows.values[-count:]
    low = high = np.full(values.shape, np.nan)
    if version and (bundle := models(version)):
        low, high = (
            np.where(scored[:, None], end[-count:], np.nan) for end in ranges(bundle, rows)
        )
    heights: Floats = np.column_stack([scores[name].to_numpy() for name in ("score", "ddcl")])
    stopped = halted | rows.is_stopped[-count:].any(1)
    return Buckets(
        rows.tags,
        time,
        np.stack([values, low], 1),
        np.stack([values, high], 1),
        heights,
        np.column_stack([scored | halted, stopped]).astype(np.int64),
        () if late.all() else ((int(time[late.argmin()]), version),),
    )
