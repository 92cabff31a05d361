"""Looks at the newest messages of a plant's topics. It joins no group and changes nothing."""

import time
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from ntlstream.config.kafka import KafkaSettings
from ntlstream.errors import UserError
from ntlstream.sources.kafka.client import CONSUMER, as_messages, connect, partition_name, unusable
from ntlstream.sources.kafka.limits import KAFKA_LIMITS
from ntlstream.sources.kafka.survey import Surveyor
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.sample import MAX_BYTES, MESSAGES, Sample

WAIT_SECONDS = 10


def take_sample(settings: KafkaSettings, size: int = MESSAGES) -> Sample:
    """About the newest `size` messages, split evenly over the partitions."""
    surveyor = Surveyor(settings, KAFKA_LIMITS)
    surveyor.unwatch(watch := surveyor.watch(settings.topics, ""))
    survey = watch.latest
    for topic in settings.topics:
        if topic not in survey.topic_ids:
            raise unusable(settings, f"it has no topic {topic}. Check source.kafka.topics")
    each = max(size // len(survey.offsets), 100)
    options = CONSUMER | {"max_partition_fetch_bytes": KAFKA_LIMITS.fetch_bytes}
    with closing(connect(KafkaConsumer, settings, **options)) as consumer:
        try:
            spans = survey.offsets.items()
            newest = _read(consumer, {at: (max(a, b - each), b) for at, (a, b) in spans})
            keys = (message.key or b"" for own in newest.values() for message in own)
            sparkplug = any(key.startswith(b"spBv1.0/") for key in keys)
            early = {at: (a, min(a + each, b - each)) for at, (a, b) in spans if sparkplug}
            oldest = [message for own in _read(consumer, early).values() for message in own]
        except KafkaError as error:
            raise unusable(settings, f"reading fails ({type(error).__name__}). Try again") from None
    if not any(newest.values()):
        raise UserError(
            f"{', '.join(settings.topics)}: no message to look at. Start the sender first."
        )
    return Sample(newest, [message for message in oldest if b"BIRTH/" in (message.key or b"")])


def _read(
    consumer: KafkaConsumer, spans: dict[TopicPartition, tuple[int, int]]
) -> dict[str, list[RawMessage]]:
    found: dict[TopicPartition, list[RawMessage]] = {place: [] for place in spans}
    waiting = {place for place, (start, end) in spans.items() if start < end}
    if waiting:
        consumer.assign(list(waiting))
        consumer.resume(*waiting)
    for place in waiting:
        consumer.seek(place, spans[place][0])
    deadline, size = time.monotonic() + WAIT_SECONDS, 0
    while waiting and time.monotonic() < deadline and size < MAX_BYTES:
        for place, records in consumer.poll(timeout_ms=200).items():
            messages = as_messages(r for r in records if r.offset < spans[place][1])
            found[place] += messages
            size += sum(len(message.value) for message in messages)
        done = {at for at in waiting if (consumer.position(at, timeout_ms=0) or 0) >= spans[at][1]}
        consumer.pause(*done)
        waiting -= done
    return {partition_name(place): own for place, own in found.items()}
