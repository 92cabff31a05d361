"""`check` and `init --topic` against a real broker."""

import uuid
from functools import partial

import pytest
from click.testing import CliRunner
from kafka import KafkaAdminClient, KafkaProducer

from ntlstream.cli.main import main
from ntlstream.sources.kafka import sample as kafka_sample
from tests.messages import SHAPES, T0, as_json, sparkplug
from tools.broker import free_port


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def fill(address, messages):
    topic = f"test-{uuid.uuid4().hex}"
    with KafkaAdminClient(bootstrap_servers=address) as admin:
        admin.create_topics({topic: {"num_partitions": 2}}, wait_for_metadata=True)
    with KafkaProducer(bootstrap_servers=address) as producer:
        for sent in [producer.send(topic, m.value, m.key, partition=0) for m in messages]:
            sent.get(30)
    return topic


def check(folder, address, topic, more=""):
    kafka = f"{{bootstrap_servers: '{address}', topics: {topic}}}"
    (folder / "plant.yaml").write_text(f"plant: p\nperiod: 1s\n{more}\nsource: {{kafka: {kafka}}}")
    return run("check")


def test_what_init_writes_passes_the_check_with_births_long_past(
    tmp_path, kafka_bootstrap, monkeypatch
):
    monkeypatch.setattr(kafka_sample, "take_sample", partial(kafka_sample.take_sample, size=1))
    later = [sparkplug("DDATA", T0 + n, {2: 1, 13: n / 2}) for n in range(3, 250)]
    topic = fill(kafka_bootstrap, SHAPES["sparkplug"][1] + later)
    assert run("init", "--topic", topic, "--bootstrap-servers", kafka_bootstrap).exit_code == 0
    result = run("check")
    assert result.exit_code == 0
    assert "2026-03-02T06:04:09Z  LT101 = 124.5" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["plant.yaml"]


def test_it_names_lateness_unreadable_messages_and_tag_mismatches(tmp_path, kafka_bootstrap):
    rows = [{"time": T0 + n, "a": n, "LT_101": 1} for n in (50, 51, 52, 7, 53)]
    topic = fill(kafka_bootstrap, [*map(as_json, rows), as_json({"a": 1})])
    result = check(tmp_path, kafka_bootstrap, topic, "tags: [a, LT101]")
    assert result.exit_code == 1
    for said in (
        "up to 45s out of order; source.lateness allows 30s",
        "Problem: 1 readings are late",
        'no "time". Check source.payload.time_field',
        "expected tags do not arrive: LT101",
        'add rename: {"LT_101": "LT101"}',
    ):
        assert said in result.stdout


def test_it_says_why_sparse_data_would_never_be_scored(tmp_path, kafka_bootstrap):
    topic = fill(kafka_bootstrap, [as_json({"time": T0 + 60 * n, "a": n}) for n in range(5)])
    shown = check(tmp_path, kafka_bootstrap, topic).stdout
    assert "Readings come every 1m; period is 1s" in shown
    assert "too seldom to stay in the rows: a" in shown


def test_an_absent_broker_topic_or_sender_is_named(tmp_path, kafka_bootstrap):
    assert "has no topic nowhere" in check(tmp_path, kafka_bootstrap, "nowhere").stderr
    assert "no message" in check(tmp_path, kafka_bootstrap, fill(kafka_bootstrap, [])).stderr
    assert "nothing listens there" in check(tmp_path, f"127.0.0.1:{free_port()}", "t").stderr
