"""Shows how a backtest grows with its input, and what input past a limit costs. Unix only.

Each measurement is a process of its own. Compare figures only within one run.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ntlstream.sources.simulator import simulate
from ntlstream.times import SECOND

CAP = 1 << 30  # bytes of data segment, for the refusals
NTLSTREAM = [sys.executable, "-m", "ntlstream"]
DECODE = """
from ntlstream.config.inputs import PayloadSettings
from ntlstream.config.schema import Config
from ntlstream.sources.payloads.decode import MessageDecoder
from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.sources.payloads.message import RawMessage
decoder = MessageDecoder(Config(plant="p", period="1s"), "t/0", Mapper(PayloadSettings()))
print(decoder.decode([RawMessage({})], 2**62)[1][0].detail)
"""


def measure(command: list[str], folder: Path, capped: bool = False) -> tuple[float, float, str]:
    """Seconds of processor time, peak megabytes and the last line of output."""

    def cap() -> None:
        if capped:
            resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

    with tempfile.TemporaryFile() as said:
        child = subprocess.Popen(command, cwd=folder, stdout=said, stderr=said, preexec_fn=cap)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        said.seek(0)
        text = said.read().decode().strip()
    if "Traceback" in text or (child.returncode and not capped):
        sys.exit(text)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text.splitlines()[-1]


def write_recordings(folder: Path, rows: int) -> None:
    """One simulated stretch, once and ten times over."""
    recording = simulate(rows, seed=0, period=SECOND, attacks=False).recording
    for name, repeats in (("short.csv", 1), ("long.csv", 10)):
        with (folder / name).open("wb") as file:
            for turn in range(repeats):
                stamps = pa.array(recording.time // SECOND + turn * rows, pa.timestamp("s"))
                columns = dict(zip(recording.tags, np.array(recording.values.T), strict=True))
                options = pyarrow.csv.WriteOptions(include_header=not turn)
                pyarrow.csv.write_csv(pa.table({"time": stamps} | columns), file, options)


def write_long_tables(folder: Path, rows: int) -> None:
    """One reading a line, tag after tag, each under a stamp of its own."""
    rng = np.random.default_rng(0)
    for name, count in (("short-tall.csv", rows // 5), ("long-tall.csv", 2 * rows)):
        with (folder / name).open("wb") as file:
            for tag in range(40):
                stamps = 1_772_431_200_000 + 1000 * np.arange(count) + rng.integers(0, 100, count)
                time = pa.array(stamps, pa.timestamp("ms"))
                table = pa.table(
                    {"time": time, "tag": [f"T{tag}"] * count, "value": rng.random(count)}
                )
                pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not tag))


def growth(folder: Path, rows: int) -> None:
    write_recordings(folder, rows)
    (folder / "plant.yaml").write_text("plant: p\nperiod: 1s\ntraining: {time_limit: 20s}\n")
    measure([*NTLSTREAM, "train", "short.csv"], folder)
    write_long_tables(folder, rows)
    cases = {
        f"backtest, {rows:,} rows": (["backtest", "--out", "out"], ".csv"),
        f"inspect, {rows:,} rows": (["inspect"], ".csv"),
        f"inspect, a long table of {8 * rows:,} lines": (["inspect"], "-tall.csv"),
    }
    for name, (command, ending) in cases.items():
        files = (f"short{ending}", f"long{ending}")
        short, long = (measure([*NTLSTREAM, *command, file], folder) for file in files)
        print(
            f"{name}: {short[0]:.1f} s, {short[1]:.0f} MB; ten times as many: {long[0]:.1f} s "
            f"({long[0] / short[0]:.1f}x), {long[1]:.0f} MB ({long[1] / short[1]:.2f}x)"
        )


def refusals(folder: Path) -> None:
    good = "time,a\n2026-03-02 06:00:00,1\n2026-03-02 06:00:01,2\n"
    (folder / "good.csv").write_text(good)
    (folder / "9999.csv").write_text(good + "9999-12-31 23:59:59,3\n")
    with (folder / "line.csv").open("w") as file:
        file.writelines([good, *["1" * 10**6] * 100])
    (folder / "deep.yaml").write_text("plant: " + "[" * 100_000)
    inspect = [*NTLSTREAM, "inspect", "--set", "period=1s"]

    def decode(message: str) -> list[str]:
        return [sys.executable, "-c", DECODE.format(message)]

    cases = {
        "a good file, for scale": [*inspect, "good.csv"],
        "a file with the year 9999": [*inspect, "9999.csv"],
        "a file with a 100 MB line": [*inspect, "line.csv"],
        "deeply nested settings": [*NTLSTREAM, "inspect", "--config", "deep.yaml", "good.csv"],
        "a message from the year 9999": decode("""b'{"time":"9999-12-31T00:00:00Z","a":1}'"""),
        "a 100 MB message": decode("b'[' * 10**8"),
        "a deeply nested message": decode("b'[' * 10**6"),
    }
    for name, command in cases.items():
        began = time.monotonic()
        _, megabytes, said = measure(command, folder, capped=True)
        print(f"{name}: {time.monotonic() - began:.1f} s, {megabytes:.0f} MB: {said[:110]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000, help="of the shorter recording")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        refusals(Path(folder))
        growth(Path(folder), rows)


if __name__ == "__main__":
    main()
