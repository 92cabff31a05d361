"""The console's History over 30 days of 50 tags at 1 Hz, asked of a real daemon.

The days are the same million rows over again, with made-up scores. Today's are stored as a live
plant stores them at worst, a chunk a row, and end just before a summary would take them in.
"""

import json
import math
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np

from ntlstream.config.load import load_config
from ntlstream.console.history.background import catch_up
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


@dataclass(frozen=True)
class _Daemon:
    pid: int
    url: str
    state: Path
    tags: list[str]
    at_rest: float  # resident megabytes before any view

    def ask(self, path: str, query: dict[str, str]) -> bytes:
        asked = urlencode({"tag": self.tags, **query}, doseq=True)
        with urlopen(f"{self.url}/{path}?{asked}") as answer:
            return bytes(answer.read())

    def timed(self, path: str, query: dict[str, str]) -> tuple[str, bytes]:
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")  # which resets its peak memory
        cpu, began = used(self.pid)[0], time.perf_counter()
        answer = self.ask(path, query)
        seconds, cpu = time.perf_counter() - began, used(self.pid)[0] - cpu
        (peak,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        rise = int(peak) * 1024 / 1e6 - self.at_rest
        return f"{seconds:.2f} s ({cpu:.2f} of CPU), {rise:.0f} MB above rest", answer

    def leave_the_page_cache(self) -> None:
        """The archive and the summaries do. The daemon keeps the database there itself."""
        for path in self.state.glob("*/*.*"):
            with path.open("rb") as file:
                os.fsync(file)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def of_a_month(bench: Bench) -> Iterator[str]:
    folder, port = bench.folder(), free_port()
    config, state = folder / "delay.yaml", folder / "state"
    url = f"http://127.0.0.1:{port}/api/plants/delay"
    with ExitStack() as stack:
        hook = stack.enter_context(webhook())
        broker, producer = stack.enter_context(bench.kafka(["delay", "relay"]))
        more = f"http: {{listen: '127.0.0.1:{port}'}}\ntraining: {{retrain_every: never}}\n"
        bench.plant(config, state, broker, more + hook.setting)
        store_a_month(bench, config)
        began = time.process_time()
        catch_up(load_config(config), math.inf)
        made, archived = (
            sum(path.stat().st_size for path in (state / name).iterdir()) / 1e6
            for name in ("summaries", "archive")
        )
        yield (
            f"summaries: {time.process_time() - began:.0f} s of CPU to make; {made:.0f} MB beside "
            f"the archive's {archived:.0f} MB"
        )

        relay = [sys.executable, "-m", "tools.benchmarks.speed.scripts", broker, "relay", hook.url]
        stack.enter_context(running(relay, folder / "relay.log"))
        serve = [*NTLSTREAM, "serve", "--config", str(config)]
        pid = stack.enter_context(running(serve, folder / "log"))
        _wait_for_a_model(url)
        daemon = _Daemon(pid, url, state, bench.rows[0], used(pid)[1])
        for name, view in VIEWS.items():
            daemon.leave_the_page_cache()
            (first, answer), (again, _) = daemon.timed(*view), daemon.timed(*view)
            yield f"{name}, {len(answer) / 1e6:.1f} MB: cold {first}; again {again}"
        yield from _delays(daemon, Plant(bench, producer, hook, state))
        yield from _after_an_upgrade(replace(daemon, at_rest=used(pid)[1]))


def _delays(daemon: _Daemon, plant: Plant) -> Iterator[str]:
    def look(done: threading.Event) -> None:
        while not done.is_set():
            daemon.ask(*VIEWS["30 days"])

    plant.second = END
    plant.catch_up(1000)
    for _ in range(WARM_TRIALS):
        plant.trial()
    delays: dict[bool, list[float]] = {False: [], True: []}
    for viewed in [False, True] * TRIALS:
        viewer = threading.Thread(target=look if viewed else None, args=[done := threading.Event()])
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


def _after_an_upgrade(daemon: _Daemon) -> Iterator[str]:
    shutil.rmtree(daemon.state / "summaries")
    daemon.leave_the_page_cache()
    times, (first, answer) = [time.perf_counter()], daemon.timed(*VIEWS["30 days"])
    yield f"30 days with no summaries, as after an upgrade: first answer {first}"
    times.append(time.perf_counter())
    while not json.loads(answer)["timeline"]["complete"]:
        answer = daemon.ask(*VIEWS["30 days"])
        times.append(time.perf_counter())
    yield f"whole after {times[-1] - times[0]:.0f} s; slowest answer {max(np.diff(times)):.2f} s"


def store_a_month(bench: Bench, path: Path) -> None:
    config, (tags, values), rng = load_config(path), bench.rows, np.random.default_rng(0)

    def append(first: int, end: int) -> None:
        seconds, count = np.arange(first, end), end - first
        rows = Rows(seconds * SECOND, tuple(tags), values[seconds % MILLION])
        (score, ddcl), alerting = rng.exponential(size=(2, count)), np.zeros(count, bool)
        scores = Scores(rows.time, score, ddcl, alerting, np.zeros(count, np.uint8), model)
        chunks.append(db, chunks.pack(rows, scores))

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


def _wait_for_a_model(url: str) -> None:
    for _ in range(600):
        time.sleep(0.5)
        with suppress(OSError), urlopen(url) as answer:
            if json.load(answer)["model_version"]:
                return
    raise RuntimeError("The daemon does not take up its model.")
