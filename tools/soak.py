"""Runs the daemon over a month at 1 Hz, and fails if it grows or stops detecting.

    python -m tools.soak

The daemon is the real command, with a real broker, a webhook and a console that is being scraped.
Retraining, sealing and retention go by event time, so a day is fed at full speed, and the next
waits until the daemon has stored it and finished any training. Linux only: it reads /proc.
"""

import argparse
import json
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from ntlstream.config.load import load_config
from ntlstream.sources.kafka.publish import publish
from ntlstream.sources.recording import Recording
from ntlstream.sources.simulator import START, TAGS, simulate
from ntlstream.store import registry
from ntlstream.store.database import reading
from ntlstream.times import DAY, SECOND
from tools.broker import Broker, free_port

WATCHED = ("FIT101", "LIT101", "MV101", "P101", "FIT201", "AIT202", "MV201", "LIT301")
RETRAIN_DAYS, RETENTION_DAYS, ATTACK_DAYS = 2, 7, 5
MOST_MODELS = registry.KEPT_NEWEST + registry.KEPT_ACTIVE
MEMORY_GROWTH = 1.0  # MB a day
PATIENCE_SECONDS = 1_800

_SETTINGS = """\
plant: soak
period: 1s
retention: {retention}d
source: {{kafka: {{bootstrap_servers: ["{broker}"], topics: [soak]}}, lateness: 0s}}
training: {{retrain_every: {retrain}d, window: {retrain}d, min_history: 23h, time_limit: 10s}}
channels: {{ops: {{type: webhook, url: "http://127.0.0.1:{webhook}/"}}}}
health: {{no_data_after: 1h}}
http: {{listen: "127.0.0.1:{console}"}}
"""
_HEADINGS = (
    *(
        "Day",
        "Trainings",
        "Alerts that day",
        "Memory, MB",
        "Threads",
        "Descriptors",
        "`state.db`, MB",
    ),
    *("Archive files", "Archive, MB", "Models", "Models, MB"),
)


@dataclass(frozen=True)
class Sample:
    """The daemon and its folder at the end of a day."""

    day: int
    trainings: int
    alerts: int
    memory: float
    threads: int
    descriptors: int
    database: float
    archive_files: int
    archive: float
    models: int
    models_size: float


def faults(samples: Sequence[Sample]) -> list[str]:
    """The first third is for warming up. The last third is compared with the second."""
    third, last = len(samples) // 3, samples[-1]
    before, after = samples[third:-third], samples[-third:]
    found = []
    if (growth := memory_growth(samples)) > MEMORY_GROWTH:
        found.append(f"Memory grows by {growth:.1f} MB a day.")
    for name, spare in (("threads", 1), ("descriptors", 1), ("database", 5)):
        earlier = max(getattr(each, name) for each in before)
        if (later := np.median([getattr(each, name) for each in after])) > earlier + spare:
            found.append(f"Growth in {name}: from at most {earlier:g} to {later:g}.")
    for each in samples:
        # The newest day is not sealed yet, and a file is deleted a day after it expires.
        if not min(each.day - 2, RETENTION_DAYS) <= each.archive_files <= RETENTION_DAYS + 1:
            found.append(f"Day {each.day} has {each.archive_files} archive files.")
        if each.models > MOST_MODELS:
            found.append(f"Day {each.day} has {each.models} models.")
    if last.trainings < last.day // (RETRAIN_DAYS + 1):
        found.append(f"Only {last.trainings} trainings finished.")
    attacked = samples[ATTACK_DAYS - 1 :: ATTACK_DAYS]
    for each in attacked:  # a daemon that has stopped detecting does not grow either
        if each.alerts < max(attacked[0].alerts / 2, 1):
            found.append(f"The attacks of day {each.day} raised only {each.alerts} alerts.")
    return found


def memory_growth(samples: Sequence[Sample]) -> float:
    """In MB a day: the slope of a line through all but the first third."""
    warm = samples[len(samples) // 3 :]
    return float(np.polyfit([each.day for each in warm], [each.memory for each in warm], 1)[0])


class _Webhook(BaseHTTPRequestHandler):
    alerts: set[str] = set()

    def do_POST(self) -> None:
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if notice["kind"] == "anomaly":
            self.alerts.add(notice["id"])
        self.send_response_only(204)
        self.end_headers()


class _Daemon:
    def __init__(self, folder: Path) -> None:
        self.config, self._log = load_config(folder / "plant.yaml"), folder / "serve.log"
        with self._log.open("w") as log:
            command = [sys.executable, "-m", "ntlstream", "serve"]
            self.process = subprocess.Popen(command, cwd=folder, stderr=log)

    def wait(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            broken = self.process.poll() is not None or self.logged("training failed")
            if broken or time.monotonic() > deadline:
                sys.exit(f"Gave up waiting for {what}:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.5)

    def logged(self, *events: str) -> int:
        lines = self._log.read_text().split("\n")[:-1]
        return sum(json.loads(line)["event"] in events for line in lines if line.startswith("{"))

    def get(self, path: str) -> str:
        connection = HTTPConnection(*self.config.http.address, timeout=120)
        connection.request("GET", path)
        with connection.getresponse() as response:
            text = response.read().decode()
        connection.close()
        if response.status != 200:
            sys.exit(f"{path} answered {response.status}: {text}")
        return text

    def rows(self) -> float:
        families = text_string_to_metric_families(self.get("/metrics"))
        return sum(s.value for f in families for s in f.samples if s.name == "ntlstream_rows_total")

    def trainings(self) -> int:
        return self.logged("model promoted", "model refused by the gate")

    def has_processed(self, days: int) -> bool:
        """The newest row stays open until a later one comes."""
        if self.rows() < days * DAY // SECOND - 1 or self.logged("training") > self.trainings():
            return False
        with reading(self.config) as db:
            trained_to = [entry.newest_tick or 0 for entry in registry.entries(db)]
        due = max(trained_to, default=0) + RETRAIN_DAYS * DAY <= START + days * DAY - 2 * SECOND
        return not due and bool(self.logged("model taken up"))

    def sample(self, day: int, earlier_alerts: int) -> Sample:
        """The least of several readings, since a request or a checkup holds files for a moment."""
        process, state, readings = Path(f"/proc/{self.process.pid}"), self.config.state_dir, []
        for _ in range(5):
            time.sleep(0.3)
            pages = int((process / "statm").read_text().split()[1])
            readings.append([pages, *(len(list((process / n).iterdir())) for n in ("task", "fd"))])
        pages, threads, descriptors = np.min(readings, axis=0).tolist()
        return Sample(
            day,
            self.trainings(),
            len(_Webhook.alerts) - earlier_alerts,
            pages * resource.getpagesize() / 1e6,
            threads,
            descriptors,
            _megabytes(state, "state.db*"),
            len(list(state.glob("archive/*.parquet"))),
            _megabytes(state, "archive/*"),
            len(list(state.glob("models/*"))),
            _megabytes(state, "models/*/*"),
        )


def _megabytes(folder: Path, pattern: str) -> float:
    return sum(path.stat().st_size for path in folder.glob(pattern)) / 1e6


def _day(number: int) -> Recording:
    attacks, start = number % ATTACK_DAYS == 0, START + (number - 1) * DAY
    day = simulate(86_400, seed=number, period=SECOND, attacks=attacks, start=start).recording
    columns = [list(TAGS).index(tag) for tag in WATCHED]
    return Recording(day.time, WATCHED, day.values[:, columns], day.labels)


def soak(days: int) -> Iterator[Sample]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")))
        broker = stack.enter_context(Broker(folder, free_port()))
        webhook = stack.enter_context(HTTPServer(("127.0.0.1", 0), _Webhook))
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        stack.callback(webhook.shutdown)
        (folder / "plant.yaml").write_text(
            _SETTINGS.format(
                retention=RETENTION_DAYS,
                retrain=RETRAIN_DAYS,
                broker=broker.address,
                webhook=webhook.server_port,
                console=free_port(),
            )
        )
        daemon = _Daemon(folder)
        stack.enter_context(daemon.process)
        stack.callback(daemon.process.terminate)
        daemon.wait(lambda: daemon.logged("console listening"), "the daemon to start")
        assert daemon.config.source
        for day in range(1, days + 1):
            earlier_alerts = len(_Webhook.alerts)
            publish(_day(day), daemon.config.source, None, lambda _: None)
            daemon.wait(partial(daemon.has_processed, day), f"day {day}")
            for page in ("alerts", "scores", "models"):
                daemon.get(f"/api/plants/soak/{page}")
            yield daemon.sample(day, earlier_alerts)


def _line(cells: Sequence[object]) -> str:
    return "| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30, choices=range(9, 366), metavar="9..365")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    samples = []
    for sample in soak(parser.parse_args().days):
        print(_line(astuple(sample)), file=sys.stderr)
        samples.append(sample)
    print(_line(_HEADINGS), "|---" * len(_HEADINGS) + "|", sep="\n")
    for sample in samples:
        if sample.day % 5 == 0 or sample in (samples[0], samples[-1]):
            print(_line(astuple(sample)))
    used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    minutes = sum(each.ru_utime + each.ru_stime for each in used) / 60
    print(f"\nAfter day {len(samples) // 3}, memory grew by {memory_growth(samples):.2f} MB a day.")
    print(f"The run took {minutes:.1f} minutes of processor time.")
    sys.exit("\n".join(faults(samples)) or None)


if __name__ == "__main__":
    main()
