"""Publishes a recording to Kafka as the messages that the plant would send."""

import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import msgspec
from kafka import KafkaProducer
from kafka.errors import KafkaError

from ntlstream.config.inputs import PayloadSettings, SourceSettings
from ntlstream.errors import UserError
from ntlstream.sources.kafka.client import REPLAYED, connect, unusable
from ntlstream.sources.recording import Recording
from ntlstream.stream.cells import run_starts
from ntlstream.stream.words import VOID
from ntlstream.times import SECOND, format_instant

MAX_UNCONFIRMED = 5_000
DELIVERY_SECONDS = 30


def is_plain(payload: PayloadSettings) -> bool:
    """Whether the plant's own messages are flat JSON objects, which a replay can imitate."""
    paths = [payload.time_field[0], payload.tag_field or ""]
    return (
        payload.format in ("json", "reading")
        and not (payload.items_field or payload.row_field or payload.names == "short")
        and not any(path.startswith("$") for path in paths)
    )


def messages(recording: Recording, payload: PayloadSettings) -> Iterator[tuple[int, bytes]]:
    """Each message with its stamp, in order of time."""
    for readings in recording.chunks():
        names = [readings.tags[index] for index in readings.tag.tolist()]
        values = ["Bad" if value == VOID else value for value in readings.value.tolist()]
        for start, stop in pairwise([*run_starts(readings.time).tolist(), len(names)]):
            stamp = int(readings.time[start])
            when = {payload.time_field[0]: format_instant(stamp)}
            row = dict(zip(names[start:stop], values[start:stop], strict=True))
            if payload.tag_field:
                for tag, value in row.items():
                    reading = {payload.tag_field: tag, payload.value_field: value}
                    yield stamp, msgspec.json.encode(when | reading)
            else:
                yield stamp, msgspec.json.encode(when | row)


def publish(
    recording: Recording,
    source: SourceSettings,
    speed: float | None,
    progress: Callable[[int], None],
) -> int:
    """Send it all to the first topic; return how many messages the broker confirmed.

    They go to one partition, because Kafka keeps no order between several.
    """
    payload, headers = (
        (source.payload, []) if is_plain(source.payload) else (PayloadSettings(), [REPLAYED])
    )
    if not payload.tag_field and payload.time_field[0] in recording.tags:
        raise UserError(
            f'A tag is named "{payload.time_field[0]}", like source.payload.time_field. '
            "Add it to files.ignore_columns, or rename it."
        )
    assert source.kafka
    topic, confirmed = source.kafka.topics[0], 0
    unconfirmed: list[Any] = []  # the producer's futures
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
        for stamp, message in messages(recording, payload):
            due = began + (stamp - first) / SECOND / speed if speed else 0
            if len(unconfirmed) >= MAX_UNCONFIRMED or due > time.monotonic():
                confirm()
                progress(stamp)
                time.sleep(max(0, due - time.monotonic()))
            unconfirmed.append(producer.send(topic, message, headers=headers, partition=0))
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
