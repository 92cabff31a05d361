"""Publishes a recording to Kafka as the messages that the plant would send."""

import math
import time
from collections.abc import Callable, Iterator

import msgspec
from kafka import KafkaProducer
from kafka.errors import KafkaError
from kafka.producer.future import FutureRecordMetadata

from ntlstream.config.inputs import Payload, Source
from ntlstream.errors import UserError
from ntlstream.sources.kafka_client import connect, unusable
from ntlstream.sources.recording import Recording
from ntlstream.times import SECOND, format_instant

MAX_UNCONFIRMED = 5_000
DELIVERY_SECONDS = 30


def messages(recording: Recording, payload: Payload) -> Iterator[tuple[int, bytes]]:
    """Each message with its stamp, in order of time."""
    for stamp, values in zip(recording.time.tolist(), recording.values, strict=True):
        when = {payload.time_field: format_instant(stamp)}
        row = {
            tag: value
            for tag, value in zip(recording.tags, values.tolist(), strict=True)
            if math.isfinite(value)
        }
        if payload.format == "reading":
            for tag, value in row.items():
                reading = {payload.tag_field: tag, payload.value_field: value}
                yield stamp, msgspec.json.encode(when | reading)
        elif row:
            yield stamp, msgspec.json.encode(when | row)


def publish(
    recording: Recording, source: Source, speed: float | None, progress: Callable[[int], None]
) -> int:
    """Send it all to the first topic; return how many messages the broker confirmed.

    They go to one partition, because Kafka keeps no order between several.
    """
    if source.payload.format == "json" and source.payload.time_field in recording.tags:
        raise UserError(
            f'A tag is named "{source.payload.time_field}", like source.payload.time_field. '
            "Add it to files.ignore_columns, or rename it."
        )
    topic, confirmed = source.kafka.topics[0], 0
    unconfirmed: list[FutureRecordMetadata] = []
    producer = connect(
        KafkaProducer,
        source.kafka,
        batch_size=256 << 10,
        linger_ms=5,
        max_block_ms=10_000,
        request_timeout_ms=10_000,
        delivery_timeout_ms=DELIVERY_SECONDS * 1000,
        metrics_enabled=False,
    )

    def confirm() -> None:
        nonlocal confirmed
        for sent in unconfirmed:
            sent.get(DELIVERY_SECONDS)
            confirmed += 1
        unconfirmed.clear()

    try:
        producer.partitions_for(topic)
        began, first = time.monotonic(), int(recording.time[0])
        for stamp, message in messages(recording, source.payload):
            due = began + (stamp - first) / SECOND / speed if speed else 0
            if len(unconfirmed) >= MAX_UNCONFIRMED or due > time.monotonic():
                confirm()
                progress(stamp)
                time.sleep(max(0, due - time.monotonic()))
            unconfirmed.append(producer.send(topic, message, partition=0))
        confirm()
    except (KafkaError, ValueError) as error:
        raise unusable(
            source.kafka,
            f"writing to {topic} failed after {confirmed:,} messages ({type(error).__name__}). "
            "Check that the broker is up, the topic exists and this user may write to it",
        ) from None
    finally:
        producer.close(timeout=1)
    return confirmed
