"""Alerts to a Kafka topic and, if asked, every score to another. Both are keyed by plant."""

import asyncio
import threading
from collections.abc import Sequence
from typing import Any

import msgspec
import structlog
from kafka import KafkaProducer
from kafka.errors import KafkaError

from ntlstream.config.channels import KafkaTopicSettings
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.notify.channel import Answer, Channel
from ntlstream.notify.render import Renderer
from ntlstream.sources.kafka.client import connect
from ntlstream.store import outbox, score_feed
from ntlstream.store.database import transaction, writing
from ntlstream.store.outbox import Notice
from ntlstream.system.threads import in_thread
from ntlstream.times import from_datetime

FEED_SECONDS, FEED_RETRY_SECONDS = 1.0, 30.0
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
        return await in_thread(lambda: self._publish(self._topic, [self._renderer.to_json(notice)]))

    async def close(self) -> None:
        if self._producer:
            await in_thread(lambda: self._producer.close(timeout=1))

    async def feed_scores(self) -> None:
        """Follows the stored history, so that scoring never waits and an outage loses none."""
        while True:
            try:
                pause = await in_thread(self._feed_batch)
            except Exception as error:  # a library's surprise must not stop the plant being watched
                pause = FEED_RETRY_SECONDS
                cause = error if isinstance(error, UserError | OSError) else type(error).__name__
                log = structlog.get_logger()
                log.warning("scores not published yet", channel=self._name, cause=str(cause))
            await asyncio.sleep(pause)

    def _feed_batch(self) -> float:
        assert self.scores_topic
        if scores := score_feed.unsent(self._config, self._name):
            plant = {"plant": self._config.plant}
            answer = self._publish(self.scores_topic, [plant | score for score in scores])
            with writing(self._config) as db, transaction(db):
                if answer.outcome == "accepted":
                    score_feed.advance(db, self._name, from_datetime(scores[-1]["time"]))
                    if self._name not in outbox.waiting(db):  # the alerts' topic may be failing
                        outbox.end_trouble(db, self._name)
                else:
                    outbox.note_trouble(db, self._name, answer.cause, refused=False)
            if answer.outcome != "accepted":
                raise UserError(answer.cause)
        return 0 if len(scores) == score_feed.TICKS else FEED_SECONDS

    def _publish(self, topic: str, values: Sequence[object]) -> Answer:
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
