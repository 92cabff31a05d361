"""What a row of 500 tags costs beside one of 50."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ntlstream.config.load import load_config
from ntlstream.store.registry import active_bundle
from ntlstream.times import SECOND
from tools.benchmarks.speed.bench import START, Bench, cpu_seconds
from tools.benchmarks.week import write_plant

TRAINED_ON, SHORT, LONG = 20_000, 20_000, 120_000  # the baselines take equal samples of these
HASTY = "training: {time_limit: 90s}\n"


def ten_times_the_tags(bench: Bench) -> Iterator[str]:
    """Ten plants side by side. The difference of two backtests leaves out their start-up."""
    costs = []
    for plants in (1, 10):
        table, folder = side_by_side(bench, plants, LONG), bench.folder()
        pq.write_table(table[:TRAINED_ON], folder / "history.parquet")
        config = bench.train(f"tags{50 * plants}", folder / "history.parquet", HASTY)
        seconds = []
        for rows in (SHORT, LONG):
            pq.write_table(table[:rows], path := folder / f"{rows}.parquet")
            seconds.append(cpu_seconds("backtest", "--config", config, path, "--out", folder))
        costs.append((seconds[1] - seconds[0]) / (LONG - SHORT) * 1e6)
        weights = active_bundle(load_config(config)).ensemble.weights
        yield (
            f"{50 * plants} tags: {costs[-1]:.1f} µs a row; {seconds[1]:.1f} s for {LONG:,} rows; "
            f"scored by {', '.join(weights)}"
        )
    yield f"{costs[1] / costs[0]:.1f} times"


def side_by_side(bench: Bench, plants: int, rows: int) -> pa.Table:
    columns = {"time": pa.array((START + np.arange(rows)) * SECOND, pa.timestamp("us"))}
    for plant in range(plants):
        path = Path(bench.kept, f"unit{plant}-{rows}.parquet")
        if not path.exists():
            write_plant(path, rows, seed=110 + plant)
        table = pq.read_table(path).drop_columns("time")
        columns |= {f"{tag}.{plant}": table[tag] for tag in table.column_names}
    return pa.table(columns | {"fault": np.zeros(rows, np.int8)})
