import time
import uuid
from contextlib import closing

import numpy as np
import pytest
from click.testing import CliRunner
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from ntlstream.cli.replay import replay
from ntlstream.config.load import load_config
from ntlstream.errors import UserError
from ntlstream.sources.files.read import read_recording
from tests.kafka_reader import Reader
from tools.broker import free_port


def write_plant(folder, address, payload="json"):
    topic = f"test-{uuid.uuid4().hex}"
    (folder / "plant.yaml").write_text(
        "plant: intake\nperiod: 1s\nfiles: {label_column: answer}\n"
        f"source: {{kafka: {{bootstrap_servers: ['{address}'], topics: [{topic}]}}, "
        f"payload: {payload}, lateness: 0s}}\n"
    )
    values = np.random.default_rng(0).lognormal(0, 20, (200, 2)).tolist()
    lines = [
        f"{1_700_000_000 + index + 500 * (index > 99)},{a!r},{'' if index % 7 == 1 else repr(b)},1"
        for index, (a, b) in enumerate(values)
    ]
    (folder / "day.csv").write_text("time,a,b,answer\n" + "\n".join(lines))
    return topic, ["--config", str(folder / "plant.yaml"), str(folder / "day.csv")]


@pytest.mark.parametrize("payload", ["json", "reading", "influx"])
def test_a_file_through_kafka_gives_the_files_rows(tmp_path, kafka_bootstrap, payload):
    topic, arguments = write_plant(tmp_path, kafka_bootstrap, payload)
    with KafkaAdminClient(bootstrap_servers=kafka_bootstrap) as admin:
        admin.create_topics({topic: {"num_partitions": 3}}, wait_for_metadata=True)
    config = load_config(tmp_path / "plant.yaml")
    expected = read_recording([tmp_path / "day.csv"], config).rows(config)
    with closing(Reader(config)) as reader:
        result = CliRunner().invoke(replay, arguments, input="y\n", catch_exceptions=False)
        reader.values(len(expected))
    assert (
        result.stdout == f"Published {371 if payload == 'reading' else 200} messages to {topic}.\n"
    )
    assert not reader.rejections
    np.testing.assert_array_equal(reader.rows.time, expected.time)
    np.testing.assert_array_equal(reader.rows.values, expected.values)


def test_speed_paces_the_messages_and_labels_stay_behind(tmp_path, kafka_bootstrap):
    topic, arguments = write_plant(tmp_path, kafka_bootstrap)
    CliRunner().invoke(replay, [*arguments, "--yes", "--speed", "699"], catch_exceptions=False)
    records, deadline = [], time.monotonic() + 30
    with KafkaConsumer(bootstrap_servers=kafka_bootstrap, auto_offset_reset="earliest") as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        while len(records) < 200 and time.monotonic() < deadline:
            records += consumer.poll(200).get(TopicPartition(topic, 0), [])
    assert len(records) == 200
    assert records[-1].timestamp - records[0].timestamp >= 800  # 699 s of data
    assert not any(b"answer" in record.value for record in records)


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_nothing_is_sent_without_a_yes(tmp_path, answer):
    _, arguments = write_plant(tmp_path, f"127.0.0.1:{free_port()}")
    with pytest.raises(UserError, match="Nothing was published"):
        CliRunner().invoke(replay, arguments, input=answer, catch_exceptions=False)


def test_an_absent_broker_is_named(tmp_path):
    _, arguments = write_plant(tmp_path, f"127.0.0.1:{free_port()}")
    with pytest.raises(UserError, match="nothing listens there"):
        CliRunner().invoke(replay, [*arguments, "--yes"], catch_exceptions=False)
