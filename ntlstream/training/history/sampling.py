"""Cuts long history down to what fits in memory, without losing what the plant does only rarely.

A sample holds the newest rows, blocks from all over, and the times when a tag went where it seldom
goes. A bundle keeps a small one, so that a retraining still knows last quarter's standby run.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ntlstream.detection.features.residuals import SHORT_CONTEXT
from ntlstream.detection.features.trailing import runs
from ntlstream.records import Floats, Ints, Rows

Read = Callable[[int, int], Rows]  # the rows of a span, both ends included
Span = tuple[int, int]

BLOCK = 128  # ticks; several times the longest mean, so that most of a block is far from a cut
_EVEN_BLOCKS = 48  # places in the history: enough for every time of day, with few cuts
# Shares of a sample: the plant as it runs now, and time with a verdict. Most is left for the rest.
_NEWEST, _WANTED = 0.25, 0.15
_FULL = 0.6  # a sample with no gaps in it has more than this of its rows
_OCCASIONS = 4  # of each rare thing, the newest: enough for it to count as routine
_EDGE = 3  # blocks at either end of a long occasion, where the plant changes over
_READ_AT_ONCE = 128 * BLOCK  # ticks, or a sample's worth if that is more; bounds the memory


def reader(rows: Rows) -> Read:
    return lambda start, end: rows[slice(*rows.time.searchsorted([start, end + 1]))]


def gather(
    read: Read,
    span: Span,
    period: int,
    most: int,
    wanted: Sequence[Span] = (),
    rare: float = 0.05,
    since: int | None = None,
) -> Rows:
    """At most about `most` rows. The `wanted` spans are taken wherever they lie, newest first.

    To find what is rare, every row is read. With `since`, only the later ones are.
    """
    first, last = -(-span[0] // period), span[1] // period
    ticks = [(start // period - BLOCK // 4, end // period) for start, end in wanted]
    chosen = _within(sorted(ticks, reverse=True), int(_WANTED * most))
    begin = span[0] if since is None else max(span[0], min(since, span[1] - most * period))
    if last - first < most:
        chosen.append((first, last))
    else:
        numbers, extremes = _extremes(read, (begin, span[1]), period, most)
        every = np.append(np.arange(span[0] // period // BLOCK, begin // period // BLOCK), numbers)
        if len(every) * BLOCK <= most:  # it is mostly gaps
            chosen.append((first, last))
        else:
            chosen += _within(list(_occasions(numbers, extremes)), int(rare * most))
            chosen += _spread(every, int((1 - rare - _WANTED * bool(wanted)) * most))
    parts = (read(start * period, end * period) for start, end in _merged(chosen))
    sample = Rows.concat([part[part.has_reading] for part in parts])
    if begin > span[0] and len(sample) < _FULL * most:  # blocks fell into gaps
        return gather(read, span, period, most, wanted, rare)
    return sample


def rare_spans(rows: Rows, period: int) -> list[Span]:
    numbers, extremes = _extremes(reader(rows), (rows.time[0], rows.time[-1]), period)
    return [(a * period, b * period) for a, b in _merged(list(_occasions(numbers, extremes)))]


def joined(rows: Rows, remembered: Rows) -> Rows:
    """With the remembered rows of the ticks that they lack, in order of time."""
    both = Rows.concat([rows, remembered[~np.isin(remembered.time, rows.time)]])
    return both[both.time.argsort()]


def rare_spans_among(rows: Rows, remembered: Rows, period: int) -> list[Span]:
    """The stretches of the remembered rows where the plant did what is rare in all the `rows`."""
    rare = np.zeros(len(rows), bool)
    for start, end in rare_spans(rows, period):
        rare[slice(*rows.time.searchsorted([start, end + 1]))] = True
    found = rows.time[runs(rare & np.isin(rows.time, remembered.time))]
    return [(first, last) for first, last in found.tolist()]


def with_breaks(rows: Rows, period: int) -> Rows:
    """Empty rows wherever time jumps, so that no residual takes a cut for a leap of the plant."""
    rows = rows[rows.has_reading | rows.is_stopped.any(1)]
    cuts = np.flatnonzero(np.diff(rows.time) > period) + 1
    counts = np.minimum((rows.time[cuts] - rows.time[cuts - 1] - 1) // period, SHORT_CONTEXT)
    within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    places = cuts.repeat(counts)
    time = np.insert(rows.time, places, rows.time[places - 1] + (within + 1) * period)
    held, stopped = (
        None if each is None else np.insert(each, places, False, 0)
        for each in (rows.held, rows.stopped)
    )
    return Rows(time, rows.tags, np.insert(rows.values, places, np.nan, 0), held, stopped)


def _extremes(read: Read, span: Span, period: int, most: int = 0) -> tuple[Ints, Floats]:
    """The number of each block that has readings, and there each tag's highest and minus lowest."""
    highest, lowest, step = [], [], max(_READ_AT_ONCE, most // BLOCK * BLOCK) * period
    for start in range(span[0] // step * step, span[1] + 1, step):
        rows = read(max(start, span[0]), min(start + step - 1, span[1]))
        if len(rows := rows[rows.has_reading]):
            numbers, firsts = np.unique(rows.time // period // BLOCK, return_index=True)
            highest.append(Rows(numbers, rows.tags, np.fmax.reduceat(rows.values, firsts)))
            lowest.append(Rows(numbers, rows.tags, np.fmin.reduceat(rows.values, firsts)))
    high, low = Rows.concat(highest), Rows.concat(lowest)
    return high.time, np.hstack([high.values, -low.values])


def _occasions(numbers: Ints, extremes: Floats) -> Iterator[Span]:
    """Where a tag went well past what three blocks in four reach. Every tag's newest come first."""
    found = []
    for column, opposite in zip(
        extremes.T, np.roll(extremes, extremes.shape[1] // 2, 1).T, strict=True
    ):
        if (known := ~np.isnan(column)).any():
            span = column[known].max() + opposite[known].max()
            blocks = runs(column > np.quantile(column[known], 0.75) + span / 4)
            found += list(enumerate(blocks[::-1][:_OCCASIONS].tolist()))
    for _, (first, last) in sorted(found):
        within = numbers[max(first - 1, 0) : last + 2].tolist()
        for number in sorted({*within[:_EDGE], *within[-_EDGE:]}):
            yield number * BLOCK, (number + 1) * BLOCK - 1


def _spread(numbers: Ints, most: int) -> list[Span]:
    newest = max(int(_NEWEST * most) // BLOCK, 1)
    count = min(_EVEN_BLOCKS, max(most // BLOCK - newest, 1))
    size, stride = max((most // BLOCK - newest) // count, 1), (len(numbers) - newest) // count
    # Golden-ratio offsets, so that the blocks do not all fall at one time of day.
    starts = [each * stride + int(each * 0.618034 % 1 * (stride - size)) for each in range(count)]
    places = [(start, start + size - 1) for start in starts] + [(-newest, -1)]
    return [(int(numbers[a]) * BLOCK, (int(numbers[b]) + 1) * BLOCK - 1) for a, b in places]


def _within(spans: list[Span], room: int) -> list[Span]:
    """The first spans that fit. A long one gives its two ends, and leaves room for others."""
    chosen, longest = [], max(room // 3, BLOCK)
    for start, end in dict.fromkeys(spans):
        if (length := min(end - start + 1, longest, room)) > 0:
            chosen += [(start, start + length // 2), (end - length // 2, end)]
            room -= length
    return chosen


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
