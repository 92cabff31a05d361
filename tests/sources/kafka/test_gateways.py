"""Gateways' messages from a real broker to the store, through the daemon's worker."""

import asyncio
import uuid
from dataclasses import replace

from kafka import KafkaProducer

from ntlstream.daemon.plant.runtime import Runtime
from ntlstream.daemon.plant.worker import Worker
from ntlstream.records import End
from ntlstream.sources.kafka.source import KafkaSource
from ntlstream.store import history
from ntlstream.store.alerts import list_alerts
from ntlstream.system.clock import SYSTEM_CLOCK
from ntlstream.times import SECOND
from tests.kafka_reader import QUICK, settings
from tests.messages import T0, as_json, sparkplug


class UntilCaughtUp(KafkaSource):
    def poll(self, timeout):
        batch = super().poll(timeout)
        done = batch.caught_up
        return replace(batch, inputs=batch.inputs + [End()] * done, finished=done)


def serve(address, topic, payload, folder, messages):
    with KafkaProducer(bootstrap_servers=address) as producer:
        for message in messages:
            producer.send(topic, message.value, message.key).get(30)
    config = settings(address, topic, payload).model_copy(update={"state_dir": folder})

    def open_source(stored):
        return UntilCaughtUp(config, stored, limits=QUICK)

    asyncio.run(Worker(config, open_source, lambda _: None, (), Runtime(SYSTEM_CLOCK)).run())
    return config


def test_a_gap_in_a_sparkplug_nodes_numbers_is_a_health_alert(kafka_bootstrap, tmp_path):
    sent = [sparkplug("DDATA", T0 + n, {1: b"a", 13: float(n)}, seq=n) for n in (0, 1, 5)]
    config = serve(kafka_bootstrap, uuid.uuid4().hex, "sparkplug", tmp_path, sent)
    (alert,) = list_alerts(config)
    assert alert.kind == "lost_offsets"
    assert "3 of Sparkplug node aqua/edge's messages" in alert.summary
    assert history.read_rows(config).values[-1].tolist() == [5]


def test_history_stored_under_a_hosts_name_goes_on_under_it(kafka_bootstrap, tmp_path):
    def telegraf(host, second):
        fields = {"fields": {"level": second}, "timestamp": T0 + second}
        return as_json({"name": "tank", "tags": {"host": host}} | fields)

    topic = uuid.uuid4().hex
    as_release_0_1_0_named_it = [as_json({"time": T0, "tank.gw1.level": 0})]
    serve(kafka_bootstrap, topic, "json", tmp_path, as_release_0_1_0_named_it)
    serve(kafka_bootstrap, topic, "telegraf", tmp_path, [telegraf("gw1", 1)])
    config = serve(kafka_bootstrap, topic, "telegraf", tmp_path, [telegraf("gw2", 2)])
    rows = history.read_rows(config)
    assert (rows.tags, rows.values[:, 0].tolist()) == (("tank.gw1.level",), [0, 1, 2])
    assert rows.time[-1] == (T0 + 2) * SECOND
