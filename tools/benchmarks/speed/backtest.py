"""The whole `backtest` command, with its start-up, baselines and report."""

import json
import time
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ntlstream.times import SECOND
from tools.benchmarks.speed.bench import MILLION, Bench, cpu_seconds
from tools.benchmarks.speed.scripts import river_model

RIVER_ROWS = 100_000


def against_river(bench: Bench) -> Iterator[str]:
    """river is timed on its loop alone, with the rows in memory."""
    out, (tags, values) = bench.folder(), bench.rows
    ours = MILLION / cpu_seconds("backtest", "--config", bench.trained, bench.million, "--out", out)
    rows, score = (
        [dict(zip(tags, row, strict=True)) for row in values[:RIVER_ROWS].tolist()],
        river_model(),
    )
    started = time.process_time()
    for row in rows:
        score(row)
    theirs = RIVER_ROWS / (time.process_time() - started)
    alerts = [json.loads(line) for line in (out / "alerts.jsonl").read_text().splitlines()]
    yield f"rows a CPU second: {ours:,.0f} against {theirs:,.0f}, {ours / theirs:.1f} times"
    yield f"{len(alerts)} alerts"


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
