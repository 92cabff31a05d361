"""Drives an MQTT or OPC UA source as the daemon does, and keeps all that it gives."""

import json
import math
from contextlib import contextmanager

from ntlstream.config.load import load_config
from ntlstream.records import Readings
from ntlstream.sources.live import opener
from ntlstream.sources.source import StoredState
from ntlstream.times import MILLISECOND
from tests.receiver import wait_until


class Reader:
    """It may be opened again and again, and carries on from its last positions."""

    def __init__(self, folder, source, **more):
        self.path, self._more = folder / "plant.yaml", more
        self.configure(source)
        self.positions, self.newest_tick = {}, None
        self.readings = []  # each a stamp in milliseconds, a tag and a value
        self.marks, self.losses, self.rejections, self.inputs = [], [], [], []

    def configure(self, source):
        self.path.parent.mkdir(exist_ok=True)
        settings = {"plant": "p", "period": "1s", "source": source} | self._more
        self.path.write_text(json.dumps(settings))
        self.config = load_config(self.path)

    @contextmanager
    def open(self, wait=True):
        stored = StoredState(dict(self.positions), self.newest_tick)
        self.source = opener(many_plants=False)(self.config, stored)
        try:
            if wait:
                self.until(lambda: self.batch.caught_up)
            yield self
        finally:
            self.source.close()

    def poll(self):
        self.batch = batch = self.source.poll(0)
        self.inputs += batch.inputs
        for each in batch.inputs:
            if isinstance(each, Readings):
                tags = [each.tags[at] for at in each.tag]
                stamps = (each.time // MILLISECOND).tolist()
                for reading in zip(stamps, tags, each.value.tolist(), strict=True):
                    (self.marks if math.isnan(reading[2]) else self.readings).append(reading)
        self.losses += batch.losses
        self.rejections += batch.rejections
        self.positions = batch.positions
        self.source.committed(batch.positions)

    def until(self, condition):
        wait_until(lambda: self.poll() or condition(), "the source", 120)

    def values(self, tag):
        return [value for _, own, value in self.readings if own == tag]

    def until_value(self, tag, value):
        self.until(lambda: value in self.values(tag))
