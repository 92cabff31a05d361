"""How much history training needs and takes. Nothing here loads torch."""

from collections.abc import Callable, Sequence

import numpy as np

from ntlstream.records import Label, Rows
from ntlstream.times import HOUR

Read = Callable[[int, int], Rows]  # the rows of a span, both ends included

MIN_ROWS = 400
MAX_TAGS = 1_000
_MAX_CELLS = 12_000_000
_BLOCKS = 48
_JUDGED_BLOCKS = 12  # of those, kept for stretches with a verdict


def max_rows(tags: int) -> int:
    return min(_MAX_CELLS // max(tags, 1), 500_000)


def longest_deferral(period: int) -> int:
    """How long, in event time, an open alert may keep a new model waiting."""
    return max(HOUR, 10 * period)


def spans(first: int, last: int, most: int, wanted: Sequence[tuple[int, int]] = ()) -> list[range]:
    """At most about `most` of these numbers: equal blocks from all over, the newest among them.

    The newest of the `wanted` stretches come first.
    """
    if last - first < most:
        return [range(first, last + 1)]
    size, chosen = most // _BLOCKS, []
    room = _JUDGED_BLOCKS * size if wanted else 0
    blocks = _BLOCKS - _JUDGED_BLOCKS * bool(wanted)
    for start, end in sorted(wanted, reverse=True):
        end = min(end, last)
        start = max(start, first, end - min(room, 4 * size) + 1)
        chosen.append((start, end))
        room -= max(end - start + 1, 0)
    stride = (last - first + 1) // blocks
    for block in range(blocks):
        # Golden-ratio offsets, so that the blocks do not all fall at one time of day.
        end = last - block * stride - int(block * 0.618034 % 1 * (stride - size))
        chosen.append((end - size + 1, end))
    merged: list[range] = []
    for start, end in sorted(span for span in chosen if span[0] <= span[1]):
        if merged and start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, end + 1))
        else:
            merged.append(range(start, end + 1))
    return merged


def gather(
    read: Read, start: int, end: int, period: int, tags: int, labels: Sequence[Label]
) -> Rows:
    """A sample of a span's rows that fits in memory, however long the span is."""
    lead = 32  # rows, so that a judged window can be scored
    judged = [each for each in labels if each.verdict in ("fault", "normal")]
    wanted = [(each.start // period - lead, each.end // period) for each in judged]
    chosen = spans(-(-start // period), end // period, max_rows(tags), wanted)
    return _joined([read(span.start * period, (span.stop - 1) * period) for span in chosen if span])


def sampled(rows: Rows) -> Rows:
    chosen = spans(0, len(rows) - 1, max_rows(len(rows.tags)) + 1)
    return rows if len(chosen) == 1 else _joined([rows[span.start : span.stop] for span in chosen])


def _joined(parts: list[Rows]) -> Rows:
    """The first row of each later part is emptied, so that no window spans a cut."""
    parts = [part for part in parts if len(part)]
    joined = Rows.concat(parts)
    joined.values[np.cumsum([len(part) for part in parts[:-1]], dtype=np.int64)] = np.nan
    return joined
