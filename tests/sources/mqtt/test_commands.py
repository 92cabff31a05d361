"""`init` and `check` against Mosquitto, and the settings that are refused."""

import itertools
import json
import threading
from contextlib import closing, contextmanager

import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.config.load import load_config
from ntlstream.daemon.folder import Folder
from ntlstream.errors import UserError
from ntlstream.sources.sample import Listening
from tests.commands import commands
from tests.inbox_reader import Reader
from tests.messages import T0
from tests.plant_servers import mosquitto
from tools.sources.mqtt import Publisher


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.setattr(Listening, "is_over", lambda self, began, enough: enough)
    with mosquitto(tmp_path) as broker:
        yield broker


@contextmanager
def publishing(broker, messages_of):
    def run():
        with closing(Publisher(broker.port)) as publisher:
            for number in itertools.takewhile(lambda _: not done.wait(0.03), itertools.count()):
                publisher.publish((t, json.dumps(m).encode()) for t, m in messages_of(number))

    done = threading.Event()
    (thread := threading.Thread(target=run)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def init(folder, broker):
    options = ["--mqtt", f"127.0.0.1:{broker.port}", "--topic", "plant/#"]
    result = CliRunner().invoke(main, ["init", *options, "--out", str(folder / "plant.yaml")])
    assert result.exit_code == 0, result.output
    return load_config(folder / "plant.yaml")


@pytest.mark.parametrize(
    ("messages_of", "payload", "tags"),
    [
        (lambda n: [("plant/line", {"time": T0 + n, "a": n})], "json", ["a"]),
        (lambda n: [("plant/line", {"a": n})], "json", ["a"]),
        (lambda n: [("plant/in/a", n), ("plant/in/b", True)], "value", ["a", "b"]),
        (lambda n: [("plant/1/a", n), ("plant/2/a", 0)], "value", ["plant/1/a", "plant/2/a"]),
        (
            lambda n: [(f"plant/{pump}", {"ts": T0 + n, "rpm": n}) for pump in "pq"],
            "json",
            ["plant/p/rpm", "plant/q/rpm"],
        ),
    ],
)
def test_what_init_writes_passes_the_check(tmp_path, broker, messages_of, payload, tags):
    with publishing(broker, messages_of):
        config = init(tmp_path, broker)
        shown = commands(tmp_path / "plant.yaml")("check")
    assert (config.plant, config.source.payload.format) == ("plant", payload)
    assert all(f"  {tag} = " in shown for tag in tags)
    assert not config.state_dir.exists()
    text = shown + (tmp_path / "plant.yaml").read_text()
    assert not any(word in text.lower() for word in ("kafka", "offset", "partition"))


def test_check_leaves_the_daemons_session_alone_and_names_mixed_devices(tmp_path, broker):
    own = {"host": "127.0.0.1", "port": broker.port, "topics": "plant/#", "client_id": "ours"}
    with (reader := Reader(tmp_path, {"mqtt": own})).open():
        pass

    def devices(n):
        return [("plant/p", {"time": T0 + n, "a": n}), ("plant/q", {"time": T0 + n, "a": 1000})]

    with publishing(broker, devices):
        result = CliRunner().invoke(main, ["check", "--config", str(reader.path)])
    assert "Problem: several topics bring a" in result.stdout
    with reader.open():
        reader.until_value("a", 3)
    assert (reader.values("a")[:4], reader.losses) == ([0, 1, 2, 3], [])
    assert "plant/p and plant/q both bring" in reader.rejections[0].detail


def write(path, source, plant="p"):
    path.write_text(f"plant: {plant}\nperiod: 1s\nsource: {source}")
    return path


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("{payload: json}", "exactly one of"),
        ("{mqtt: {host: 'mqtt://u:secret@h:1', topics: a}}", "name or address alone"),
        ("{mqtt: {host: h, topics: ['a/#/b']}}", "is no topic"),
        ("{mqtt: {host: h, topics: ['a/#', a]}}", "twice"),
        ("{mqtt: {host: h, topics: [a/+, +/b]}}", "twice"),
        ("{mqtt: {host: h, topics: [$share/g/a]}}", "only some messages"),
        ("{mqtt: {host: h, topics: a, rebirth: true}}", "needs payload: sparkplug"),
        ("{opcua: {url: 'opc.tcp://u:secret@h', folder: F}}", "goes under username"),
        ("{opcua: {url: 'opc.tcp://h'}}", "folder or nodes"),
        ("{opcua: {url: 'opc.tcp://h', nodes: [LT101]}}", "is no id"),
    ],
)
def test_mistakes_in_the_settings_are_named(tmp_path, source, said):
    with pytest.raises(UserError, match=said) as raised:
        load_config(write(tmp_path / "p.yaml", source))
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "source", ["{mqtt: {host: h, topics: [a/+, a]}}", "{opcua: {url: 'opc.tcp://h', folder: F}}"]
)
def test_a_group_and_replay_refuse_a_source_that_is_not_kafka(tmp_path, source):
    path = write(tmp_path / "p.yaml", source)
    assert "only to Kafka" in commands(path)("replay", "a.csv", status=1)
    (tmp_path / "fleet.yaml").write_text("group: {bootstrap_servers: 'h:1', shared_dir: shared}")
    with pytest.raises(UserError, match="a group cannot run"):
        load_config(path)


def test_two_plants_of_a_folder_cannot_share_a_session(tmp_path):
    for name, client in zip("abc", "xxy", strict=True):
        source = f"{{mqtt: {{host: h, topics: t, client_id: {client}}}}}\nstate_dir: {name}"
        write(tmp_path / f"{name}.yaml", source, name)
    (folder := Folder(tmp_path, None)).scan()
    assert list(folder.plants) == ["a", "c"]
    assert "a.yaml has the same client_id" in folder.broken[0].cause
