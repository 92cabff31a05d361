"""The console's History over 30 days of 50 tags at 1 Hz, asked of a real daemon.

The days are the same million rows over again, with made-up scores. Today's are stored as a live
plant stores them at worst, a chunk a row, and end just before a summary would take them in.
"""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np

from ntlstream.config.load import load_config
from ntlstream.console.history.summaries import SECTION_TICKS
from ntlstream.records import Rows, Scores
from ntlstream.store import archive, chunks, registry
from ntlstream.store.database import transaction, writing
from ntlstream.times import SECOND, format_instant
from tools.benchmarks.speed.bench import MILLION, NTLSTREAM, START, Bench, running, used
from tools.benchmarks.speed.delay import WARM_TRIALS, Plant
from tools.benchmarks.speed.hook import webhook
from tools.broker import free_port

DAY, HOUR = 86_400, 3_600
END = (START + 10 * HOUR) // SECTION_TICKS * SECTION_TICKS - 100
TRIALS = 60
OLD = format_instant((START - 15 * DAY - 2 * HOUR) * SECOND)  # across two archive files
VIEWS = {
    "30 days": ("history", {"duration": "30d"}),
    "7 days": ("history", {"duration": "7d"}),
    "24 hours": ("history", {"duration": "24h"}),
    "the last 4.5 hours, the most that is read from rows": ("history", {"duration": "4.5h"}),
    "4.5 hours two weeks ago": ("history", {"start": OLD, "duration": "4.5h"}),
    "10 minutes two weeks ago": ("history", {"start": OLD, "duration": "10m"}),
    "CSV of 30 days as drawn": ("history.csv", {"duration": "30d", "thinned": "true"}),
    "CSV of every row of a day": ("history.csv", {"start": OLD, "duration": "24h"}),
}


def of_a_month(bench: Bench) -> Iterator[str]:
    folder, port = bench.folder(), free_port()
    config, base = folder / "delay.yaml", f"http://127.0.0.1:{port}"

    def ask(path: str, query: dict[str, str]) -> bytes:
        asked = urlencode({"tag": bench.rows[0], **query}, doseq=True)
        with urlopen(f"{base}/api/plants/delay/{path}?{asked}") as answer:
            return bytes(answer.read())

    with ExitStack() as stack:
        hook = stack.enter_context(webhook())
        broker, producer = stack.enter_context(bench.kafka(["delay", "relay"]))
        more = f"http: {{listen: '127.0.0.1:{port}'}}\ntraining: {{retrain_every: never}}\n"
        bench.plant(config, folder / "state", broker, more + hook.setting)
        store_a_month(bench, config)

        with _cold_daemon(config, base) as pid:
            slowest, began = 0.0, time.perf_counter()
            with _cost(pid) as cost:
                while True:
                    sent, answer = time.perf_counter(), ask(*VIEWS["30 days"])
                    slowest = max(slowest, time.perf_counter() - sent)
                    if json.loads(answer)["timeline"]["complete"]:
                        break
            yield (
                f"30 days with no summaries, as after an upgrade: each answer within {slowest:.2f} "
                f"s, and all filled in after {time.perf_counter() - began:.0f} s; {cost[0]}"
            )
        for name, view in VIEWS.items():
            with _cold_daemon(config, base) as pid:
                with _cost(pid) as first:
                    size = len(ask(*view))
                with _cost(pid) as second:
                    ask(*view)
            yield f"{name}: first {first[0]}; again {second[0]}; {size / 1e6:.1f} MB sent"
        sizes = [
            sum(path.stat().st_size for path in (folder / "state" / name).iterdir()) / 1e6
            for name in ("summaries", "archive")
        ]
        yield f"summaries take {sizes[0]:.0f} MB beside the archive's {sizes[1]:.0f} MB"

        relay = [sys.executable, "-m", "tools.benchmarks.speed.scripts", broker, "relay", hook.url]
        stack.enter_context(running(relay, folder / "relay.log"))
        stack.enter_context(_cold_daemon(config, base))
        plant = Plant(bench, producer, hook, folder / "state")
        plant.second = END
        plant.catch_up(1000)
        for _ in range(WARM_TRIALS):
            plant.trial()
        delays: dict[bool, list[float]] = {False: [], True: []}
        for viewed in [False, True] * TRIALS:
            done = threading.Event()

            def look(done: threading.Event = done) -> None:
                while not done.is_set():
                    ask(*VIEWS["30 days"])

            viewer = threading.Thread(target=look if viewed else None)
            viewer.start()
            try:
                delays[viewed] += (plant.trial() or ())[:1]
            finally:
                done.set()
                viewer.join()
        for viewed, found in delays.items():
            median, rare = np.quantile(found, [0.5, 0.95]) * 1000
            yield (
                f"message to webhook, with {'30-day views back to back' if viewed else 'no view'}: "
                f"median {median:.0f} ms, 95th percentile {rare:.0f} ms, of {len(found)} alerts"
            )


def store_a_month(bench: Bench, path: Path) -> None:
    config, (tags, values), rng = load_config(path), bench.rows, np.random.default_rng(0)

    def append(first: int, end: int) -> None:
        seconds, count = np.arange(first, end), end - first
        rows = Rows(seconds * SECOND, tuple(tags), values[seconds % MILLION])
        (score, ddcl), alerting = rng.exponential(size=(2, count)), np.zeros(count, bool)
        scores = Scores(rows.time, score, ddcl, alerting, np.zeros(count, np.uint8), model)
        chunks.append(db, rows, scores)

    with writing(config) as db:
        model = registry.active_version(db)
        for day in range(START - 30 * DAY, START, DAY):
            with transaction(db):
                append(day, day + DAY)
            archive.seal_next(config)
        with transaction(db):
            for second in range(START, END):
                append(second, second + 1)
    archive.seal_next(config)


@contextmanager
def _cold_daemon(config: Path, base: str) -> Iterator[int]:
    """It has answered no view yet, and none of its state's files is in the page cache."""
    with running([*NTLSTREAM, "serve", "--config", str(config)], config.with_name("log")) as pid:
        for _ in range(600):
            time.sleep(0.5)
            with suppress(OSError), urlopen(f"{base}/api/plants/delay") as answer:
                if json.load(answer)["model_version"]:
                    break
        os.sync()
        for path in filter(Path.is_file, config.with_name("state").rglob("*")):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        yield pid


@contextmanager
def _cost(pid: int) -> Iterator[list[str]]:
    """Afterwards the list holds the time taken, and how far the daemon's memory rose, in words."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # which resets its peak
    (cpu, megabytes), began, said = used(pid), time.perf_counter(), list[str]()
    yield said
    seconds, status = time.perf_counter() - began, Path(f"/proc/{pid}/status").read_text()
    rise = int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6 - megabytes
    said.append(f"{seconds:.2f} s ({used(pid)[0] - cpu:.2f} of CPU), {rise:.0f} MB")
