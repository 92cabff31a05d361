"""Means of residuals over four lengths of time.

They are taken of the arcsinh, so that far out a mean is geometric: a lasting fault keeps its size,
and a spike does not linger. Logarithms and powers are left to numpy, which takes eight at a time.
"""

import numpy as np

from ntlstream.detection.features.residuals import BASES, JITTER, chunks
from ntlstream.records import Singles
from ntlstream.system.compiled import Singles1, Singles3, Singles4, compiled, shared

_POWERS = (0, 2, 4, 5)
LENGTHS: tuple[int, ...] = tuple(2**power for power in _POWERS)
CONTEXT = LENGTHS[-1]
SOFT = 4  # units, past which a mean is geometric
_AGREES = 1.5  # a mean counts up to this many times the next shorter one
_CELLS_AT_ONCE = 10_000  # these stay in the processor's cache
# The least mean on each basis: calm is no fault.
_FLOORS = np.where(np.arange(len(BASES)) == JITTER, 0, -np.inf).astype(np.float32)


def plain_means(scaled: Singles, usual_jitter: Singles) -> Singles:
    """(lengths, rows, bases, tags), from (rows, bases, tags) in units."""
    floors = _FLOORS.repeat(len(usual_jitter))
    means = np.empty((len(LENGTHS), *scaled.shape), np.float32)
    for first, end in chunks(0, len(scaled), max(_CELLS_AT_ONCE // len(usual_jitter), 256)):
        growths = _growths(scaled[max(first - CONTEXT, 0) : end], usual_jitter, end - first)
        means[:, first:end] = _plain(growths, floors).swapaxes(0, 1)
    return means


def sized_means(scaled: Singles, usual_jitter: Singles, count: int, size: Singles) -> Singles:
    """(count, lengths, bases, tags) for the last rows, over their `size`.

    A long mean counts only as far as the next shorter one agrees, so it ends with the fault.
    """
    growths = _growths(scaled[-count - CONTEXT :], usual_jitter, count)
    return _agreed(growths, _FLOORS.repeat(len(usual_jitter)), size)


def _growths(scaled: Singles, usual_jitter: Singles, count: int) -> Singles:
    """e to the power of each mean arcsinh."""
    sizes = _exp_arcsinh(scaled)
    means = _mean_arcsinh(np.log(sizes, out=sizes), scaled, usual_jitter, count)
    return np.asarray(np.exp(means, out=means))


@shared
def _mean(growth: np.float32, floor: np.float32) -> np.float32:
    """The sinh, in units again."""
    return max((growth - np.float32(1) / growth) * np.float32(SOFT / 2), floor)


@compiled
def _exp_arcsinh(scaled: Singles3) -> Singles:
    """Of each value's size."""
    values, growth = scaled.reshape(-1), np.empty(scaled.size, np.float32)
    for cell in range(len(values)):
        value = values[cell] * np.float32(1 / SOFT)
        growth[cell] = np.sqrt(value * value + np.float32(1)) + abs(value)
    return growth.reshape(scaled.shape)


@compiled
def _mean_arcsinh(sizes: Singles3, signs: Singles3, usual_jitter: Singles1, count: int) -> Singles:
    """It adds as `trailing.widen` does, so that no cut of the rows changes a result."""
    rows, bases, tags = sizes.shape
    if count > rows:
        raise IndexError("more means than rows")
    width = bases * tags
    row_sizes, row_signs = sizes.reshape(rows, width), signs.reshape(rows, width)
    means = np.empty((count, len(LENGTHS), width), np.float32)
    # For each power of two, a ring of the sums over so many rows.
    sums = np.zeros((_POWERS[-1] + 1, CONTEXT, width), np.float32)
    for row in range(rows):
        now = row % CONTEXT
        for cell in range(width):
            sums[0, now, cell] = np.copysign(row_sizes[row, cell], row_signs[row, cell])
        jitter = sums[0, now, JITTER * tags :]
        for tag in range(tags):
            jitter[tag] = abs(jitter[tag]) - usual_jitter[tag]
        for power in range(_POWERS[-1]):
            newer, older = sums[power, now], sums[power, (row - (1 << power)) % CONTEXT]
            wider = sums[power + 1, now]
            for cell in range(width):
                wider[cell] = newer[cell] + older[cell]
        if row >= rows - count:
            for index, power in enumerate(_POWERS):
                mean, total = means[row - rows + count, index], sums[power, now]
                for cell in range(width):
                    mean[cell] = total[cell] * np.float32(1 / (1 << power))
    return means.reshape(count, len(LENGTHS), bases, tags)


@compiled
def _plain(growths: Singles4, floors: Singles1) -> Singles:
    own = growths.reshape(-1, len(floors))
    means = np.empty(own.shape, np.float32)
    for place in range(len(own)):
        for cell in range(len(floors)):
            means[place, cell] = _mean(own[place, cell], floors[cell])
    return means.reshape(growths.shape)


@compiled
def _agreed(growths: Singles4, floors: Singles1, size: Singles3) -> Singles:
    rows, lengths, width = len(growths), len(size), len(floors)
    own, sizes = growths.reshape(rows, lengths, width), size.reshape(lengths, width)
    features, bound = np.empty(own.shape, np.float32), np.empty(width, np.float32)
    for row in range(rows):
        for length in range(lengths):
            for cell in range(width):
                mean, zero = _mean(own[row, length, cell], floors[cell]), np.float32(0)
                if length:
                    mean = min(max(mean, min(bound[cell], zero)), max(bound[cell], zero))
                features[row, length, cell] = mean / sizes[length, cell]
                bound[cell] = mean * np.float32(_AGREES)
    return features.reshape(growths.shape)
