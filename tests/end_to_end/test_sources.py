"""`serve` on MQTT and OPC UA. `python -m tools.sources kills` is the long form."""

import json
from contextlib import closing

import pytest

from ntlstream.config.load import load_config
from ntlstream.store.alerts import list_alerts
from ntlstream.store.history import read_scores
from tests.commands import commands
from tests.messages import T0
from tests.plant_servers import mosquitto, running
from tests.plants import small_plant
from tests.stored import activate
from tools.faults.daemon import Daemon
from tools.sources import kills
from tools.sources.mqtt import Publisher
from tools.sources.opcua import OpcUaServer


@pytest.mark.parametrize(
    ("kind", "victims"),
    [
        ("mqtt", ["daemon", "server", "daemon"]),
        ("asyncua", ["daemon", "server"]),
        ("node-opcua", ["daemon"]),
    ],
)
def test_a_recording_equals_its_backtest_despite_kills(tmp_path, small_bundle, kind, victims):
    own = tmp_path / kind
    feed = kills.MqttFeed(own) if kind == "mqtt" else kills.OpcUaFeed(OpcUaServer(kind, own))
    path = kills.write_settings(tmp_path, feed.source)
    activate(load_config(path), small_bundle)
    recording = small_plant(600, 1)
    recording.values[250:330, 2] += 3
    with running(feed.server):
        kills.play(path, feed, recording, victims)
    assert list(kills.differences(path, recording)) == []
    if kind != "mqtt":  # a killed broker may own up to a loss
        assert not any(each.is_health for each in list_alerts(load_config(path)))


def test_a_folder_of_plants_is_served_backed_up_and_restored(tmp_path):
    def send(numbers):
        with closing(Publisher(broker.port)) as publisher:
            row = [{"time": T0 + n, "a": n} for n in numbers]
            publisher.publish(("plant/line", json.dumps(each).encode()) for each in row)

    def serve(numbers, then_lose_the_broker=False):
        daemon = Daemon(folder)
        try:
            daemon.wait(lambda: len(daemon.logged("subscribed")) == 2, "both plants")
            send(numbers)
            stored = [load_config(path) for path in paths]
            daemon.wait(lambda: all(len(read_scores(c)) >= numbers[-1] for c in stored), "rows")
            if then_lose_the_broker:
                broker.kill()
                daemon.wait(lambda: "MQTT broker" in run("status"), "the trouble in `status`")
            daemon.stop()
        finally:
            daemon.kill()

    folder = tmp_path / "plants"
    with mosquitto(tmp_path) as broker:
        source = {"mqtt": {"host": "127.0.0.1", "port": broker.port, "topics": ["plant/#"]}}
        paths = [
            kills.write_settings(folder, source, plant=name).rename(folder / f"{name}.yaml")
            for name in "ab"
        ]
        run = commands(paths[0])
        serve(range(10))
        run("backup", "--out", tmp_path / "backup")
        serve(range(10, 20))
        run("restore", tmp_path / "backup")
        assert len(read_scores(load_config(paths[0]))) < 11
        serve(range(20, 30), then_lose_the_broker=True)
    assert [list_alerts(load_config(path)) for path in paths] == [[], []]
