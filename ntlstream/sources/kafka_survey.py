"""Asks the broker once a second what it holds, on a thread that may wait as scoring must not.

A consumer cannot tell a silent plant from a lost broker, nor a recreated topic from the old one.
"""

import math
import threading
import time
import uuid
from dataclasses import dataclass

import structlog
from kafka import KafkaAdminClient, OffsetAndMetadata, OffsetSpec, TopicPartition, errors

from ntlstream.config.inputs import Kafka
from ntlstream.errors import UserError
from ntlstream.sources.kafka_client import CONNECT_SECONDS, UnusableError, connect, unusable

SURVEY_SECONDS = 1.0

log = structlog.get_logger()


@dataclass(frozen=True)
class Survey:
    asked_at: float  # on the monotonic clock; the answers are no older than this
    topic_ids: dict[str, int]  # of the topics that exist; 0 from a broker that gives none
    offsets: dict[TopicPartition, tuple[int, int]]  # the earliest, and the next to be written


class Surveyor:
    def __init__(self, settings: Kafka, group: str, patient: bool = False) -> None:
        """A patient one waits for a broker that it cannot use at the start."""
        self._settings = settings
        self._group = group
        self._stopping = threading.Event()
        self._admin: KafkaAdminClient | None = None
        self._published: dict[TopicPartition, int] = {}
        self._refused = False
        self.stored: dict[TopicPartition, int] = {}  # set by the owner, for lag dashboards
        self.problem: str | None = None
        try:
            self.latest = self._first_survey()
        except UnusableError as error:
            if not patient:
                raise
            self.latest, self.problem = Survey(-math.inf, {}, {}), str(error)
        self._thread = threading.Thread(target=self._run, name="kafka-survey", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(2)  # one that waits for a lost broker cleans up after itself

    def _first_survey(self) -> Survey:
        deadline = time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                return self._survey()
            except UserError:
                if time.monotonic() > deadline:  # a topic just made has no leader for a moment
                    raise
                time.sleep(0.5)

    def _run(self) -> None:
        while not self._stopping.wait(SURVEY_SECONDS):
            try:
                self.latest, self.problem = self._survey(), None
                self._publish_positions()
            except UserError as error:
                self.problem = str(error)
        self._publish_positions()
        self._disconnect()

    def _disconnect(self) -> None:
        if self._admin:
            self._admin.close()
            self._admin = None

    def _survey(self) -> Survey:
        if not self._admin:
            self._admin = connect(
                KafkaAdminClient, self._settings, request_timeout_ms=CONNECT_SECONDS * 1000
            )
        try:
            return self._ask(self._admin)
        except UserError:
            self._disconnect()
            raise
        except Exception as error:  # the client has more kinds than KafkaError; all mean "again"
            self._disconnect()
            raise unusable(
                self._settings,
                f"it does not tell of the topics ({type(error).__name__}). Check that it is up, "
                "and that this machine reaches the addresses in its advertised.listeners",
            ) from None

    def _ask(self, admin: KafkaAdminClient) -> Survey:
        asked_at = time.monotonic()
        topic_ids, partitions = {}, []
        for topic in admin.describe_topics(list(dict.fromkeys(self._settings.topics))):
            name, failure = topic["name"], errors.for_code(topic["error_code"])
            if failure is errors.UnknownTopicOrPartitionError:
                continue
            if failure is errors.InvalidTopicError:
                raise UserError(
                    f"source.kafka.topics: {name!r} is no valid name. Use letters, digits and ._-"
                )
            if failure is errors.TopicAuthorizationFailedError or (
                "READ" not in (topic.get("authorized_operations") or ["READ"])
            ):
                raise unusable(self._settings, f"this user may not read {name}. Grant it Read")
            if failure is not errors.NoError:
                raise failure()
            topic_ids[name] = uuid.UUID(topic["topic_id"]).int >> 65 if topic.get("topic_id") else 0
            partitions += [TopicPartition(name, p["partition_index"]) for p in topic["partitions"]]
        first, end = (
            admin.list_partition_offsets(dict.fromkeys(partitions, spec))
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        offsets = {place: (first[place].offset, end[place].offset) for place in sorted(partitions)}
        return Survey(asked_at, topic_ids, offsets)

    def _publish_positions(self) -> None:
        stored = self.stored
        if not self._admin or stored == self._published:
            return
        offsets = {place: OffsetAndMetadata(offset, "", -1) for place, offset in stored.items()}
        try:
            outcomes = set(self._admin.alter_group_offsets(self._group, offsets).values())
        except Exception as error:  # lag dashboards are worth no failure of the monitor
            outcomes = {type(error)}
        if outcomes <= {errors.NoError}:
            self._published = stored
        elif errors.GroupAuthorizationFailedError in outcomes and not self._refused:
            self._refused = True
            log.warning(
                "Kafka refuses this group; only lag dashboards are affected", group=self._group
            )
