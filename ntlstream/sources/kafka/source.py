"""Reads the plant's topics from the stored positions, with no consumer group.

Whatever goes wrong, the reader is closed. A new one is opened once a later survey has checked
the positions against what the broker holds, so every failure is recovered from in the same way.
"""

import time
from dataclasses import replace

import structlog
from kafka import TopicPartition, errors

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import Idle, Input, Readings, Rejection
from ntlstream.sources.intake import Intake
from ntlstream.sources.kafka.client import partition_name
from ntlstream.sources.kafka.limits import KAFKA_LIMITS, KafkaLimits
from ntlstream.sources.kafka.shared import Cluster, Clusters, SharedReader
from ntlstream.sources.kafka.survey import Survey
from ntlstream.sources.source import Batch, StoredState

log = structlog.get_logger()


class KafkaSource:
    """Positions hold the next offset under `TOPIC/N`, and the topic's identity under `TOPIC/id`."""

    def __init__(
        self,
        config: Config,
        stored: StoredState,
        shared: Clusters | None = None,
        limits: KafkaLimits = KAFKA_LIMITS,
    ) -> None:
        assert config.source
        assert config.source.kafka
        self._settings, self._limits = config.source.kafka, limits
        self._positions = dict(stored.positions)
        self._intake = Intake(config, stored, limits.pacing)
        self._trouble = self._intake.trouble
        alone = replace(limits, queue_bytes=limits.fetch_bytes)
        self._cluster = shared.of(self._settings) if shared else Cluster(self._settings, alone)
        self._wake = stored.wake
        self._reader: SharedReader | None = None
        self._partitions: dict[str, TopicPartition] = {}  # that the reader was opened for
        self._topic_ids: dict[str, int] = {}  # likewise
        self._reader_failed = False  # whether the last one was closed for a failure of its own
        self._closed_at = 0.0
        self._progress_at = 0.0
        self._missing_topics: set[str] = set()
        self._broker_lost = False
        self._losses: list[str] = []
        self._surveyor = self._cluster.surveyor
        # A broker that has been read before is having an outage; any other may be a typo.
        self._watch = self._surveyor.watch(
            self._settings.topics, f"ntlstream.{config.plant}", allow_outage=bool(stored.positions)
        )

    def poll(self, timeout: float) -> Batch:
        survey = self._watch.latest
        inputs = self._follow(survey)
        readings, rejections = self._fetch(timeout)
        caught_up: set[str] = set()
        if self._reader:
            ends = {partition_name(place): end for place, (_, end) in survey.offsets.items()}
            caught_up = {name for name, end in ends.items() if self._positions[name] >= end}
            inputs += self._intake.pace(readings, caught_up, survey.asked_at)
            self._check_progress(caught_up)
        all_read = not self._broker_lost and len(caught_up) == len(survey.offsets)
        if all_read:
            absent = ", ".join(sorted(self._missing_topics))
            self._trouble.text = f"The topic {absent} does not exist." if absent else None
        deleted, self._losses = (f"{each}. Check Kafka's retention" for each in self._losses), []
        losses = (*deleted, *self._intake.take_losses())
        positions, trouble = dict(self._positions), self._trouble.text
        return Batch(inputs, rejections, positions, all_read, losses=losses, trouble=trouble)

    def committed(self, positions: dict[str, int]) -> None:
        self._watch.stored = {
            place: positions[name] for name, place in self._partitions.items() if name in positions
        }

    def close(self) -> None:
        self._close_reader()
        self._surveyor.unwatch(self._watch)

    def _close_reader(self, failed: bool = False) -> None:
        if self._reader:
            self._reader.close()
            self._reader_failed = failed
        self._reader, self._closed_at = None, time.monotonic()

    def _follow(self, survey: Survey) -> list[Input]:
        """Closes the reader if the broker is lost or the topics have changed, and reopens it."""
        if time.monotonic() - survey.asked_at > self._limits.lost_seconds * self._surveyor.slowdown:
            self._broker_lost = True
            self._close_reader()
            cause = str(self._watch.problem or "the broker does not answer")
            self._trouble.report("lost Kafka; not monitoring until it is back", cause=cause)
            return []
        if self._broker_lost:
            self._broker_lost = False
            self._trouble.reset()
            log.info("Kafka is back")
        missing = set(self._settings.topics) - survey.topic_ids.keys()
        for topic in sorted(missing - self._missing_topics):
            log.warning("the topic does not exist; waiting for it", topic=topic)
        self._missing_topics = missing
        opened_for = self._topic_ids, set(self._partitions.values())
        if self._reader and opened_for != (survey.topic_ids, set(survey.offsets)):
            self._close_reader()
        if self._reader or survey.asked_at < self._closed_at or not survey.offsets:
            return []
        return self._open_reader(survey) if self._intake.check_clock() else []

    def _open_reader(self, survey: Survey) -> list[Input]:
        self._check_positions(survey)
        partitions = {partition_name(place): place for place in survey.offsets}
        offsets = {place: self._positions[name] for name, place in partitions.items()}
        self._reader = self._cluster.reader(offsets, self._wake, isolated=self._reader_failed)
        self._partitions, self._topic_ids = partitions, survey.topic_ids
        self._progress_at = time.monotonic()
        # Rows must not wait for a partition that was read once, but is deleted or no longer listed.
        gone = [n for n in self._positions if n not in partitions and not n.endswith("/id")]
        return [*self._intake.expect(partitions), *map(Idle, gone)]

    def _check_positions(self, survey: Survey) -> None:
        """Moves each position that the broker no longer holds, and notes what was lost."""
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
            name = partition_name(place)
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
        if not self._reader:
            time.sleep(timeout)
            return [], []
        paused = {self._partitions[name] for name in self._intake.paused}
        try:
            messages, offsets = self._reader.fetch(timeout, paused)
        except Exception as error:  # a damaged batch raises whatever its codec does
            refused = isinstance(error, UserError)
            if not isinstance(error, errors.OffsetOutOfRangeError):  # reopening reports that one
                cause = str(error) if refused else repr(error)[:300]
                self._trouble.report("cannot read from Kafka; trying again", cause=cause)
            self._close_reader(failed=not refused)
            return [], []
        try:
            decoded = self._intake.decode({partition_name(at): own for at, own in messages.items()})
        except UserError as error:  # the positions stay, so these messages are read again
            self._trouble.report("cannot decode for now; trying again", cause=str(error))
            self._close_reader()
            return [], []
        reached = {partition_name(place): offset for place, offset in offsets.items()}
        if reached.items() - self._positions.items():
            self._progress_at = time.monotonic()
            self._trouble.text = None
        self._positions |= reached
        return decoded

    def _check_progress(self, caught_up: set[str]) -> None:
        """Closes a reader that has a backlog but delivers nothing.

        The time is counted to the last answered survey, so an outage is not taken for a stall.
        """
        behind = self._partitions.keys() - caught_up - self._intake.paused
        if not behind:
            self._progress_at = time.monotonic()
        elif self._watch.latest.asked_at - self._progress_at > self._limits.stall_seconds:
            self._trouble.report(
                "Kafka has messages but delivers none; is a producer's transaction left open?",
                partitions=sorted(behind),
            )
            self._close_reader(failed=True)
