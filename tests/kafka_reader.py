"""Reads a topic into rows, as the daemon does."""

import json
import time

from ntlstream.config.schema import Config
from ntlstream.records import Rows
from ntlstream.sources.kafka.limits import KafkaLimits
from ntlstream.sources.kafka.source import KafkaSource
from ntlstream.sources.pacing import PacingLimits
from ntlstream.sources.source import StoredState
from ntlstream.stream.grid import Grid
from ntlstream.times import SECOND

START = 1_700_000_000 * SECOND
QUICK = KafkaLimits(survey_seconds=0.1, pacing=PacingLimits(min_wait_seconds=0.7))


def row(second, value=None):
    return json.dumps({"time": START // SECOND + second, "x": value or second}).encode()


def settings(address, topic, payload="json", **security):
    kafka = {"bootstrap_servers": [address], "topics": [topic], **security}
    source = {"kafka": kafka, "payload": payload, "lateness": "0s"}
    return Config(plant=topic, period="1s", source=source)


class Reader:
    def __init__(self, config, positions=None, shared=None, limits=QUICK):
        self.source = KafkaSource(config, StoredState(positions or {}), shared, limits)
        self.grid = Grid(config)
        self.rows, self.rejections, self.batch = Rows.empty(), [], None

    def until(self, done):
        deadline = time.monotonic() + 60
        while self.batch is None or not done():
            assert time.monotonic() < deadline, f"{len(self.rows)} rows, {self.rejections}"
            self.batch = self.source.poll(0.05)
            rows, rejections = self.grid.feed(self.batch.inputs)
            self.rows = Rows.concat([self.rows, rows])
            self.rejections += self.batch.rejections + rejections

    def values(self, count):
        """The first tag's values, once there are so many rows."""
        self.until(lambda: len(self.rows) >= count)
        return self.rows.values[:, 0].tolist()

    def close(self):
        self.source.close()
