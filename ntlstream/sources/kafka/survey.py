"""Asks the broker once a second what it holds, on a thread that may wait as scoring must not.

A consumer cannot tell a silent plant from a lost broker, nor a recreated topic from the old one.
One set of requests serves all the plants that watch through a surveyor.
"""

import math
import threading
import time
import uuid
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import structlog
from kafka import KafkaAdminClient, OffsetAndMetadata, OffsetSpec, TopicPartition, errors

from ntlstream.config.inputs import KafkaSettings
from ntlstream.errors import UserError
from ntlstream.sources.kafka.client import CONNECT_SECONDS, UnusableError, connect, unusable

SURVEY_SECONDS = 1.0
PLANTS_A_SECOND = 100  # more are surveyed less often, or it would take longer than scoring them
PUBLISHED_AT_ONCE = 10  # each plant's positions take a request of their own

log = structlog.get_logger()


@dataclass(frozen=True)
class Survey:
    asked_at: float  # on the monotonic clock; the answers are no older than this
    topic_ids: dict[str, int]  # of the topics that exist; 0 from a broker that gives none
    offsets: dict[TopicPartition, tuple[int, int]]  # the earliest, and the next to be written


class Watch:
    """One plant's part of the surveys."""

    def __init__(self, topics: list[str], group: str) -> None:
        self.topics, self.group = list(dict.fromkeys(topics)), group
        self.latest = Survey(-math.inf, {}, {})
        self.problem: UserError | None = None
        self.stored: dict[TopicPartition, int] = {}  # set by the owner, for lag dashboards
        self.published, self.published_at, self.refused = self.stored, 0.0, False
        self.asked = threading.Event()
        # A topic just made has no leader for a moment, so the first survey is tried until then.
        self.new_until = time.monotonic() + CONNECT_SECONDS


class Surveyor:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._watches: list[Watch] = []
        self._lock = threading.Lock()
        self._news = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def slowness(self) -> float:
        """How many times longer than usual it takes from one survey to the next."""
        return max(len(self._watches) / PLANTS_A_SECOND, 1)

    def watch(self, topics: list[str], group: str, patient: bool = False) -> Watch:
        """Returns after its first survey. A patient one waits for a broker that it cannot use."""
        watch = Watch(topics, group)
        with self._lock:
            self._watches = [*self._watches, watch]
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="kafka-survey", daemon=True)
                self._thread.start()
        self._news.set()
        watch.asked.wait()
        problem = None if watch.latest.asked_at > -math.inf else watch.problem
        if problem and not (patient and isinstance(problem, UnusableError)):
            self.forget(watch)
            raise problem
        return watch

    def forget(self, watch: Watch) -> None:
        with self._lock:
            self._watches = [each for each in self._watches if each is not watch]
            ending = None if self._watches else self._thread
        if ending:
            self._news.set()
            ending.join(2)  # one that waits for a lost broker cleans up after itself

    def _run(self) -> None:
        due, watches = 0.0, self._watches
        with closing(_Admin(self._settings)) as admin:
            while current := self._current():
                watches = current
                if time.monotonic() >= due:
                    admin.survey(watches)
                    admin.publish(watches)
                    due = time.monotonic() + SURVEY_SECONDS * self.slowness
                elif new := [each for each in watches if not each.asked.is_set()]:
                    admin.survey(new)
                retry = 0.5 if not all(each.asked.is_set() for each in watches) else math.inf
                self._news.wait(min(due - time.monotonic(), retry))
            admin.publish(watches)

    def _current(self) -> list[Watch]:
        """The thread ends when there are none."""
        with self._lock:
            self._news.clear()
            if not self._watches:
                self._thread = None
            return self._watches


class _Admin:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._client: KafkaAdminClient | None = None

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    def survey(self, watches: list[Watch]) -> None:
        try:
            self._client = self._client or connect(
                KafkaAdminClient, self._settings, request_timeout_ms=CONNECT_SECONDS * 1000
            )
            self._ask(self._client, watches)
        except Exception as error:  # the client has more kinds than KafkaError; all mean "again"
            self.close()
            for watch in watches:
                watch.problem = error if isinstance(error, UserError) else self._mute(type(error))
        for watch in watches:
            if not watch.problem or time.monotonic() > watch.new_until:
                watch.asked.set()

    def _mute(self, failure: type[Exception]) -> UnusableError:
        return unusable(
            self._settings,
            f"it does not tell of the topics ({failure.__name__}). Check that it is up, "
            "and that this machine reaches the addresses in its advertised.listeners",
        )

    def _ask(self, client: KafkaAdminClient, watches: list[Watch]) -> None:
        asked_at, found = time.monotonic(), {}
        names = list(dict.fromkeys(name for watch in watches for name in watch.topics))
        described = {topic["name"]: topic for topic in client.describe_topics(names)}
        for watch in watches:
            try:
                found[watch] = self._layout([described[name] for name in watch.topics])
            except UserError as error:
                watch.problem = error
        partitions = [place for _, places in found.values() for place in places]
        first, end = (
            client.list_partition_offsets(dict.fromkeys(partitions, spec))
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        for watch, (topic_ids, places) in found.items():
            offsets = {place: (first[place].offset, end[place].offset) for place in places}
            watch.latest, watch.problem = Survey(asked_at, topic_ids, offsets), None

    def _layout(self, topics: list[dict[str, Any]]) -> tuple[dict[str, int], list[TopicPartition]]:
        topic_ids, partitions = {}, []
        for topic in topics:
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
                raise self._mute(failure)
            if any(each["leader_id"] < 0 for each in topic["partitions"]):
                raise unusable(self._settings, f"a partition of {name} is offline. Check brokers")
            topic_ids[name] = uuid.UUID(topic["topic_id"]).int >> 65 if topic.get("topic_id") else 0
            partitions += [TopicPartition(name, p["partition_index"]) for p in topic["partitions"]]
        return topic_ids, sorted(partitions)

    def publish(self, watches: list[Watch]) -> None:
        """Those that have waited longest."""
        moved = [each for each in watches if each.stored != each.published and not each.problem]
        for watch in sorted(moved, key=lambda each: each.published_at)[:PUBLISHED_AT_ONCE]:
            stored, watch.published_at = watch.stored, time.monotonic()
            outcomes = self._commit(watch.group, stored)
            if outcomes <= {errors.NoError}:
                watch.published = stored
            elif errors.GroupAuthorizationFailedError not in outcomes:
                return  # more attempts that time out would hold up the next survey
            elif not watch.refused:
                watch.refused = True
                log.warning(
                    "Kafka refuses this group; only lag dashboards are affected", group=watch.group
                )

    def _commit(self, group: str, stored: dict[TopicPartition, int]) -> set[type[Exception]]:
        offsets = {place: OffsetAndMetadata(offset, "", -1) for place, offset in stored.items()}
        try:
            assert self._client
            return set(self._client.alter_group_offsets(group, offsets).values())
        except Exception as error:  # lag dashboards are worth no failure of the monitor
            return {type(error)}
