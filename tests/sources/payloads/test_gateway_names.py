"""Tags keep their names when a collector moves, and different things never share one."""

import json

import pytest

from ntlstream.sources.intake import Intake
from ntlstream.sources.payloads.gateway_names import HOSTS_KEPT
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.source import StoredState
from tests.messages import T0, as_json, connect_record, iso, opc_sample, settings


@pytest.fixture
def run(tmp_path):
    """Each call is a new start of the daemon, and gives each tag's readings."""

    def run(payload, *messages, stored=(), **changes):
        config = settings(payload, state_dir=tmp_path, **changes)
        intake, found = Intake(config, StoredState(tags=stored)), {}
        intake.expect(["p"])
        readings, rejections = intake.decode({"p": messages})
        assert rejections == []
        for each in readings:
            for tag, value in zip(each.tag, each.value, strict=True):
                found.setdefault(each.tags[tag], []).append(value)
        return found

    return run


def telegraf(host, second, value, name="level"):
    tags = {"id": "a"} | ({"host": host} if host else {})
    return as_json(
        {"name": "tank", "tags": tags, "fields": {name: value}, "timestamp": T0 + second}
    )


def influx(host, second, value):
    return RawMessage(f"tank,id=a,host={host} level={value} {T0 + second}".encode())


def writer(name, second, value, publisher="edge"):
    payload = {"Level": {"Value": value, "SourceTimestamp": iso(T0 + second)}}
    message = {"DataSetWriterId": name, "Payload": payload}
    return as_json({"PublisherId": publisher, "Messages": [message]})


@pytest.mark.parametrize(("payload", "line"), [("telegraf", telegraf), ("influx", influx)])
def test_a_collector_that_moves_keeps_its_tags(run, payload, line):
    hosts = ["gw1", "gw1", "gw2", "gw2", "gw1", "gw3"]
    messages = [line(host, second, second) for second, host in enumerate(hosts)]
    assert run(payload, *messages) == {"tank.a.level": [0, 1, 2, 3, 4, 5]}


def test_a_moved_collector_may_restate_the_last_change_or_be_read_first(run):
    messages = [("old", 0, 1), ("old", 9, 2), ("new", 9, 2), ("new", 20, 3), ("older", -9, 0)]
    assert run("telegraf", *(telegraf(*each) for each in messages)) == {
        "tank.a.level": [1, 2, 2, 3, 0]
    }


def test_collectors_that_send_at_once_stay_apart_also_after_a_restart(run):
    both = [telegraf(host, n, value) for n in (0, 10) for host, value in (("a", 1), ("b", 80))]
    assert run("telegraf", *both) == {"tank.a.level": [1, 1], "tank.b.a.level": [80, 80]}
    later = telegraf("b", 20, 81), telegraf("c", 21, 7), telegraf("a", 22, 2)
    assert run("telegraf", *later) == {
        "tank.b.a.level": [81],
        "tank.c.a.level": [7],  # it could be either one's successor
        "tank.a.level": [2],
    }


def test_collectors_that_take_turns_are_told_apart_at_the_second_turn(run):
    messages = [telegraf("ab"[n % 2], n, [1, 80][n % 2]) for n in range(6)]
    assert run("telegraf", *messages) == {"tank.a.level": [1, 80, 1, 1], "tank.b.a.level": [80, 80]}


def test_collectors_of_different_fields_need_no_host(run):
    messages = telegraf("a", 0, 1), telegraf("b", 0, 2, "flow"), telegraf("c", 9, 3, "flow")
    assert run("telegraf", *messages) == {"tank.a.level": [1], "tank.a.flow": [2, 3]}


def test_a_stored_name_with_a_host_passes_to_every_later_host(run, tmp_path):
    stored = ["tank.gw1.a.level"]
    assert run("telegraf", telegraf("gw1", 0, 1), stored=stored) == {stored[0]: [1]}
    for second, host in enumerate([*(f"pod{n}" for n in range(3 * HOSTS_KEPT)), None], 1):
        assert run("telegraf", telegraf(host, second, 2), stored=stored) == {stored[0]: [2]}
    (kept,) = (tmp_path / "telegraf").iterdir()
    assert kept.read_bytes().count(stored[0].encode()) <= HOSTS_KEPT


@pytest.mark.parametrize(
    ("changes", "tag"),
    [
        ({"rename": {"tank.gw1.a.level": "LT101"}}, "LT101"),
        ({"tags": ["Tank.GW1.a.level"]}, "Tank.GW1.a.level"),
    ],
)
def test_settings_that_name_a_host_keep_working(run, changes, tag):
    assert run("telegraf", telegraf("gw1", 0, 1), telegraf("gw2", 9, 2), **changes) == {tag: [1, 2]}


def test_two_writers_of_one_name_are_two_tags_whoever_publishes_them(run):
    messages = writer(1, 0, 1), writer("east", 1, 80), writer(1, 2, 2, publisher="moved")
    assert run("opc-publisher", *messages) == {"1.Level": [1, 2], "east.Level": [80]}


def test_two_publishers_with_writers_of_one_name_stay_apart(run):
    messages = writer(1, 0, 1), writer(1, 0, 80, publisher="other")
    assert run("opc-publisher", *messages) == {"1.Level": [1], "other.1.Level": [80]}


def test_a_stored_name_without_a_writer_stays_with_its_first_writer(run):
    assert run("opc-publisher", writer("west", 0, 1), stored=["Level"]) == {"Level": [1]}
    later = writer("east", 1, 80), writer("west", 2, 2)
    assert run("opc-publisher", *later, stored=["Level"]) == {"east.Level": [80], "Level": [2]}


def test_opc_publishers_samples_mode(run):
    assert run("opc-publisher", opc_sample(T0, 3.4, SequenceNumber=7)) == {"a": [3.4]}
    samples = [
        opc_sample(T0, value, EndpointUrl=f"opc.tcp://plc{value}:4840/", DisplayName=f"LT{value}")
        for value in (1, 2)
    ]
    bad = {"StatusCode": {"Symbol": "BadNoCommunication"}, "SourceTimestamp": iso(T0 + 1)}
    first, second = (json.loads(each.value) for each in samples)
    batch = as_json([first, second, first | {"Value": bad}])
    assert run("opc-publisher", batch) == {"plc1:4840.a": [1, float("-inf")], "plc2:4840.a": [2]}
    assert run({"format": "opc-publisher", "names": "short"}, *samples) == {"LT1": [1], "LT2": [2]}


def test_kafka_connects_envelope_is_read_and_plc4x_machines_stay_apart(run):
    def job(value, machine=None):
        key = machine and {"sourceName": machine, "jobName": "dashboard"}
        return connect_record({"tags": {"load": value}, "timestamp": T0, "expires": None}, key)

    assert run("plc4x", job(1)) == {"load": [1]}
    assert run("plc4x", job(1, "A"), job(80, "B")) == {"A.load": [1], "B.load": [80]}
    own_paths = {"row_field": "payload.tags", "time_field": "payload.timestamp"}
    assert run(own_paths, job(1)) == {"load": [1]}
