"""A small plant for tests: a pump that fills a tank, and two sensors that follow from them."""

import numpy as np

from ntlstream.monitor import Monitor
from ntlstream.records import End, Readings, Rows
from ntlstream.times import DAY, MINUTE, SECOND

TAGS = ("level", "flow", "pressure", "pump")
START = 20_000 * DAY


def small_plant(rows, seed, start=START):
    """A row a second."""
    rng = np.random.default_rng(seed)
    level, running, values = 50.0, 1.0, np.empty((rows, 4))
    for row, noise in zip(values, rng.normal(size=(rows, 4)), strict=True):
        running = 1.0 if level < 40 else 0.0 if level > 60 else running
        level += 2 * running - 1 + 0.2 * noise[3]
        flow = 12 * running + 0.3 * noise[1]
        row[:] = level + 0.2 * noise[0], flow, 0.1 * level + 0.05 * (flow + noise[2]), running
    return Rows(start + SECOND * np.arange(rows), TAGS, values)


def works(rows, seed, first=0):
    """A row a minute: two lines of three sensors, each line following its own demand."""
    rng, minutes = np.random.default_rng(seed), first + np.arange(rows)
    demand = np.sin(2 * np.pi * minutes[:, None] / [97, 151]).repeat(3, 1)
    values = 10 + demand * [1, 2, -1, 1, -2, 3] + 0.05 * rng.normal(size=(rows, 6))
    return Rows(START + MINUTE * minutes, ("a1", "a2", "a3", "b1", "b2", "b3"), values)


def readings(rows, partition="plant"):
    row, tag = np.nonzero(~np.isnan(rows.values))
    return Readings(partition, rows.tags, rows.time[row], tag, rows.values[row, tag])


def whole(rows):
    """The inputs of a recording."""
    return [readings(rows), End()]


def watch(config, scorer, rows):
    """The monitor's one step over all the rows."""
    return Monitor(config, scorer).step(whole(rows))
