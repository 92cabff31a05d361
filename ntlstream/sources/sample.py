"""A few messages of a live source, which `init` and `check` decode as the daemon would."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Ints, Readings, Rejection
from ntlstream.sources.files.spool import Lines, Spool, SpooledRecording
from ntlstream.sources.names import names_in_use
from ntlstream.sources.payloads import parser_for
from ntlstream.sources.payloads.collector import Unused
from ntlstream.sources.payloads.decode import CLOCK_ALLOWANCE, MessageDecoder
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.recording import Recording
from ntlstream.stream.columns import MAX_TAGS
from ntlstream.system import clock
from ntlstream.times import SECOND

MESSAGES = 10_000
MAX_BYTES = 32 << 20


@dataclass(frozen=True)
class Listening:
    """For how many seconds to listen to a server that has no messages to look back at."""

    least: float = 3
    most: float = 70  # a publisher may send only once a minute

    @classmethod
    def at(cls, period: int) -> "Listening":
        """Long enough to hear each tag, if the period is known."""
        least = min(max(2 * period / SECOND, cls.least), 2 * cls.most)
        return cls(least, least + 7)

    def is_over(self, began: float, enough: bool) -> bool:
        return time.monotonic() - began >= (self.least if enough else self.most)


@dataclass(frozen=True)
class Sample:
    messages: dict[str, list[RawMessage]]  # by partition
    # Sparkplug's birth messages from before the sample, which name aliases.
    births: list[RawMessage] = field(default_factory=list)
    described: dict[str, dict[str, str]] = field(default_factory=dict)  # tags' units, descriptions
    remarks: list[str] = field(default_factory=list)  # for the user to read
    least_period: int = 0  # where the sample's pace is not the plant's, and may be unknown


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
                f"The source has over {MAX_TAGS:,} tags. List some, as in tags: [A, B]."
            )
        spool = Spool()
        for each in self.readings:
            lines = Lines(
                each.time, each.tag, each.value[:, None], np.zeros(len(each.time), np.int8)
            )
            spool.add(lines, np.array([numbers[tag] for tag in each.tags]))
        return SpooledRecording(spool, tuple(numbers), np.arange(len(numbers)), False)


def decode_sample(
    sample: Sample, config: Config, most: int | None = None, stored_tags: Sequence[str] = ()
) -> DecodedSample:
    """Decodes as the daemon would, but only each partition's first `most` messages."""
    assert config.source
    in_use = names_in_use(config, stored_tags)
    parser = parser_for(config.source, config.state_dir, True, in_use)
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


def names_on_several_topics(sample: Sample, config: Config) -> list[str]:
    """Tags that several MQTT topics bring, which are most likely different devices' sensors."""
    assert config.source
    if not config.source.mqtt or config.source.payload.format == "sparkplug":
        return []
    by_topic = defaultdict(list)
    for message in chain.from_iterable(sample.messages.values()):
        by_topic[repr(message.key)].append(message)
    decoded = decode_sample(Sample(dict(by_topic)), config, most=100)
    counts = Counter(tag for each in decoded.readings for tag in each.tags)
    return [tag for tag, topics in counts.items() if topics > 1]
