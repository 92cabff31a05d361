"""What training on a week of 50 tags at 1 Hz costs: python -m tools.benchmarks.week"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ntlstream.sources.simulator import simulate
from ntlstream.times import SECOND


def write_plant(
    path: Path, seconds: int, seed: int, attacks: bool = False, label_column: str | None = None
) -> None:
    """The simulated plant at 1 Hz, with second sensors on seven analogue tags to make 50."""
    recording = simulate(seconds, seed=seed, period=SECOND, attacks=attacks).recording
    columns = dict(zip(recording.tags, recording.values.T, strict=True))
    rng = np.random.default_rng(seed)
    for tag in [tag for tag in columns if tag[1:3] == "IT"][: 50 - len(columns)]:
        noise = rng.normal(0, 0.02 * columns[tag].std(), seconds)
        columns[f"{tag}B"] = (columns[tag] + noise).round(3)
    if label_column:
        columns[label_column] = recording.labels
    pq.write_table(
        pa.table({"time": pa.array(recording.time, pa.timestamp("us")), **columns}), path
    )


@click.command()
def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_plant(Path(folder, "week.parquet"), 7 * 86_400, seed=1)
        Path(folder, "plant.yaml").write_text("plant: week\nperiod: 1s\n")
        command = [sys.executable, "-m", "ntlstream", "train", "week.parquet"]
        started = time.monotonic()
        subprocess.run(command, cwd=folder, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    click.echo(
        f"{time.monotonic() - started:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU, "
        f"peak memory {used.ru_maxrss / 2**20:.2f} GB"
    )


if __name__ == "__main__":
    main()
