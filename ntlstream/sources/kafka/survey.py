"""Asks the broker regularly for its topics' ids, partitions and offsets. One answer is a survey.

A consumer alone cannot tell a silent plant from a lost broker, nor a recreated topic from the old
one. Surveys run on their own thread, so that a slow broker never holds up scoring, and one set of
requests serves all the plants of a surveyor. That thread also publishes the plants' offsets.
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

from ntlstream.config.kafka import KafkaSettings
from ntlstream.errors import UserError
from ntlstream.sources.kafka.client import UnusableError, connect, unusable
from ntlstream.sources.kafka.limits import KafkaLimits
from ntlstream.system.backoff import Backoff

RETRY_SECONDS = 0.5  # after a plant's first survey has failed
PLANTS_A_SECOND = 100  # more are surveyed less often, or surveys would cost more than scoring
PUBLISHED_AT_ONCE = 10  # each plant's positions take a request of their own

log = structlog.get_logger()


@dataclass(frozen=True)
class Survey:
    asked_at: float  # on the monotonic clock; the answers are no older than this
    topic_ids: dict[str, int]  # of the topics that exist; 0 from a broker that gives none
    offsets: dict[TopicPartition, tuple[int, int]]  # the earliest, and the next to be written


class Subscription:
    """One plant's topics, and what the surveys last found out about them."""

    def __init__(self, topics: list[str], group: str, retry_until: float) -> None:
        self.topics, self.group = list(dict.fromkeys(topics)), group
        self.latest = Survey(-math.inf, {}, {})
        self.problem: UserError | None = None
        self.stored: dict[TopicPartition, int] = {}  # set by the source, for lag dashboards
        self.published, self.published_at, self.warned = self.stored, 0.0, False
        self.surveyed = threading.Event()
        # A new topic has no leader for a moment, so a first survey that fails is tried again.
        self.retry_until = retry_until


class Surveyor:
    def __init__(self, settings: KafkaSettings, limits: KafkaLimits) -> None:
        self._settings, self._limits = settings, limits
        self._watches: list[Subscription] = []
        self._lock = threading.Lock()
        self._changed = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def slowdown(self) -> float:
        """How many times longer than usual it takes from one survey to the next."""
        return max(len(self._watches) / PLANTS_A_SECOND, 1)

    def watch(self, topics: list[str], group: str, allow_outage: bool = False) -> Subscription:
        """Returns after the first survey, and raises if that failed.

        With `allow_outage`, a broker that is down or refuses is only the watch's `problem`.
        """
        watch = Subscription(topics, group, time.monotonic() + self._limits.connect_seconds)
        with self._lock:
            self._watches = [*self._watches, watch]
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="kafka-survey", daemon=True)
                self._thread.start()
        self._changed.set()
        watch.surveyed.wait()
        problem = None if watch.latest.asked_at > -math.inf else watch.problem
        if problem and not (allow_outage and isinstance(problem, UnusableError)):
            self.unwatch(watch)
            raise problem
        return watch

    def unwatch(self, watch: Subscription) -> None:
        with self._lock:
            self._watches = [each for each in self._watches if each is not watch]
            ending = None if self._watches else self._thread
        if ending:
            self._changed.set()
            ending.join(2)  # if it is stuck on a lost broker, it cleans up when that times out

    def _run(self) -> None:
        due, watches, retries = 0.0, self._watches, Backoff(RETRY_SECONDS)
        with closing(_Admin(self._settings, self._limits.connect_seconds)) as admin:
            while current := self._current():
                watches = current
                if time.monotonic() >= due:
                    admin.survey(watches)
                    admin.publish(watches)
                    due = time.monotonic() + self._limits.survey_seconds * self.slowdown
                elif new := [each for each in watches if not each.surveyed.is_set()]:
                    admin.survey(new)
                retry = math.inf if all(w.surveyed.is_set() for w in watches) else retries.failed()
                self._changed.wait(min(due - time.monotonic(), retry))
            admin.publish(watches)

    def _current(self) -> list[Subscription]:
        """The watches. With none left, it marks the thread as ended."""
        with self._lock:
            self._changed.clear()
            if not self._watches:
                self._thread = None
            return self._watches


class _Admin:
    def __init__(self, settings: KafkaSettings, timeout: float) -> None:
        self._settings, self._timeout_ms = settings, int(timeout * 1000)
        self._client: KafkaAdminClient | None = None

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    def survey(self, watches: list[Subscription]) -> None:
        try:
            self._client = self._client or connect(
                KafkaAdminClient,
                self._settings,
                bootstrap_timeout_ms=self._timeout_ms,
                request_timeout_ms=self._timeout_ms,
            )
            self._ask(self._client, watches)
        except Exception as error:  # not all are KafkaErrors; the next survey tries again
            self.close()
            for watch in watches:
                watch.problem = (
                    error if isinstance(error, UserError) else self._no_answer(type(error))
                )
        for watch in watches:
            if not watch.problem or time.monotonic() > watch.retry_until:
                watch.surveyed.set()

    def _no_answer(self, failure: type[Exception]) -> UnusableError:
        return unusable(
            self._settings,
            f"it does not tell of the topics ({failure.__name__}). Check that it is up, "
            "and that this machine reaches the addresses in its advertised.listeners",
        )

    def _ask(self, client: KafkaAdminClient, watches: list[Subscription]) -> None:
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
                raise self._no_answer(failure)
            if any(each["leader_id"] < 0 for each in topic["partitions"]):
                raise unusable(self._settings, f"a partition of {name} is offline. Check brokers")
            topic_ids[name] = uuid.UUID(topic["topic_id"]).int >> 65 if topic.get("topic_id") else 0
            partitions += [TopicPartition(name, p["partition_index"]) for p in topic["partitions"]]
        return topic_ids, sorted(partitions)

    def publish(self, watches: list[Subscription]) -> None:
        """Commits stored positions as group offsets, for the plants that have waited longest."""
        moved = [each for each in watches if each.stored != each.published and not each.problem]
        for watch in sorted(moved, key=lambda each: each.published_at)[:PUBLISHED_AT_ONCE]:
            stored, watch.published_at = watch.stored, time.monotonic()
            outcomes = self._commit(watch.group, stored)
            if outcomes <= {errors.NoError}:
                watch.published = stored
            elif errors.GroupAuthorizationFailedError not in outcomes:
                return  # more attempts that time out would hold up the next survey
            elif not watch.warned:
                watch.warned = True
                log.warning(
                    "Kafka refuses this group; only lag dashboards are affected", group=watch.group
                )

    def _commit(self, group: str, stored: dict[TopicPartition, int]) -> set[type[Exception]]:
        offsets = {place: OffsetAndMetadata(offset, "", -1) for place, offset in stored.items()}
        try:
            assert self._client
            return set(self._client.alter_group_offsets(group, offsets).values())
        except Exception as error:  # offsets for lag dashboards must never stop the monitor
            return {type(error)}
