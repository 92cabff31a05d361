"""A plant's engineer, who has only files and the commands."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.config.load import load_config
from ntlstream.records import Rows
from ntlstream.store import registry
from ntlstream.times import DAY, MINUTE, format_instant
from tests.plants import START
from tests.stored import record

TAGS = ("P101", "FT101", "PT101", "LT101", "TT101")


def station(rows, day=0.0, off=(), seed=None):
    """A row a minute from that day on: a pump, its flow and pressure, a tank, and the water's heat.

    The pump is off in the spans of rows that are `off`.
    """
    rng = np.random.default_rng(int(day) + 100 if seed is None else seed)
    minutes, pump = int(day * 1440) + np.arange(rows), np.ones(rows)
    for first, end in off:
        pump[first:end] = 0
    demand, heat = np.sin(2 * np.pi * minutes[:, None] / [97, 151]).T
    flow = pump * (50 + 5 * demand)
    values = np.column_stack([pump, flow, 1 + flow / 10, 3 + heat, 15 + 2 * heat])
    values += rng.normal(size=values.shape) * [0, 0.3, 0.03, 0.05, 0.1]
    return Rows(START + MINUTE * minutes, TAGS, values)


def with_column(rows, tag, values):
    return Rows(rows.time, (*rows.tags, tag), np.column_stack([rows.values, values]))


def row_of(instant, day=0):
    """Of a time in the commands' output."""
    return int(np.datetime64(instant[:-1], "us").astype(np.int64) - START - day * DAY) // MINUTE


class Engineer:
    def __init__(self, folder, settings="", period="1m"):
        self.folder, self._files, self._period = folder, 0, period
        self.set(settings)

    def set(self, settings):
        training = "{members: [lnt], retrain_every: 25d}"
        fixed = f"plant: station\nperiod: {self._period}\ntraining: {training}\n"
        (self.folder / "plant.yaml").write_text(fixed + settings)

    @property
    def config(self):
        return load_config(self.folder / "plant.yaml")

    @property
    def model(self):
        return registry.active_bundle(self.config)

    def run(self, *arguments, status=0):
        arguments = [*map(str, arguments), "--config", str(self.folder / "plant.yaml")]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    def file(self, rows):
        self._files += 1
        columns = {"time": pa.array(rows.time, pa.timestamp("us", "UTC"))}
        columns |= dict(zip(rows.tags, rows.values.T, strict=True))
        pq.write_table(pa.table(columns), path := self.folder / f"{self._files}.parquet")
        return path

    def log(self, rows, spans):
        """An incident log."""
        self._files += 1
        lines = [
            f"{format_instant(rows.time[a])},{format_instant(rows.time[b - 1])}" for a, b in spans
        ]
        (path := self.folder / f"{self._files}.csv").write_text("\n".join(["start,end", *lines]))
        return path

    def train(self, rows, *options):
        return self.run("train", self.file(rows), *options)

    def backtest(self, rows, *options):
        """Its alerts, and its scores by column."""
        out = self.folder / "out"
        self.run("backtest", self.file(rows), "--out", out, *options)
        alerts = [json.loads(line) for line in (out / "alerts.jsonl").read_text().splitlines()]
        scores = pq.read_table(out / "scores.parquet")
        return alerts, {name: scores[name].to_numpy() for name in scores.column_names}

    def live(self, rows):
        """Stores what the daemon would. Returns the alerts."""
        return record(self.config, self.model, rows)
