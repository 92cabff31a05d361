"""Statistics over trailing rows. Time is the first axis, and nothing is known before row 0.

They add in a fixed order, never through a running total, so no cut of the rows changes a result.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ntlstream.records import Flags, Floats, Ints

Array = TypeVar("Array", bound=NDArray[Any])


def lagged(values: Array, rows: int, before: float = np.nan) -> Array:
    earlier: Array = np.empty_like(values)
    earlier[:rows] = before
    earlier[rows:] = values[: max(len(values) - rows, 0)]
    return earlier


def zeroed(values: Floats) -> Floats:
    """Each NaN becomes 0, at a third of the cost of `np.nan_to_num`."""
    return np.where(np.isnan(values), 0, values)


def widen(values: Array, have: int, want: int, join: np.ufunc = np.add) -> Array:
    """From sums over `have` trailing rows to sums over `want`, a power of two times as many."""
    while have < want:
        wider = np.empty_like(values)
        wider[:have] = values[:have]
        join(values[have:], values[:-have], out=wider[have:])
        values, have = wider, 2 * have
    return values


def streak(flags: Flags) -> Ints:
    """How many rows in a row, up to each one, are set."""
    row = np.arange(1, len(flags) + 1, dtype=np.int32).reshape(-1, *[1] * (flags.ndim - 1))
    return np.asarray(row - np.maximum.accumulate(np.where(flags, 0, row)))


def held(values: Floats) -> Floats:
    """Each NaN takes the newest value before it, if there is one."""
    if not (unknown := np.isnan(values)).any():
        return values.copy()
    row = np.arange(len(values))[:, None]
    return np.take_along_axis(values, np.maximum(row - streak(unknown), 0), 0)


def trailing_mean(values: Array, rows: int) -> Array:
    """Of the known values among so many rows, a power of two; NaN if there is none."""
    if (unknown := np.isnan(values)).any():
        counts = widen((~unknown).astype(np.int8), 1, rows).astype(values.dtype)
        counts[counts == 0] = np.nan
        sums = widen(np.where(unknown, 0, values), 1, rows)
    else:
        sums = widen(values, 1, rows)
        counts = np.minimum(np.arange(1, len(values) + 1), rows).astype(values.dtype)
    means: Array = (sums.T / counts.T).T
    return means


def runs(flags: Flags, breaks: Flags | None = None) -> Ints:
    """The first and last index of each run of True. A new run starts wherever `breaks` is set."""
    joined = flags[:-1] & flags[1:]
    if breaks is not None:
        joined &= ~breaks[1:]
    first, last = flags.copy(), flags.copy()
    first[1:] &= ~joined
    last[:-1] &= ~joined
    return np.column_stack([np.flatnonzero(first), np.flatnonzero(last)])


def flags(spans: Ints, rows: int) -> Flags:
    """The reverse of `runs`."""
    marked = np.zeros(rows, bool)
    for first, last in spans:
        marked[first : last + 1] = True
    return marked


def independent_rows(values: NDArray[Any]) -> Floats:
    """How many independent draws each column is worth, from its autocorrelation. At most 1024."""
    sample = held(values[:: -(-len(values) // 1024)].astype(np.float64))
    known = np.isfinite(sample)
    mean = np.nansum(sample, 0) / np.maximum(known.sum(0), 1)
    spectrum = np.fft.rfft(np.where(known, sample - mean, 0), 2 * len(sample), axis=0)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=0)[: len(sample)]
    until_negative = np.logical_and.accumulate(covariance > 0)
    memory = 2 * (covariance * until_negative).sum(0) / np.maximum(covariance[0], 1e-30) - 1
    counts: Floats = known.sum(0) / np.maximum(memory, 1)
    return counts
