"""Fetches in the background, for one plant or many. A consumer each would cost more than scoring.

1. Each plant has a `SharedReader`. A consumer's thread fetches for all its readers, and pauses
   the partitions of a plant that does not keep up.
2. Two plants that read the same partition get different consumers.
3. kafka-python does not say whose data made it fail. So a consumer that fails is split in two,
   until the plant at fault is alone and gets the error. The others lose no message.
4. A consumer that came of such a split is isolated: it takes no new readers, and after a while
   hands its own back to the usual consumers.
"""

import contextvars
import math
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing

from kafka import TopicPartition

from ntlstream.config.kafka import KafkaSettings
from ntlstream.errors import UserError
from ntlstream.sources.kafka.limits import KAFKA_LIMITS, KafkaLimits
from ntlstream.sources.kafka.reader import Fetched, Offsets, OwnReader
from ntlstream.sources.kafka.survey import Surveyor

# Between fetches, for each partition: a fetch costs CPU for each, however few messages it gets.
REST_SECONDS = 0.000_15
# The least lets the plant's turn go first, as it may raise an alert. The most bounds a row's wait.
LEAST_REST_SECONDS, MOST_REST_SECONDS = 0.005, 0.3
FETCH_SECONDS = 0.2
# Between changes of its readers, for each partition: each change fetches all topics' metadata anew.
REASSIGN_SECONDS = 0.003


class SharedReader:
    """One plant's queue of messages. The plant calls `fetch`, and a consumer's thread `deliver`."""

    def __init__(self, cluster: "Cluster", offsets: Offsets, wake: Callable[[], None]) -> None:
        self._cluster, self._wake = cluster, wake
        self.resumed = threading.Event()  # its consumer's, which may be waiting for that
        self._lock = threading.Lock()
        self._arrived = threading.Event()
        self._queued = Fetched({}, offsets)
        self._bytes = 0
        self._paused: Collection[TopicPartition] = ()
        self._error: Exception | None = None

    def fetch(self, timeout: float, paused: Collection[TopicPartition]) -> Fetched:
        """Once this has raised, the reader is of no more use and must be closed."""
        was_paused, self._paused = self.paused, paused
        if timeout:
            self._arrived.wait(timeout)
        with self._lock:
            self._arrived.clear()
            fetched, self._queued, self._bytes = self._queued, Fetched({}, self.reached), 0
        if was_paused:
            self.resumed.set()
        if self._error and not fetched.messages:
            raise self._error
        return fetched

    def close(self) -> None:
        self._cluster.remove(self)

    @property
    def reached(self) -> Offsets:
        return self._queued.reached

    @property
    def paused(self) -> Collection[TopicPartition]:
        """All its partitions while the queue is full, and else those that the plant has paused."""
        return self.reached if self._bytes > self._cluster.limits.queue_bytes else self._paused

    def deliver(self, fetched: Fetched) -> None:
        """Queues this plant's part of a fetch."""
        reached = {place: fetched.reached[place] for place in self.reached}
        with self._lock:
            messages = self._queued.messages
            for place in reached.keys() & fetched.messages.keys():
                messages.setdefault(place, []).extend(fetched.messages[place])
                self._bytes += sum(len(each.value) + 100 for each in fetched.messages[place])
            self._queued = Fetched(messages, reached)
            self._arrived.set()
        self._wake()

    def fail(self, error: Exception) -> None:
        self._error = error
        self._arrived.set()
        self._wake()


class _Consumer:
    """The readers that one thread fetches for."""

    def __init__(self, readers: list[SharedReader], isolated_until: float) -> None:
        self.readers = readers  # replaced and never changed in place, so that the thread notices
        self.isolated_until = isolated_until  # infinite unless it is isolated

    def accepts(self, reader: SharedReader) -> bool:
        overlaps = (not each.reached.keys().isdisjoint(reader.reached) for each in self.readers)
        return self.isolated_until == math.inf and not any(overlaps)


class Cluster:
    """The consumers and the surveyor of one set of brokers, as reached with one login."""

    def __init__(self, settings: KafkaSettings, limits: KafkaLimits) -> None:
        self.settings, self.limits = settings, limits
        self.surveyor = Surveyor(settings, limits)
        self._lock = threading.RLock()
        self._consumers: list[_Consumer] = []

    def reader(self, offsets: Offsets, wake: Callable[[], None], isolated: bool) -> SharedReader:
        """A plant whose last reader failed asks to be isolated, so as not to disturb the others."""
        reader = SharedReader(self, offsets, wake)
        with self._lock:
            if isolated:
                self._start_consumer([reader], isolated=True)
            else:
                self._add(reader)
        return reader

    def remove(self, reader: SharedReader) -> None:
        with self._lock:
            for consumer in self._consumers:
                if reader in consumer.readers:
                    consumer.readers = [each for each in consumer.readers if each is not reader]

    def _add(self, reader: SharedReader) -> None:
        if consumer := next((each for each in self._consumers if each.accepts(reader)), None):
            consumer.readers = [*consumer.readers, reader]
        else:
            self._start_consumer([reader], isolated=False)

    def _start_consumer(self, readers: list[SharedReader], isolated: bool) -> None:
        until = time.monotonic() + self.limits.isolation_seconds if isolated else math.inf
        self._consumers.append(consumer := _Consumer(readers, until))
        run = contextvars.Context().run  # an empty context, so that its log lines name no plant
        threading.Thread(target=run, args=(self._run, consumer), name="kafka", daemon=True).start()

    def _run(self, consumer: _Consumer) -> None:
        error = None
        try:
            self._fetch_for(consumer)
        except Exception as failure:  # a damaged batch raises whatever its codec does
            error = failure
        with self._lock:
            self._consumers.remove(consumer)
            readers = consumer.readers
            if error and len(readers) > 1 and not isinstance(error, UserError):
                self._start_consumer(readers[::2], isolated=True)
                self._start_consumer(readers[1::2], isolated=True)
                return
            for reader in readers:
                reader.fail(error) if error else self._add(reader)

    def _fetch_for(self, consumer: _Consumer) -> None:
        """Returns when it has no reader left, or when its isolation ends."""
        assigned, resumed = consumer.readers, threading.Event()
        owners, kept_until = _owners(assigned, resumed), 0.0
        with closing(OwnReader(self.settings, _offsets(assigned), self.limits.queue_bytes)) as own:
            while (readers := consumer.readers) and time.monotonic() < consumer.isolated_until:
                if readers is not assigned and time.monotonic() >= kept_until:
                    own.assign(_offsets(assigned := readers))
                    owners = _owners(assigned, resumed)
                    kept_until = time.monotonic() + REASSIGN_SECONDS * len(owners)
                resumed.clear()
                if len(paused := [at for each in assigned for at in each.paused]) == len(owners):
                    resumed.wait(FETCH_SECONDS)
                    continue
                before, fetched = own.reached, own.fetch(FETCH_SECONDS, paused)
                moved = (at for at, offset in fetched.reached.items() if offset != before[at])
                for reader in dict.fromkeys(owners[at] for at in moved):
                    reader.deliver(fetched)
                rest = max(REST_SECONDS * len(owners), LEAST_REST_SECONDS)
                time.sleep(min(rest, MOST_REST_SECONDS))


class Clusters:
    """Gives plants whose settings differ only in their topics the same `Cluster`."""

    def __init__(self, limits: KafkaLimits = KAFKA_LIMITS) -> None:
        self._limits = limits
        self._lock = threading.Lock()
        self._known: list[Cluster] = []

    def of(self, settings: KafkaSettings) -> Cluster:
        access = settings.model_copy(update={"topics": []})
        with self._lock:
            if not (alike := [each for each in self._known if each.settings == access]):
                self._known += (alike := [Cluster(access, self._limits)])
            return alike[0]


def _offsets(readers: list[SharedReader]) -> Offsets:
    return {place: offset for reader in readers for place, offset in reader.reached.items()}


def _owners(
    readers: list[SharedReader], resumed: threading.Event
) -> dict[TopicPartition, SharedReader]:
    """Each partition's reader. From now on they set `resumed` when they take more again."""
    for reader in readers:
        reader.resumed = resumed
    return {place: reader for reader in readers for place in reader.reached}
