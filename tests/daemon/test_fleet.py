"""One process with a folder of plants. The sources are in-process; all else is real."""

import asyncio
import json
import subprocess
import sys
import threading
import time
import urllib.request
from collections import defaultdict, deque
from urllib.error import HTTPError

import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.config.load import load_config
from ntlstream.daemon import serve as app
from ntlstream.daemon.health import alarms
from ntlstream.daemon.plant import keeper, trainer
from ntlstream.errors import UserError
from ntlstream.sources.kafka import client as kafka_client
from ntlstream.sources.source import Batch
from ntlstream.store.history import read_rows
from tests.plants import START, readings, small_plant
from tests.receiver import wait_until
from tools.broker import free_port


class Fleet:
    def __init__(self, folder, receiver):
        self.folder, self.receiver = folder, receiver
        self.waiting = defaultdict(deque)  # by plant: rows, or an exception to raise
        self.url = f"http://127.0.0.1:{free_port()}"
        self._thread = None

    def add(self, name, more="", file=None):
        (self.folder / f"{file or name}.yaml").write_text(
            f"plant: {name}\nperiod: 1s\nhealth: {{no_data_after: 1h}}\n"
            "source: {kafka: {bootstrap_servers: ['127.0.0.1:1'], topics: [t]}, lateness: 0s}\n"
            f"channels: {{ops: {{type: webhook, url: '{self.receiver.url}'}}}}\n{more}"
        )

    def with_console(self):
        (self.folder / "fleet.yaml").write_text(f"http: {{listen: '{self.url[7:]}'}}")

    def config(self, name):
        return load_config(self.folder / f"{name}.yaml")

    def serve(self):
        async def run():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            started.set()
            await app.serve_fleet(self.folder, self._source, False, self._stop)

        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(run(),))
        self._thread.start()
        started.wait()

    def stop(self):
        if self._thread and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    def records(self, name, count=20, after=0):
        """Feeds the plant, and waits for the rows to be in its store."""
        self.waiting[name].append(small_plant(count + 1, 0, START + after * 10**6))
        last, config = START + (after + count - 1) * 10**6, self.config(name)
        wait_until(lambda: last in read_rows(config).time, f"the rows of {name}", 60)

    def told(self, name, state):
        def found():
            sent = self.receiver.accepted
            return [each for each in sent if (each["plant"], each["state"]) == (name, state)]

        (alert,) = wait_until(found, f"{state} of {name}", 60)
        return alert

    def get(self, path):
        try:
            with urllib.request.urlopen(self.url + path) as answer:
                return answer.status, answer.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()

    def _source(self, config, positions):
        return Source(self.waiting[config.plant])


class Source:
    def __init__(self, waiting):
        self._waiting = waiting

    def poll(self, timeout):
        if not self._waiting:
            time.sleep(timeout)
            return Batch([], [], {}, True)
        if isinstance(self._waiting[0], Exception):
            raise self._waiting[0]
        return Batch([readings(self._waiting.popleft())], [], {}, True)

    def committed(self, positions):
        pass

    def close(self):
        pass


@pytest.fixture
def fleet(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(app, "SCAN_SECONDS", 0.1)
    monkeypatch.setattr(alarms, "LASTS_SECONDS", 0.2)
    monkeypatch.setattr(keeper, "STEADY_SECONDS", 0.2)
    fleet = Fleet(tmp_path, receiver)
    yield fleet
    fleet.stop()


def test_each_trouble_is_told_and_stops_no_other_plant(fleet):
    fleet.with_console()
    for name in ("sound", "damaged", "crashing"):
        fleet.add(name)
    fleet.add("mistyped", "retension: 30d")
    fleet.add("sound", file="twin")
    (fleet.folder / "garbage.yaml").write_bytes(b"\xff{[")
    database = fleet.config("damaged").state_dir / "state.db"
    database.parent.mkdir(parents=True)
    database.write_bytes(b"x" * 5000)
    fleet.waiting["crashing"].append(KeyError("a secret"))
    fleet.serve()

    fleet.records("sound")
    causes = {"damaged": "state.db", "crashing": "KeyError", "mistyped": "did you mean retention"}
    fired = {name: fleet.told(name, "firing") for name in causes}
    for name, cause in causes.items():
        assert (fired[name]["kind"], cause in fired[name]["summary"]) == ("stalled", True)
    assert "a secret" not in json.dumps(fired)
    seen = {each["plant"]: each["status"] for each in json.loads(fleet.get("/api/plants")[1])}
    failed = dict.fromkeys([*causes, "garbage.yaml", "twin.yaml"], "failed")
    assert seen == {"sound": "no_model", **failed}
    assert [fleet.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    assert fleet.get("/api/plants/damaged/alerts")[0] == 503
    metrics = fleet.get("/metrics")[1]
    assert 'ntlstream_status{plant="damaged",status="failed"} 1' in metrics
    assert 'ntlstream_rows_total{plant="sound",status="no_model"} 20' in metrics

    database.unlink()
    fleet.waiting["crashing"].clear()
    fleet.add("mistyped")
    for name in causes:
        fleet.records(name)
        assert fleet.told(name, "resolved")["id"] == fired[name]["id"]
    assert "sound" not in {each["plant"] for each in fleet.receiver.accepted}


def test_files_come_change_and_go_with_no_fleet_file(fleet):
    def status():
        done = CliRunner().invoke(main, ["status", "--config", str(fleet.folder), "--json"])
        return {each["plant"]: each["status"] for each in map(json.loads, done.stdout.splitlines())}

    fleet.add("a")
    fleet.add("b")
    fleet.serve()
    wait_until((fleet.folder / "state/plants/b/state.db").exists, "the start")
    fleet.records("a", 10)
    fleet.records("b", 30)
    fleet.add("c")
    fleet.records("c", 5)
    assert [len(read_rows(fleet.config(name))) for name in "abc"] == [10, 30, 5]

    a = fleet.config("a")
    fleet.add("a", "retension: 30d")  # it runs on with what it had
    wait_until(lambda: "a.yaml" in status(), "the bad edit")
    fleet.waiting["a"].append(small_plant(5, 0, START + 11 * 10**6))
    wait_until(lambda: len(read_rows(a)) == 15, "more rows")

    (fleet.folder / "b.yaml").rename(fleet.folder / ".b.yaml")
    command = ["status", "--config", str(fleet.folder / ".b.yaml")]
    wait_until(lambda: "not running" in CliRunner().invoke(main, command).stdout, "its end")
    assert status()["c"] != "stopped"
    assert not fleet.receiver.accepted


def test_a_start_that_hangs_is_told_though_the_alarms_folder_hangs_too(fleet, monkeypatch):
    def hanging(function):
        return lambda *arguments: mounted.wait(120) and function(*arguments)

    mounted = threading.Event()
    monkeypatch.setattr(keeper, "STARTING_SECONDS", 0.1)
    monkeypatch.setattr(alarms, "DISK_SECONDS", 0.1)
    monkeypatch.setattr(keeper, "RunningPlant", hanging(keeper.RunningPlant))
    monkeypatch.setattr(alarms.Alarms, "_stored", hanging(alarms.Alarms._stored))
    fleet.add("a")
    fleet.serve()
    try:
        fired = fleet.told("a", "firing")
    finally:
        mounted.set()
    assert "does not finish starting" in fired["summary"]
    assert fleet.told("a", "resolved")["id"] == fired["id"]


def test_one_plant_at_a_time_is_trained(fleet, monkeypatch):
    running, most = set(), {}

    async def train(self, cause):
        running.add(self)
        await asyncio.sleep(0.3)
        most[self] = len(running)
        running.remove(self)
        return 1, "Error: not today"

    monkeypatch.setattr(trainer.Trainer, "_run_train", train)
    for name in "abc":
        fleet.add(name, "training: {min_history: 1s}")
        fleet.waiting[name].append(small_plant(500, 0))
    fleet.serve()
    wait_until(lambda: len(most) == 3, "three trainings")
    assert set(most.values()) == {1}


def test_the_daemon_imports_no_torch_of_its_own():
    code = "import sys, ntlstream.daemon.serve; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_group_that_never_reaches_kafka_tells_the_channels(fleet, monkeypatch):
    monkeypatch.setattr(kafka_client, "CONNECT_SECONDS", 0.3)
    (fleet.folder / "shared").mkdir()
    group = {"bootstrap_servers": [f"127.0.0.1:{free_port()}"], "shared_dir": "shared"}
    (fleet.folder / "fleet.yaml").write_text(json.dumps({"group": group}))
    fleet.add("a")
    fleet.serve()
    assert "Cannot use the Kafka broker" in fleet.told("a", "firing")["summary"]


def test_a_worker_of_a_group_cannot_be_a_shadow(tmp_path):
    group = "group: {bootstrap_servers: ['127.0.0.1:1'], shared_dir: shared}"
    (tmp_path / "fleet.yaml").write_text(group)
    with pytest.raises(UserError, match="notify nobody"):
        asyncio.run(app.serve_fleet(tmp_path, None, shadow=True))
