"""A live source with no broker, and a grid behind it. The clock is moved by hand."""

import json
from collections import Counter, defaultdict

import numpy as np

from ntlstream.records import Rows
from ntlstream.sources.intake import Intake
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.source import StoredState
from ntlstream.stream.grid import Grid
from ntlstream.times import MILLISECOND, SECOND
from tests.clocks import ManualClock
from tests.messages import T0


class PlantClock(ManualClock):
    def now(self):
        return T0 * SECOND + int(self.monotonic() * SECOND)


class Live:
    """Times are seconds after `T0`, at which the wall clock starts."""

    def __init__(self, config, partitions=("p", "q")):
        self.config, self.partitions, self.clock = config, partitions, PlantClock()
        self.grid, self.inputs, self._parts, self.rejections = Grid(config), [], [], []
        self._waiting = defaultdict(list)
        self.restart()

    @property
    def now(self):
        return round(self.clock.monotonic())

    def restart(self):
        snapshot, self.grid = self.grid.snapshot(), Grid(self.config)
        self.grid.restore(snapshot)
        self.intake = Intake(self.config, StoredState(), clock=self.clock)
        self.feed(self.intake.expect(self.partitions))

    def send(self, partition, document):
        sent = self.clock.now() // MILLISECOND
        self._waiting[partition].append(RawMessage(json.dumps(document).encode(), None, sent))

    def row(self, partition, second, tags, value=None):
        """Each tag's value is its stamp, unless one is given."""
        value = second if value is None else value
        self.send(partition, {"time": T0 + second} | dict.fromkeys(tags, value))

    def poll(self, after=1):
        self.clock.advance(after)
        readings, rejections = self.intake.decode(self._waiting)
        self._waiting.clear()
        self.rejections += rejections
        self.feed(self.intake.pace(readings, self.partitions, self.clock.monotonic()))

    def feed(self, inputs):
        rows, rejections = self.grid.feed(inputs)
        self.inputs += inputs
        self._parts += [rows] * bool(len(rows))
        self.rejections += rejections

    def run(self, seconds, each=lambda: None):
        """Calls `each` once a second, and polls."""
        for _ in range(seconds):
            each()
            self.poll()

    @property
    def rows(self):
        return Rows.concat(self._parts)

    @property
    def newest(self):
        return int(self._parts[-1].time[-1]) // SECOND - T0

    @property
    def counts(self):
        return sum((Counter({each.reason: each.count}) for each in self.rejections), Counter())

    @property
    def troubles(self):
        return [(each.kind, each.tags) for each in self.grid.troubles]

    def values(self, tag, start, stop):
        rows = self.rows.with_tags((tag,))
        return rows.values[np.isin(rows.time, (T0 + np.arange(start, stop)) * SECOND), 0].tolist()
