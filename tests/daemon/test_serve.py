"""The daemon with a folder of plants, or with one. The sources are fakes; all else is real."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest
from click.testing import CliRunner
from structlog.contextvars import merge_contextvars
from structlog.testing import capture_logs

from ntlstream.cli.main import main
from ntlstream.daemon.folder import PlantFile
from ntlstream.daemon.health.down_alerts import DownAlerts
from ntlstream.daemon.plant import supervisor, trainer
from ntlstream.daemon.serve import serve
from ntlstream.errors import UserError
from ntlstream.sources.kafka import client
from ntlstream.sources.source import Batch
from ntlstream.store.history import read_rows
from ntlstream.store.locks import is_served
from tests.daemon.fleet import Source
from tests.plants import START, small_plant
from tests.receiver import wait_until
from tools.broker import free_port


def test_a_fleets_open_folder_is_closed_with_the_plants_that_have_left(fleet):
    state = fleet.folder / "state"
    (state / "plants" / "gone").mkdir(parents=True)
    for folder in (state, state / "plants"):
        folder.chmod(0o755)
    fleet.add("sound")
    fleet.serve()
    fleet.records("sound")
    assert [folder.stat().st_mode & 0o777 for folder in (state, state / "plants")] == [0o700] * 2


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
    monkeypatch.setattr(supervisor, "RunningPlant", hanging(supervisor.RunningPlant))
    monkeypatch.setattr(DownAlerts, "_stored", hanging(DownAlerts._stored))
    fleet.add("a")
    fleet.serve()
    try:
        wait_until(lambda: fleet.clock.skip(10) or fleet.receiver.accepted, "the alert", 60)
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
    monkeypatch.setattr(client, "CONNECT_SECONDS", 0.3)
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
        asyncio.run(serve(tmp_path, None, shadow=True))


def single(fleet, more=""):
    fleet.add("a", more)
    return PlantFile(fleet.folder / "a.yaml", fleet.config("a"))


async def test_a_single_plants_failure_ends_the_daemon_and_frees_its_folder(fleet):
    plant = single(fleet)
    with pytest.raises(KeyError, match="a bug"):
        await serve(plant, lambda *_: Source([KeyError("a bug")]), stop=asyncio.Event())
    assert not is_served(plant.config)


async def test_a_single_plant_ends_with_its_source_and_logs_as_one_plant(fleet):
    class Finished(Source):
        def poll(self, timeout):
            return Batch([], [], {}, True, finished=True)

    with capture_logs([merge_contextvars]) as logs:
        assert await serve(single(fleet), lambda *_: Finished([]), stop=asyncio.Event())
    events = [log["event"] for log in logs if not log["event"].startswith("no model")]
    assert (events, {log["plant"] for log in logs}) == (["starting", "status", "stopped"], {"a"})


async def test_a_single_plants_console_answers_for_it_from_the_first(fleet):
    plant, stop = single(fleet, f"http: {{listen: '{fleet.url[7:]}'}}"), asyncio.Event()
    running = asyncio.create_task(serve(plant, lambda *_: Source([]), stop=stop))
    await asyncio.sleep(0)  # it has taken the port
    assert await asyncio.to_thread(fleet.get, "/api/plants/a/alerts") == (200, "[]")
    assert "plant_failures" not in (await asyncio.to_thread(fleet.get, "/metrics"))[1]
    stop.set()
    assert await running is False
