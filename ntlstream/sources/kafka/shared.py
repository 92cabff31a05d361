"""Lets the plants of one process share a consumer, which would cost each more than its scoring.

1. A plant has a seat at a table. A table's thread fetches for all its seats, and stops fetching
   for one whose plant does not keep up.
2. Two plants that read the same partition sit at different tables.
3. The client does not say whose data made it fail. A table that fails is split in two, until the
   plant at fault sits alone and gets the error. The others lose no message and hear nothing.
4. Tables that came of trouble take no newcomers, and hand their seats back after a while.
"""

import contextvars
import math
import threading
import time
from collections.abc import Collection
from contextlib import closing

from kafka import TopicPartition

from ntlstream.config.inputs import KafkaSettings
from ntlstream.errors import UserError
from ntlstream.sources.kafka.reader import Fetched, Offsets, OwnReader
from ntlstream.sources.kafka.survey import Surveyor

APART_SECONDS = 600.0
WAIT_SECONDS = 1.0  # a plant with no news has nothing to do sooner
WAITING_BYTES = 256 << 10  # for one plant; a fetch of that size may come on top
# Between fetches, for each partition. A fetch costs in proportion to them, however little it gets.
REST_SECONDS = 0.000_25


class Seat:
    """One plant's reader."""

    def __init__(self, cluster: "Cluster", offsets: Offsets) -> None:
        self._cluster = cluster
        self._lock = threading.Lock()
        self._news = threading.Event()
        self._waiting = Fetched({}, offsets)
        self._bytes = 0
        self._paused: Collection[TopicPartition] = ()
        self._error: Exception | None = None

    def fetch(self, timeout: float, paused: Collection[TopicPartition]) -> Fetched:
        self._paused = paused
        self._news.wait(max(timeout, WAIT_SECONDS))
        with self._lock:
            self._news.clear()
            fetched, self._waiting, self._bytes = self._waiting, Fetched({}, self.reached), 0
        if self._error and not fetched.messages:
            raise self._error
        return fetched

    def close(self) -> None:
        self._cluster.leave(self)

    @property
    def reached(self) -> Offsets:
        return self._waiting.reached

    @property
    def paused(self) -> Collection[TopicPartition]:
        return self.reached if self._bytes > WAITING_BYTES else self._paused

    def deliver(self, fetched: Fetched) -> None:
        reached = {place: fetched.reached[place] for place in self.reached}
        if reached == self.reached:
            return
        with self._lock:
            messages = self._waiting.messages
            for place in reached.keys() & fetched.messages.keys():
                messages.setdefault(place, []).extend(fetched.messages[place])
                self._bytes += sum(len(each.value) + 100 for each in fetched.messages[place])
            self._waiting = Fetched(messages, reached)
            self._news.set()

    def fail(self, error: Exception) -> None:
        self._error = error
        self._news.set()


class _Table:
    def __init__(self, seats: list[Seat], apart: bool) -> None:
        self.seats = seats  # replaced and never changed, so that its thread notices
        self.apart_until = time.monotonic() + APART_SECONDS if apart else math.inf

    def has_room_for(self, seat: Seat) -> bool:
        taken = (not each.reached.keys().isdisjoint(seat.reached) for each in self.seats)
        return self.apart_until == math.inf and not any(taken)


class Cluster:
    """The brokers, as reached with one login."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.surveyor = Surveyor(settings)
        self._lock = threading.RLock()
        self._tables: list[_Table] = []

    def seat(self, offsets: Offsets, apart: bool) -> Seat:
        """A plant that has had trouble reading asks to sit apart."""
        seat = Seat(self, offsets)
        with self._lock:
            if apart:
                self._lay([seat], apart=True)
            else:
                self._join(seat)
        return seat

    def leave(self, seat: Seat) -> None:
        with self._lock:
            for table in self._tables:
                if seat in table.seats:
                    table.seats = [each for each in table.seats if each is not seat]

    def _join(self, seat: Seat) -> None:
        if table := next((each for each in self._tables if each.has_room_for(seat)), None):
            table.seats = [*table.seats, seat]
        else:
            self._lay([seat], apart=False)

    def _lay(self, seats: list[Seat], apart: bool) -> None:
        self._tables.append(table := _Table(seats, apart))
        run = contextvars.Context().run  # of no one plant
        threading.Thread(target=run, args=(self._run, table), name="kafka", daemon=True).start()

    def _run(self, table: _Table) -> None:
        error = None
        try:
            self._serve(table)
        except Exception as failure:  # a damaged batch raises whatever its codec does
            error = failure
        with self._lock:
            self._tables.remove(table)
            seats = table.seats
            if error and len(seats) > 1 and not isinstance(error, UserError):
                self._lay(seats[::2], apart=True)
                self._lay(seats[1::2], apart=True)
                return
            for seat in seats:
                seat.fail(error) if error else self._join(seat)

    def _serve(self, table: _Table) -> None:
        served = table.seats
        reader = OwnReader(self.settings, _offsets(served), max_partition_fetch_bytes=WAITING_BYTES)
        with closing(reader):
            while (seats := table.seats) and time.monotonic() < table.apart_until:
                if seats is not served:
                    reader.assign(_offsets(served := seats))
                fetched = reader.fetch(0.2, [place for seat in seats for place in seat.paused])
                for seat in seats:
                    seat.deliver(fetched)
                time.sleep(min(REST_SECONDS * len(fetched.reached), 0.5))


class Clusters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: list[Cluster] = []

    def of(self, settings: KafkaSettings) -> Cluster:
        access = settings.model_copy(update={"topics": []})
        with self._lock:
            if not (alike := [each for each in self._known if each.settings == access]):
                self._known += (alike := [Cluster(access)])
            return alike[0]


def _offsets(seats: list[Seat]) -> Offsets:
    return {place: offset for seat in seats for place, offset in seat.reached.items()}
