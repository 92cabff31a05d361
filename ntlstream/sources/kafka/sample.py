"""Looks at the newest messages of a plant's topics. It joins no group and changes nothing."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from ntlstream.config.kafka import KafkaSettings
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Ints, Readings, Rejection
from ntlstream.sources.files.spool import Lines, Spool, SpooledRecording
from ntlstream.sources.kafka.client import CONSUMER, as_messages, connect, partition_name, unusable
from ntlstream.sources.kafka.limits import KAFKA_LIMITS
from ntlstream.sources.kafka.survey import Surveyor
from ntlstream.sources.names import names_in_use
from ntlstream.sources.payloads import parser_for
from ntlstream.sources.payloads.collector import Unused
from ntlstream.sources.payloads.decode import CLOCK_ALLOWANCE, MessageDecoder
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.recording import Recording
from ntlstream.stream.columns import MAX_TAGS
from ntlstream.system import clock

MESSAGES = 10_000
MAX_BYTES = 32 << 20
WAIT_SECONDS = 10


@dataclass(frozen=True)
class Sample:
    messages: dict[str, list[RawMessage]]  # by partition
    births: list[
        RawMessage
    ]  # Sparkplug's birth messages from before the sample, which name aliases


@dataclass(frozen=True)
class DecodedSample:
    readings: list[Readings]  # one for each partition
    rejections: list[Rejection]
    unused: Unused

    def recording(self) -> Recording:
        names = (tag for readings in self.readings for tag in readings.tags)
        numbers = {tag: number for number, tag in enumerate(dict.fromkeys(names))}
        if len(numbers) > MAX_TAGS:
            raise UserError(
                f"The topics have over {MAX_TAGS:,} tags. List some, as in tags: [A, B]."
            )
        spool = Spool()
        for each in self.readings:
            lines = Lines(
                each.time, each.tag, each.value[:, None], np.zeros(len(each.time), np.int8)
            )
            spool.add(lines, np.array([numbers[tag] for tag in each.tags]))
        return SpooledRecording(spool, tuple(numbers), np.arange(len(numbers)), False)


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


def decode_sample(
    sample: Sample, config: Config, most: int | None = None, stored_tags: Sequence[str] = ()
) -> DecodedSample:
    """Decodes as the daemon would, but only each partition's first `most` messages."""
    assert config.source
    in_use = names_in_use(config, stored_tags)
    parser = parser_for(config.source.payload, config.state_dir, True, in_use)
    decoded = DecodedSample([], [], Unused())
    not_after = clock.now() + CLOCK_ALLOWANCE

    def decode(partition: str, messages: Sequence[RawMessage]) -> tuple[Readings, list[Rejection]]:
        decoder = MessageDecoder(config, partition, parser)
        decoder.unused = decoded.unused
        return decoder.decode(messages, not_after)

    decode("", sample.births)
    for partition, messages in sample.messages.items():
        readings, rejections = decode(partition, messages[:most])
        decoded.readings.append(readings)
        decoded.rejections.extend(rejections)
    return decoded


def disorder(readings: Readings) -> Ints:
    """How far each reading is behind the newest that came before it on its partition."""
    return np.asarray(np.maximum.accumulate(readings.time) - readings.time)
