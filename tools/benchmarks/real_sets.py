"""The real plants: `plants/SET/CASE/` in the public data, with default settings but the period."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from ntlstream.config.schema import Config
from ntlstream.records import Readings
from ntlstream.sources.files.read import read_recording
from ntlstream.sources.recording import Recording
from tools.benchmarks.plants import Case, data

SETS = (
    *("water2018", "servers", "wells", "gas_turbine"),
    *("flow_rig", "well_faults", "air_handlers", "bioreactor"),
)


class _RowByRow(Recording):
    """A notice carries no time of its own, so only a step of one row dates it exactly."""

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[Readings]:
        return (self.readings(row, row + 1) for row in range(len(self.time))[start:stop])


def folders(name: str) -> list[Path]:
    found = sorted(path.parent for path in (data() / "plants" / name).glob("*/test.parquet"))
    if not found:
        raise SystemExit(f"{data() / 'plants' / name} holds no case. Check NTLSTREAM_DATA.")
    return found


def cells(folder: Path) -> int:
    """A case's size, which its running time roughly follows."""
    files = [pq.read_metadata(folder / f"{part}.parquet") for part in ("train", "test")]
    return sum(file.num_rows * file.num_columns for file in files)


def period_seconds(folder: Path) -> int:
    time = pq.read_table(folder / "train.parquet", columns=["time"])["time"].to_numpy()
    return int(np.median(np.diff(time) / np.timedelta64(1, "s")))


def settings(folder: Path) -> dict[str, object]:
    return {"plant": folder.parent.name, "period": f"{period_seconds(folder)}s"}


def read(path: Path) -> Recording:
    files = {"label_column": "label"} if "label" in pq.read_schema(path).names else {}
    return read_recording([path], Config.model_validate(settings(path.parent) | {"files": files}))


def load(folder: Path) -> Case:
    config, test = Config.model_validate(settings(folder)), read(folder / "test.parquet")
    if folder.parent.name == "bioreactor":
        test = _RowByRow(test.time, test.tags, test.values, test.labels)
    # Rows carry no labels, so none reaches training.
    return Case(folder.name, config, read(folder / "train.parquet").rows(config), {"test": test})


def culprits(folder: Path) -> list[tuple[int, int, set[str]]]:
    """Each fault's first tick, last tick and tags. A line of the file reads `246-252:1,2,6`."""
    test, found = load(folder).tests["test"], []
    for line in (folder / "culprits.txt").read_text().split():
        rows, numbers = line.split(":")
        first, last = (int(test.time[min(int(row), len(test.time)) - 1]) for row in rows.split("-"))
        found.append((first, last, {test.tags[int(number) - 1] for number in numbers.split(",")}))
    return found
