"""The whole `backtest` command, with its start-up, baselines and report."""

import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from ntlstream.config.load import load_config
from ntlstream.sources.files.read import read_recording
from ntlstream.times import HOUR, SECOND
from tools.benchmarks import plants
from tools.benchmarks.speed.bench import MILLION, Bench, cpu_seconds
from tools.benchmarks.speed.scripts import Model, river_model, tuned_river_model

RIVER_ROWS = 100_000


def against_river(bench: Bench) -> Iterator[str]:
    """river is timed on its loop alone, with the rows in memory."""
    tags, values = bench.rows
    rows = [dict(zip(tags, row, strict=True)) for row in values[:RIVER_ROWS].tolist()]
    usual, tuned = (_rate(model, rows) for model in (river_model(), tuned_river_model()))
    yield f"river: {usual:,.0f} rows a CPU second, and {tuned:,.0f} if it scales a row only once"
    csv.write_csv(pq.read_table(bench.million), text := bench.folder() / "million.csv")
    for recording in (bench.million, text, bench.besieged):
        out = bench.folder()
        ours = MILLION / cpu_seconds("backtest", "--config", bench.trained, recording, "--out", out)
        alerts = len((out / "alerts.jsonl").read_text().splitlines())
        yield (
            f"{recording.name}, {alerts} alerts: {ours:,.0f}, "
            f"{ours / usual:.1f} and {ours / tuned:.1f} times"
        )


def often_in_alarm(bench: Bench) -> Iterator[str]:
    """BATADAL's second set over and over. It has 43 tags, a row an hour, and seven attacks."""
    folder, data = bench.folder(), plants.data() / "batadal"
    (config := folder / "plant.yaml").write_text((plants.CONFIGS / "batadal.yaml").read_text())
    cpu_seconds("train", "--config", config, data / "BATADAL_dataset03.csv")
    one = read_recording([data / "labelled" / "dataset04.csv"], load_config(config))
    assert one.labels is not None
    row = np.arange(MILLION)
    columns = dict(zip(one.tags, one.values[row % len(one.time)].T, strict=True))
    columns["ATT_FLAG"] = one.labels[row % len(one.time)]
    times = pa.array(one.time[0] + row * HOUR, pa.timestamp("us", "UTC"))
    pq.write_table(pa.table({"DATETIME": times, **columns}), path := folder / "tiled.parquet")
    rows = [dict(zip(one.tags, each, strict=True)) for each in one.values.tolist()]
    usual = _rate(river_model(), rows * (RIVER_ROWS // len(rows)))
    ours = MILLION / cpu_seconds("backtest", "--config", config, path, "--out", folder / "out")
    alerts = len((folder / "out" / "alerts.jsonl").read_text().splitlines())
    yield f"{alerts:,} alerts: {ours:,.0f} a CPU second, river {usual:,.0f}: {ours / usual:.2f}"


def _rate(score: Model, rows: list[dict[str, float]]) -> float:
    started = time.process_time()
    for row in rows:
        score(row)
    return len(rows) / (time.process_time() - started)


def ten_times_the_rows(bench: Bench) -> Iterator[str]:
    """The million rows, ten times over."""
    table, longer = pq.read_table(bench.million), bench.folder() / "longer.parquet"
    with pq.ParquetWriter(longer, table.schema) as writer:
        for turn in range(10):
            later = table["time"].cast(pa.int64()).to_numpy() + turn * MILLION * SECOND
            writer.write_table(table.set_column(0, "time", pa.array(later, table["time"].type)))
    short, long = (
        cpu_seconds("backtest", "--config", bench.trained, path, "--out", bench.folder())
        for path in (bench.million, longer)
    )
    yield f"1 and 10 million rows: {short:.1f} and {long:.1f} s of CPU, {long / short:.1f} times"
