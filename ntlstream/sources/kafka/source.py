"""Reads the plant's topics from the stored positions, with no consumer group.

Whatever goes wrong, the consumer is dropped. A new one is opened once a later survey has checked
the positions against what the broker holds, so there is one way back from every failure.
"""

import time

import structlog
from kafka import TopicPartition, errors

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Idle, Input, Readings, Rejection
from ntlstream.sources.kafka.reader import OwnReader, Reader
from ntlstream.sources.kafka.shared import Clusters
from ntlstream.sources.kafka.survey import Survey, Surveyor
from ntlstream.sources.pacing import Pacing
from ntlstream.sources.payloads import parser_for
from ntlstream.sources.payloads.decode import CLOCK_ALLOWANCE, MAX_SAMPLE, MessageDecoder
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.source import Batch
from ntlstream.sources.tag_news import TagNews
from ntlstream.store import history
from ntlstream.store.database import reading
from ntlstream.system import clock
from ntlstream.times import MINUTE, SECOND, format_duration, format_instant

LOST_SECONDS = 6.0
STALL_SECONDS = 30.0
REMIND_SECONDS = 60.0

log = structlog.get_logger()


def _name(place: TopicPartition) -> str:
    return f"{place.topic}/{place.partition}"


def _decoded(
    decoder: MessageDecoder, partition: str, messages: list[RawMessage], not_after: int
) -> list[Readings | Rejection]:
    """A message that trips the decoder up is found by halving, or it would end every restart."""
    try:
        readings, rejections = decoder.decode(messages, not_after)
    except UserError:
        raise
    except Exception as error:
        if half := len(messages) // 2:
            halves = messages[:half], messages[half:]
            return [
                each for part in halves for each in _decoded(decoder, partition, part, not_after)
            ]
        detail = f"the decoder fails on it ({type(error).__name__}). Report this with the sample"
        return [Rejection(partition, "unreadable", detail, 1, messages[0].value[:MAX_SAMPLE])]
    return [readings, *rejections]


class KafkaSource:
    """Positions hold the next offset under `TOPIC/N`, and the topic's identity under `TOPIC/id`."""

    def __init__(
        self, config: Config, positions: dict[str, int], shared: Clusters | None = None
    ) -> None:
        if config.source is None:
            raise UserError("source is missing. Add source.kafka with its servers and topics.")
        self._config = config
        self._settings = config.source.kafka
        self._lag_limit = config.source.lateness + max(5 * MINUTE, 10 * config.period)
        self._positions = dict(positions)
        self._pacing = Pacing(config.source.lateness)
        self._parser = parser_for(config.source.payload, config.state_dir)
        self._news = TagNews(config)
        self._decoders: dict[TopicPartition, MessageDecoder] = {}
        self._cluster = shared.of(self._settings) if shared else None
        self._consumer: Reader | None = None
        self._paused: set[TopicPartition] = set()
        self._failed = False  # whether the last consumer was dropped for that
        self._opened_for: Survey | None = None
        self._dropped_at = 0.0
        self._progress_at = 0.0
        self._lagging_since: float | None = None
        self._missing: set[str] = set()
        self._lost = False
        self._losses: list[str] = []
        self._said_at: dict[str, float] = {}
        self._trouble: str | None = None
        self._clock_base = -(2**62)
        with reading(config) as db:
            self._newest_tick = history.newest_tick(db) or 0
        self._surveyor = self._cluster.surveyor if self._cluster else Surveyor(self._settings)
        # A broker that has been read before is having an outage; any other may be a typo.
        group, patient = f"ntlstream.{config.plant}", bool(positions)
        self._watch = self._surveyor.watch(self._settings.topics, group, patient)

    def poll(self, timeout: float) -> Batch:
        survey = self._watch.latest
        inputs = self._follow(survey)
        batch, rejections = self._fetch(timeout)
        caught_up = {
            _name(place)
            for place, (_, end) in survey.offsets.items()
            if self._consumer and self._positions[_name(place)] >= end
        }
        if self._consumer:
            inputs += self._pacing.frame(batch, time.monotonic(), caught_up, survey.asked_at)
            self._steer(caught_up)
        level = not self._lost and len(caught_up) == len(survey.offsets)
        if level:
            absent = ", ".join(sorted(self._missing))
            self._trouble = f"The topic {absent} does not exist." if absent else None
        losses, self._losses = tuple(self._losses), []
        return Batch(inputs, rejections, dict(self._positions), level, False, losses, self._trouble)

    def committed(self, positions: dict[str, int]) -> None:
        self._watch.stored = {
            place: positions[_name(place)] for place in self._decoders if _name(place) in positions
        }

    def close(self) -> None:
        self._drop()
        self._surveyor.forget(self._watch)

    def _drop(self, failed: bool = False) -> None:
        if self._consumer:
            self._consumer.close()
            self._failed = failed
        self._consumer, self._dropped_at = None, time.monotonic()

    def _complain(self, event: str, **fields: object) -> None:
        """Log an error now, and once a minute for as long as it lasts."""
        details = ", ".join(str(each).rstrip(".") for each in fields.values())
        self._trouble = f"{event[0].upper()}{event[1:]} ({details})."
        if time.monotonic() - self._said_at.get(event, -REMIND_SECONDS) >= REMIND_SECONDS:
            self._said_at[event] = time.monotonic()
            log.error(event, **fields)

    def _follow(self, survey: Survey) -> list[Input]:
        """Keep the consumer in step with the broker."""
        if time.monotonic() - survey.asked_at > LOST_SECONDS * self._surveyor.slowness:
            self._lost = True
            self._drop()
            cause = str(self._watch.problem or "the broker does not answer")
            self._complain("lost Kafka; not monitoring until it is back", cause=cause)
            return []
        if self._lost:
            self._lost, self._said_at, self._trouble = False, {}, None
            log.info("Kafka is back")
        missing = set(self._settings.topics) - survey.topic_ids.keys()
        for topic in sorted(missing - self._missing):
            log.warning("the topic does not exist; waiting for it", topic=topic)
        self._missing = missing
        if self._consumer and self._opened_for:
            known = self._opened_for
            if (known.topic_ids, known.offsets.keys()) != (survey.topic_ids, survey.offsets.keys()):
                self._drop()
        if self._consumer or survey.asked_at < self._dropped_at or not survey.offsets:
            return []
        if self._not_after() < self._newest_tick:  # every reading would be rejected for good
            self._complain(
                "this machine's clock is behind the stored rows; not reading until it is set or, "
                "if it is right, until a backup from before those rows is restored",
                newest_row=format_instant(self._newest_tick),
            )
            return []
        return self._open(survey)

    def _not_after(self) -> int:
        """The latest stamp to believe. It does not follow a clock that is set back."""
        elapsed = int(time.monotonic() * SECOND)
        self._clock_base = max(self._clock_base, clock.now() - elapsed)
        return self._clock_base + elapsed + CLOCK_ALLOWANCE

    def _open(self, survey: Survey) -> list[Input]:
        self._check_positions(survey)
        offsets = {place: self._positions[_name(place)] for place in survey.offsets}
        try:
            if self._cluster:
                self._consumer = self._cluster.seat(offsets, apart=self._failed)
            else:
                self._consumer = OwnReader(self._settings, offsets)
        except UserError as error:
            self._drop()
            self._complain("cannot read from Kafka; trying again", cause=str(error))
            return []
        self._paused = set()
        self._decoders = {
            place: self._decoders.get(place)
            or MessageDecoder(self._config, _name(place), self._parser)
            for place in survey.offsets
        }
        self._opened_for, self._progress_at = survey, time.monotonic()
        names = [_name(place) for place in survey.offsets]
        gone = [name for name in self._positions if name not in names and not name.endswith("/id")]
        return [*self._pacing.expect(names, time.monotonic()), *map(Idle, gone)]

    def _check_positions(self, survey: Survey) -> None:
        for topic, identity in survey.topic_ids.items():
            if identity and self._positions.get(f"{topic}/id", 0) not in (0, identity):
                log.error(
                    "the topic was recreated, and its unread messages are lost; "
                    "reading the new one from its earliest offset",
                    topic=topic,
                )
                self._losses.append(f"topic {topic} was recreated")
                for name in self._positions:
                    if name.startswith(f"{topic}/"):
                        self._positions[name] = 0
            self._positions[f"{topic}/id"] = identity
        for place, (first, end) in survey.offsets.items():
            name = _name(place)
            position = self._positions.setdefault(name, first)
            if not first <= position <= end:
                log.error(
                    "messages were deleted before they were read; reading from the earliest offset"
                    if position < first
                    else "the partition has lost messages; reading from the earliest offset",
                    partition=name,
                    position=position,
                    earliest=first,
                    messages=first - position if position < first else position - end,
                )
                self._losses.append(
                    f"{first - position:,} messages of {name} were deleted unread"
                    if position < first
                    else f"{name} no longer holds the stored offset"
                )
                self._positions[name] = first

    def _fetch(self, timeout: float) -> tuple[list[Readings], list[Rejection]]:
        if not self._consumer:
            time.sleep(timeout * self._surveyor.slowness)
            return [], []
        try:
            fetched, offsets = self._consumer.fetch(timeout, self._paused)
        except Exception as error:  # a damaged batch raises whatever its codec does
            refused = isinstance(error, UserError)
            if not isinstance(error, errors.OffsetOutOfRangeError):  # the next survey names that
                cause = str(error) if refused else repr(error)[:300]
                self._complain("cannot read from Kafka; trying again", cause=cause)
            self._drop(failed=not refused)
            return [], []
        reached = {_name(place): offset for place, offset in offsets.items()}
        try:
            decoded = self._decode(fetched)
        except UserError as error:  # the positions stay, so these messages are read again
            self._complain("cannot decode for now; trying again", cause=str(error))
            self._drop()
            return [], []
        if reached.items() - self._positions.items():
            self._progress_at = time.monotonic()
            self._trouble = None
        self._positions |= reached
        return decoded

    def _decode(
        self, fetched: dict[TopicPartition, list[RawMessage]]
    ) -> tuple[list[Readings], list[Rejection]]:
        not_after = self._not_after()
        batch, rejections = [], []
        for place, messages in fetched.items():
            decoder = self._decoders[place]
            for found in _decoded(decoder, _name(place), messages, not_after):
                if isinstance(found, Rejection):
                    rejections.append(found)
                    continue
                self._news.hear(found.tags, decoder.unused)
                if len(found.time):
                    batch.append(found)
        return batch, rejections

    def _steer(self, caught_up: set[str]) -> None:
        """Pause the partitions that are far ahead, and notice when nothing moves."""
        ahead = self._pacing.too_far_ahead()
        self._paused = {place for place in self._decoders if _name(place) in ahead}
        straggler = self._pacing.straggler()
        if straggler and straggler[1] > self._lag_limit and caught_up >= self._names() - ahead:
            self._lagging(*straggler)
        else:
            self._lagging_since = None
        behind = self._names() - caught_up - ahead
        if not behind:
            self._progress_at = time.monotonic()
        elif self._watch.latest.asked_at - self._progress_at > STALL_SECONDS:  # so not in an outage
            self._complain(
                "Kafka has messages but delivers none; is a producer's transaction left open?",
                partitions=sorted(behind),
            )
            self._drop(failed=True)

    def _names(self) -> set[str]:
        return {_name(place) for place in self._decoders}

    def _lagging(self, partition: str, lag: int) -> None:
        self._lagging_since = self._lagging_since or time.monotonic()
        if time.monotonic() - self._lagging_since > REMIND_SECONDS:
            self._complain(
                "rows wait for a partition whose stamps lag; check its sender's clock",
                partition=partition,
                behind=format_duration(lag),
            )
