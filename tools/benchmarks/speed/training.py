"""What training costs: a daily round beside one from nothing, and a plant of 1,000 tags."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from ntlstream.config.load import load_config
from ntlstream.config.schema import Config
from ntlstream.records import Rows, Scores, Status
from ntlstream.store import archive, chunks, registry
from ntlstream.store.database import reading, transaction, writing
from ntlstream.times import DAY
from tools.benchmarks.speed.bench import NTLSTREAM, SETTINGS, Bench
from tools.benchmarks.speed.tags import side_by_side
from tools.benchmarks.week import write_plant

DAYS, ROWS = 7, 12_000
# A child's peak memory starts at its parent's, so a small process stands in between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def against_training_from_nothing(bench: Bench) -> Iterator[str]:
    """`train` on a stored week, with no model and so no gate, and again a day later."""
    path, recording = _plant_file(bench), bench.kept / "eight_days.parquet"
    if not recording.exists():
        bench.kept.mkdir(parents=True, exist_ok=True)
        write_plant(recording, (DAYS + 1) * 86_400, seed=104)
    config, rows = load_config(path), read_plant(recording)
    first = rows.time < rows.time[0] + DAYS * DAY
    seconds = []
    for name, part in (("from nothing", first), ("a day later", ~first)):
        store(config, rows[part])
        cpu, gigabytes = _trained(path)
        with reading(config) as db:
            reason = registry.entries(db)[-1].reason
        seconds.append(cpu)
        yield f"{name}: {cpu:.1f} CPU seconds, {gigabytes:.2f} GB. {reason}"
    yield f"{seconds[1] / seconds[0]:.2f} of training from nothing"


def ten_times_the_tags(bench: Bench) -> Iterator[str]:
    costs = []
    for plants in (2, 20):
        path = _plant_file(bench)
        recording = path.with_name("history.parquet")
        pq.write_table(side_by_side(bench, plants, ROWS), recording)
        costs.append(_trained(path, recording))
        origin = registry.active_bundle(load_config(path)).origin
        yield (
            f"{50 * plants:,} tags, {ROWS:,} rows: {costs[-1][0]:.1f} CPU seconds, "
            f"{costs[-1][1]:.2f} GB; trained {', '.join(origin.recall)}"
            + ", cut short"
            * origin.cut_short
        )
    time, memory = np.divide(costs[1], costs[0])
    yield f"{time:.1f} times the time, and {memory:.1f} times the memory"


def read_plant(recording: Path) -> Rows:
    table = pq.read_table(recording)
    tags = tuple(table.column_names[1:])
    values = np.column_stack([table[tag].to_numpy() for tag in tags])
    return Rows(table["time"].to_numpy().astype(np.int64), tags, values)


def store(config: Config, rows: Rows) -> None:
    """As the daemon would, with finished days in the archive. Training reads no scores."""
    none, status = np.full(len(rows), np.nan), np.full(len(rows), Status.NO_MODEL, np.uint8)
    with writing(config) as db, transaction(db):
        chunks.append(db, chunks.pack(rows, Scores(rows.time, none, none, none > 0, status, None)))
    while archive.seal_next(config):
        pass


def _plant_file(bench: Bench) -> Path:
    path = bench.folder() / "plant.yaml"
    path.write_text(f"plant: training\n{SETTINGS}")
    return path


def _trained(plant_file: Path, *recordings: Path) -> tuple[float, float]:
    """The CPU seconds of the whole command, and its peak gigabytes."""
    command = [*NTLSTREAM, "train", "--config", *map(str, (plant_file, *recordings))]
    done = subprocess.run([sys.executable, "-c", _MEASURE, *command], capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    seconds, kilobytes = map(float, done.stdout.split()[-2:])
    return seconds, kilobytes * 1024 / 1e9
