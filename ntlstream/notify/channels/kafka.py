"""Alerts to a Kafka topic, keyed by plant."""

import threading
from collections.abc import Sequence
from typing import Any

import msgspec
from kafka import KafkaProducer
from kafka.errors import KafkaError

from ntlstream.config.channels import KafkaTopicSettings
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.notify.channel import Answer, Channel
from ntlstream.notify.render import Renderer
from ntlstream.sources.kafka.client import connect
from ntlstream.store.outbox import Notice
from ntlstream.system.threads import in_thread

_LIMITS = {"max_block_ms": 10_000, "request_timeout_ms": 10_000, "delivery_timeout_ms": 20_000}


class KafkaTopic(Channel):
    def __init__(
        self, settings: KafkaTopicSettings, config: Config, name: str, renderer: Renderer
    ) -> None:
        cluster = settings.cluster(config.source.kafka if config.source else None)
        assert cluster
        self._own_cluster = bool(settings.bootstrap_servers)
        self._config, self._name, self._renderer = config, name, renderer
        self._cluster, self._topic = cluster, settings.topic
        self.scores_topic = settings.scores_topic
        self._producer: Any = None
        self._connecting = threading.Lock()

    async def send(self, notice: Notice) -> Answer:
        return await in_thread(lambda: self.publish(self._topic, [self._renderer.to_json(notice)]))

    async def close(self) -> None:
        if self._producer:
            await in_thread(lambda: self._producer.close(timeout=1))

    def publish(self, topic: str, values: Sequence[object]) -> Answer:
        """Blocks until the broker has them all."""
        key = self._config.plant.encode()
        try:
            with self._connecting:
                self._producer = producer = self._producer or connect(
                    KafkaProducer, self._cluster, acks="all", metrics_enabled=False, **_LIMITS
                )
            for sent in [producer.send(topic, msgspec.json.encode(each), key) for each in values]:
                sent.get(timeout=30)
        except UserError as error:
            place = f"channels.{self._name}." if self._own_cluster else "source.kafka."
            return Answer("retry", str(error).replace("source.kafka.", place))
        except (KafkaError, OSError) as error:
            return Answer("retry", f"{type(error).__name__} on topic {topic}")
        return Answer("accepted")
