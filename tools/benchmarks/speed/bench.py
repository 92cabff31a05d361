"""The plant that every part measures: 50 tags at 1 Hz, default settings, trained on one day."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from kafka import KafkaAdminClient, KafkaProducer

from ntlstream.records import Floats
from ntlstream.times import SECOND, format_instant
from tools.benchmarks.week import write_plant
from tools.broker import Broker, free_port

NTLSTREAM = [sys.executable, "-m", "ntlstream"]
SETTINGS = "period: 1s\nfiles: {label_column: fault}\n"
MILLION = 1_000_000
LATENESS = 30  # seconds; the default
START = 1_767_657_600  # in seconds, the day after the training day


@dataclass(frozen=True)
class Bench:
    kept: Path
    scratch: Path

    @cached_property
    def day(self) -> Path:
        return self._recording("day", 86_400, seed=101, attacks=False)

    @cached_property
    def million(self) -> Path:
        """Its last day is under attack, so that alerts, metrics and trends take their time."""
        path, calm = self.kept / "million.parquet", MILLION - 86_400
        if not path.exists():
            parts = pq.read_table(self._normal)[:calm], pq.read_table(self.besieged)[:86_400]
            later = pc.add(parts[1]["time"], pa.scalar(calm * SECOND, pa.duration("us")))
            pq.write_table(
                pa.concat_tables([parts[0], parts[1].set_column(0, "time", later)]), path
            )
        return path

    @cached_property
    def besieged(self) -> Path:
        """A million rows with an attack every few hours."""
        return self._recording("besieged", MILLION, seed=102, attacks=True)

    @cached_property
    def _normal(self) -> Path:
        return self._recording("normal", MILLION, seed=103, attacks=False)

    @cached_property
    def trained(self) -> Path:
        return self.train("trained", self.day)

    @cached_property
    def rows(self) -> tuple[list[str], Floats]:
        """The million rows' tags and values."""
        table = pq.read_table(self.million).drop_columns(["time", "fault"])
        return table.column_names, np.column_stack([each.to_numpy() for each in table.columns])

    def train(self, name: str, recording: Path, settings: str = "") -> Path:
        """The plant file."""
        config = self.kept / name / "plant.yaml"
        if not (config.parent / "state" / "models").exists():
            config.parent.mkdir(parents=True, exist_ok=True)
            config.write_text(f"plant: {name}\n{SETTINGS}{settings}")
            cpu_seconds("train", "--config", config, recording)
        return config

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def plant(self, config: Path, state: Path, broker: str, more: str = "") -> None:
        """Writes a plant with the trained model. Its name and its topic's are the file's."""
        shutil.copytree(self.trained.with_name("state"), state, copy_function=_linked)
        with closing(sqlite3.connect(state / "state.db")) as db, db:
            db.execute("UPDATE plant SET name = ?", (config.stem,))
        source = f"source: {{kafka: {{bootstrap_servers: [{broker}], topics: [{config.stem}]}}}}"
        config.write_text(f"plant: {config.stem}\n{SETTINGS}{source}\n{more}")

    def message(self, second: int, values: Floats) -> bytes:
        row = zip(self.rows[0], values.tolist(), strict=True)
        return msgspec.json.encode({"time": format_instant(second * SECOND), **dict(row)})

    @contextmanager
    def kafka(self, topics: list[str], linger_ms: int = 0) -> Iterator[tuple[str, Any]]:
        """The broker's address, and a producer."""
        with Broker(self.folder(), free_port()) as broker:
            with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
                wanted = {topic: {"num_partitions": 1} for topic in topics}
                admin.create_topics(wanted, timeout_ms=120_000, wait_for_metadata=True)
            options = {"linger_ms": linger_ms, "retry_backoff_ms": 5}
            with KafkaProducer(bootstrap_servers=broker.address, **options) as producer:
                for topic in topics:  # or each first message would wait for this
                    producer.partitions_for(topic)
                yield broker.address, producer

    def _recording(self, name: str, seconds: int, seed: int, attacks: bool) -> Path:
        path = self.kept / f"{name}.parquet"
        if not path.exists():
            self.kept.mkdir(parents=True, exist_ok=True)
            write_plant(path, seconds, seed, attacks, label_column="fault")
        return path


def cpu_seconds(*arguments: object) -> float:
    """Of a whole `ntlstream` command."""
    before = os.times()
    done = subprocess.run([*NTLSTREAM, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


@contextmanager
def running(command: list[str], log: Path) -> Iterator[int]:
    """Its process id."""
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield process.pid
            if process.poll():
                raise RuntimeError(log.read_text()[-3000:])
        finally:
            process.kill()


def used(pid: int) -> tuple[float, float]:
    """The CPU seconds of a running process, and its resident megabytes."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def newest_second(state: Path) -> int:
    """Of the rows that are committed."""
    with closing(sqlite3.connect(state / "state.db")) as db:
        last = db.execute("SELECT last FROM chunks ORDER BY first DESC LIMIT 1").fetchone()
    return last[0] // SECOND if last else 0


def wait_for(state: Path, second: int, patience: float = 600) -> None:
    deadline = time.monotonic() + patience
    while newest_second(state) < second:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{state}: the daemon does not get to its last row.")
        time.sleep(0.05)


def _linked(source: str, target: str) -> None:
    """A thousand copies of a model would fill a disk. Each plant still loads its own."""
    if source.endswith(".safetensors"):
        Path(target).symlink_to(source)
    else:
        shutil.copy(source, target)
