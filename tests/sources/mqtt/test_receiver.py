"""The MQTT source against Mosquitto."""

import asyncio
import json
import math
import shutil
import socket
import subprocess
import threading
import time
from contextlib import closing
from functools import partial

import pytest

from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.worker import Worker
from ntlstream.errors import UserError
from ntlstream.records import Idle
from ntlstream.sources.inbox.log import Inbox
from ntlstream.sources.live import opener
from ntlstream.sources.mqtt import connection
from ntlstream.sources.payloads.sparkplug_metrics import payload_class
from ntlstream.store import history, registry
from tests.commands import commands
from tests.inbox_reader import Reader
from tests.messages import SHAPES, T0, TRUTH, sparkplug
from tests.peers import installed
from tests.plant_servers import mosquitto
from tests.receiver import wait_until
from tools.broker import free_port
from tools.fast_clock import FastClock
from tools.sources.kills import received
from tools.sources.mqtt import Publisher


@pytest.fixture
def broker(tmp_path):
    with mosquitto(tmp_path) as broker:
        yield broker


def source(broker, payload="json", **more):
    own = {"host": "127.0.0.1", "port": broker.port, "topics": ["plant/#"]}
    return {"mqtt": own | more, "payload": payload}


def publish(broker, messages, **how):
    with closing(Publisher(broker.port)) as publisher:
        publisher.publish(messages, **how)


def rows(numbers, topic="plant/line", padding=""):
    return [(topic, (json.dumps({"time": T0 + n, "a": n}) + padding).encode()) for n in numbers]


def bare(*values):
    return [("plant/a", str(value).encode()) for value in values]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_format_is_read(tmp_path, broker, shape):
    more, messages = SHAPES[shape]
    reader = Reader(tmp_path, source(broker, {"format": shape, **more}, topics="#"))
    with reader.open():
        publish(broker, [((each.key or b"plant").decode(), each.value) for each in messages])
        reader.until(lambda: (1000 * TRUTH[-1][0], "P101", 0) in reader.readings)
    assert [r for r in reader.readings if r[1] == "LT101"] == [
        (1000 * stamp, "LT101", level) for stamp, level, _ in TRUTH
    ]
    assert not reader.rejections


def test_a_bare_value_is_named_by_its_topic_and_stamped_as_it_arrives(tmp_path, broker):
    with Reader(tmp_path, source(broker, "value")).open() as reader:
        before = time.time()
        publish(broker, bare(" 3.5\n", "ON", '"off"', "", "unavailable", '{"a": 1}', 7))
        reader.until_value("plant/a", 7)
    assert reader.values("plant/a") == [3.5, 1, 0, -math.inf, 7]
    assert all(before - 1 < stamp / 1000 <= time.time() for stamp, _, _ in reader.readings)
    assert [each.sample for each in reader.rejections] == [b'{"a": 1}']


@pytest.mark.parametrize("modern", [True, False])
def test_what_was_stored_but_not_acknowledged_is_not_stored_again(
    tmp_path, broker, monkeypatch, modern
):
    """As after a kill between the two. Equal bare values can be told apart only by their ids."""
    if not modern:
        real = connection.Connection.__init__
        monkeypatch.setattr(
            connection.Connection, "__init__", lambda *given, modern: real(*given, modern=False)
        )
    reader = Reader(tmp_path, source(broker, "value"))
    with monkeypatch.context() as patch:
        patch.setattr(connection.Connection, "acknowledge", lambda *_: None)
        with reader.open():
            publish(broker, bare(1, 1, 1))
            reader.until(lambda: len(reader.readings) == 3)
    publish(broker, bare(1, 1, 2))
    with reader.open():
        reader.until_value("plant/a", 2)
    assert reader.values("plant/a") == [1, 1, 1, 1, 1, 2]


def test_nothing_is_acknowledged_that_the_disk_did_not_take(tmp_path, broker, monkeypatch):
    def fail(*_):
        raise UserError("The disk is full.")

    with Reader(tmp_path, source(broker)).open() as reader:
        with monkeypatch.context() as patch:
            patch.setattr(Inbox, "append", fail)
            publish(broker, rows(range(5)))
            reader.until(lambda: "The disk is full" in (reader.batch.trouble or ""))
        reader.until(lambda: len(reader.readings) == 5 and not reader.batch.trouble)
    assert (reader.values("a"), reader.losses) == ([0, 1, 2, 3, 4], [])


def test_it_receives_unpolled_until_full_and_then_leaves_the_rest_with_the_broker(tmp_path, broker):
    reader = Reader(tmp_path, source(broker) | {"inbox_size": "10MB"})
    folder = reader.config.state_dir / "inbox" / "mqtt"
    with reader.open():
        publish(broker, rows(range(130), padding=" " * 100_000))
        wait_until(lambda: "is full" in (reader.source._receiver.problem or ""), "a full inbox")
        assert 9e6 < sum(path.stat().st_size for path in folder.iterdir()) <= 10e6
        reader.until_value("a", 129)
        reader.until(lambda: len(list(folder.iterdir())) == 1)
    assert (reader.values("a"), reader.losses) == (list(range(130)), [])


def test_the_pipeline_is_woken_by_the_last_message_too(tmp_path, broker):
    reader, ends = Reader(tmp_path, source(broker)), []
    with reader.open():
        receiver = reader.source._receiver
        object.__setattr__(receiver.stored, "wake", lambda: ends.append(receiver.inbox.end))
        for number in range(5):
            publish(broker, rows([number]))
        reader.until_value("a", 4)
        wait_until(lambda: receiver.inbox.end in ends, "the last call", 60)


def test_messages_that_the_brokers_queue_dropped_are_a_loss(tmp_path):
    with mosquitto(tmp_path, "max_queued_messages 30") as broker:
        with (reader := Reader(tmp_path, source(broker))).open():
            pass
        publish(broker, rows(range(100)))
        with reader.open():
            reader.until_value("a", 29)
            publish(broker, rows([100]))
            reader.until_value("a", 100)
    (loss,) = reader.losses
    assert f"dropped at least {101 - len(reader.readings)} messages" in loss


def test_a_broker_that_lost_the_session_is_a_loss_and_is_subscribed_to_again(tmp_path, broker):
    with Reader(tmp_path, source(broker)).open() as reader:
        broker.kill()
        reader.until(lambda: "nothing listens there" in (reader.batch.trouble or ""))
        assert not reader.batch.caught_up
        broker.start()
        reader.until(lambda: reader.batch.caught_up)
        publish(broker, rows([1]))
        reader.until_value("a", 1)
    assert ["has no session" in each for each in reader.losses] == [True]


@pytest.mark.parametrize(
    ("payload", "qos", "said"), [("json", 1, []), ("json", 0, ["QoS 0"]), ("value", 1, ["stamps"])]
)
def test_an_absence_is_a_loss_unless_the_broker_can_fill_it(tmp_path, broker, payload, qos, said):
    with (reader := Reader(tmp_path, source(broker, payload), period="1ms")).open():
        publish(broker, rows([1]) if payload == "json" else bare(1), qos=qos)
        reader.until(lambda: reader.readings)
    with reader.open():
        assert all(word in loss for word, loss in zip(said, reader.losses, strict=True))


def test_each_absence_with_qos_0_is_a_loss_until_the_publisher_takes_1(tmp_path, broker):
    reader, counts = Reader(tmp_path, source(broker), period="1ms"), []
    for number, qos in enumerate([0, None, 1, None]):
        with reader.open():
            if qos is not None:
                publish(broker, rows([number]), qos=qos)
                reader.until_value("a", number)
        counts.append(len(reader.losses))
    assert counts == [0, 1, 2, 2]


def test_a_retained_message_never_looks_new(tmp_path, broker):
    publish(broker, [*bare(9), *rows([0], "plant/old")], retain=True)
    cases = [("value", True, []), ("json", False, []), ("json", True, [(1000 * T0, "a", 0)])]
    for number, (payload, by_exception, taken) in enumerate(cases):
        topic, live = ("plant/a", bare(5)) if payload == "value" else ("plant/old", None)
        own = source(broker, payload, topics=[topic])
        reader = Reader(tmp_path / str(number), own, report_by_exception=by_exception)
        for count in (1, 2):
            with reader.open():
                publish(broker, live or rows([5], topic))
                reader.until(
                    lambda reader=reader, count=count: (
                        [r[2] for r in reader.readings].count(5) == count
                    )
                )
        assert [each for each in reader.readings if each[2] != 5] == taken


def test_a_topic_that_is_no_longer_listed_is_no_longer_received(tmp_path, broker):
    with (reader := Reader(tmp_path, source(broker, topics=["old"]))).open():
        pass
    reader.configure(source(broker, topics=["new/+"]))
    with reader.open():
        publish(broker, rows([1], "old") + rows([2], "new/a"))
        reader.until_value("a", 2)
    assert reader.values("a") == [2]


def test_two_plants_of_one_name_each_get_all(tmp_path, broker):
    one, other = (Reader(tmp_path / name, source(broker)) for name in "ab")
    with one.open(), other.open():
        publish(broker, rows(range(3)))
        for reader in (one, other):
            reader.until_value("a", 2)
            assert (reader.values("a"), reader.losses) == ([0, 1, 2], [])


@pytest.mark.parametrize("harm", ["none", "trimmed", "removed", "cut short"])
def test_older_positions_are_read_again_or_else_are_a_loss(tmp_path, broker, harm):
    reader = Reader(tmp_path, source(broker) | {"inbox_size": "10MB"})
    folder = reader.config.state_dir / "inbox" / "mqtt"
    with reader.open():
        publish(broker, rows([0]))
        reader.until_value("a", 0)
        backup = reader.positions
        publish(broker, rows([1], padding=" " * 2_000_000 * (harm == "trimmed")))
        reader.until_value("a", 1)  # or 2 could share its frame, and be trimmed with it
        publish(broker, rows([2]))
        reader.until(lambda: 2 in reader.values("a") and len(list(folder.iterdir())) == 1)
    if harm == "removed":
        shutil.rmtree(folder)
    elif harm == "cut short":
        (path,) = folder.iterdir()
        path.write_bytes(path.read_bytes()[: backup["mqtt"] - 1])
    reader.positions, reader.newest_tick, reader.readings = backup, T0 * 10**6, []
    with reader.open():
        publish(broker, rows([3]))
        reader.until_value("a", 3)
    assert reader.values("a") == {"none": [1, 2, 3], "trimmed": [2, 3]}.get(harm, [3])
    assert bool(reader.losses) == (harm != "none")


def test_rows_stop_waiting_for_the_source_that_it_replaces(tmp_path, broker):
    reader = Reader(tmp_path, source(broker))
    reader.positions = {"sensors/0": 7, "sensors/id": 1}
    with reader.open():
        assert [each for each in reader.inputs if isinstance(each, Idle)] == [Idle("sensors/0")]


@pytest.mark.parametrize("allowed", [False, True])
def test_a_rebirth_is_asked_for_only_if_allowed(tmp_path, broker, allowed):
    listener = Reader(tmp_path / "listener", source(broker, topics=["#"]))
    reader = Reader(tmp_path, source(broker, "sparkplug", topics="spBv1.0/#", rebirth=allowed))
    data = [sparkplug("DDATA", T0 + n, {2: 1, 13: 1.0}, seq=n) for n in range(3)]
    with listener.open():
        with reader.open():
            publish(broker, [(each.key.decode(), each.value) for each in data], qos=0)
            reader.until(lambda: sum(each.count for each in reader.rejections) == 3)
        publish(broker, rows([1]))
        listener.until_value("a", 1)
    assert "source.mqtt.rebirth" in reader.rejections[0].detail
    asked = [each for each in received(listener.config) if b"DDATA" not in each.key][:-1]
    assert [each.key for each in asked] == [b"spBv1.0/aqua/NCMD/edge"] * allowed
    for each in asked:
        (metric,) = payload_class().FromString(each.value).metrics
        assert (metric.name, metric.boolean_value) == (b"Node Control/Rebirth", True)


def test_tls_and_logins_work_and_each_mistake_is_named(tmp_path, certificates):
    openssl = [
        installed("openssl"),
        "pkey",
        "-in",
        certificates / "broker.key",
        "-out",
        "plain.key",
    ]
    subprocess.run([*openssl, "-passin", "pass:correct-horse"], cwd=tmp_path, check=True)
    add_user = [installed("mosquitto_passwd"), "-c", "-b", "users", "ops", "correct-horse"]
    subprocess.run(add_user, cwd=tmp_path, check=True)
    port, closed = free_port(), free_port()
    lines = [f"listener {port} 127.0.0.1", "password_file ../users", "keyfile ../plain.key"]
    lines += [f"certfile {certificates}/broker.pem", f"cafile {certificates}/client.pem"]
    own = {"cert_file": f"{certificates}/client.pem", "key_file": f"{certificates}/client.key"}
    tls = own | {"ca_file": f"{certificates}/broker.pem", "key_password": "correct-horse"}
    right = {"port": port, "tls": tls, "username": "ops", "password": "correct-horse"}
    with mosquitto(tmp_path, *lines, "require_certificate true") as broker:
        for change, said in [
            ({"port": closed}, "nothing listens there"),
            ({"password": "wrong-horse"}, "refuses the login"),
            ({"tls": tls | {"ca_file": own["cert_file"]}}, "not trusted"),
            ({"host": "localhost"}, "for another host"),
            ({"tls": {"ca_file": tls["ca_file"]}}, "cert_file"),
            ({"tls": tls | {"key_password": "wrong-horse"}}, "key_password"),
            ({"tls": False}, "whether it needs source.mqtt.tls"),
            ({"port": broker.port}, "TLS handshake fails"),
        ]:
            settings = {name: value for name, value in (right | change).items() if value}
            reader = Reader(tmp_path, source(broker, **settings))
            error = commands(reader.path)("check", status=1)
            assert (said in error, error.count("\n"), "horse" in error) == (True, 1, False), error
            with pytest.raises(UserError, match=said), reader.open():
                pass
        with Reader(tmp_path, source(broker, **right)).open() as reader:
            publish(broker, rows(range(500)))
            reader.until_value("a", 499)
    assert reader.values("a") == list(range(500))


@pytest.mark.parametrize("refusal", [b"\x20\2\0\1", b""])
def test_a_broker_that_refuses_mqtt_5_is_spoken_to_in_3(tmp_path, refusal):
    def old_broker():
        for answer in (refusal, b"\x20\2\0\0"):
            with listener.accept()[0] as client:
                versions.append(client.recv(1000)[8])
                client.sendall(answer)

    versions = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=old_broker, daemon=True)).start()
        own = {"host": "127.0.0.1", "port": listener.getsockname()[1], "topics": "t"}
        with connection.connect(Reader(tmp_path, {"mqtt": own}).config.source.mqtt, "c", True):
            thread.join()
    assert versions == [5, 4]


async def test_the_daemon_receives_while_it_waits_for_a_model(tmp_path, broker, monkeypatch):
    config, outdated = Reader(tmp_path, source(broker) | {"lateness": "0s"}).config, [True]
    monkeypatch.setattr(registry, "active_version", lambda db: "old" if outdated else None)
    monkeypatch.setattr(registry, "is_outdated", lambda config, version: version == "old")
    reports, open_source = [], partial(opener(many_plants=False), config)
    worker = Worker(config, open_source, reports.append, (), Runtime(FastClock(10)))
    running = asyncio.create_task(worker.run())
    try:
        await asyncio.to_thread(wait_until, lambda: reports, "the first report", 120)
        publish(broker, rows(range(10)))
        await asyncio.to_thread(wait_until, lambda: len(received(config)) == 10, "the inbox", 120)
        outdated.clear()
        await asyncio.to_thread(
            wait_until, lambda: len(history.read_rows(config)) >= 9, "rows", 120
        )
    finally:
        worker.stop()
        await running
    assert history.read_rows(config).values[:9, 0].tolist() == list(range(9))
