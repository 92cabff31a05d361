"""Every use of kafka-python beyond its public API: private attributes, internal classes, log text.

Any minor release may change these, so pyproject.toml pins the minor version. Before raising the
pin, check this file against the new release and run `python -m tools.faults client`.
"""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import msgspec
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.consumer import fetcher
from kafka.consumer.fetcher import Fetcher
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import CorruptRecordError, KafkaError
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from ntlstream.sources.payloads.message import RawMessage

Failure = Literal[
    "wrong_host",
    "expired",
    "untrusted",
    "login_refused",
    "mechanism_refused",
    "login_unwanted",
    "client_tls_refused",
    "handshake",
    "nothing_listens",
    "hung_up",
    "no_answer",
]

# The first that matches the client's log counts, so the specific ones come first.
_LOGGED: dict[Failure, str] = {
    "wrong_host": "mismatch",
    "expired": "certificate has expired",
    "untrusted": "CERTIFICATE_VERIFY_FAILED",
    "login_refused": "SaslAuthenticationFailed",
    "mechanism_refused": "UnsupportedSaslMechanism",
    "login_unwanted": "IllegalSaslState",
    "client_tls_refused": "ALERT",
    "handshake": "Handshake failed",
    "nothing_listens": "REFUSED",
    "hung_up": r"version=\(\d.{,99}disconnected",  # after the broker had told its version
}


class ConnectError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


def open_client(client: Callable[..., Any], options: dict[str, object]) -> Any:
    """`client(**options)`, which leaks nothing if it fails and raises `ConnectError`.

    kafka-python raises the same timeout whatever the cause, which shows only in its log.
    """
    networks = []  # a constructor that fails leaves their threads and sockets open

    def network(**configs: object) -> KafkaNetClient:
        networks.append(KafkaNetClient(**configs))
        # The clients do not pass this option on, so asking for a deleted topic would recreate it.
        networks[-1].cluster.config["allow_auto_create_topics"] = client is KafkaProducer
        return networks[-1]

    with _network_log() as log:
        try:
            return client(kafka_client=network, **options)
        except ValueError:  # a mistake in the options, though some are KafkaErrors too
            raise
        except (KafkaError, OSError):
            for opened in networks:
                opened.close()
            found = (name for name, sign in _LOGGED.items() if re.search(sign, log.text, re.I))
            raise ConnectError(next(found, "no_answer")) from None


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text += record.getMessage()


@contextmanager
def _network_log() -> Iterator[_Warnings]:
    logger, warnings = logging.getLogger("kafka.net"), _Warnings()
    logger.addHandler(warnings)
    try:
        yield warnings
    finally:
        logger.removeHandler(warnings)


def token_provider(token: Callable[[], str], extensions: dict[str, str]) -> object:
    """For OAUTHBEARER. The client takes only a subclass of its own internal class."""

    class Provider(AbstractTokenProvider):  # type: ignore[misc]
        def token(self) -> str:
            return token()

        def extensions(self) -> dict[str, str]:
            return extensions

    return Provider()


def positions(consumer: KafkaConsumer) -> dict[TopicPartition, int]:
    """The next offset of each assigned partition that has one.

    The public `position` goes through every partition to answer for one.
    """
    states = dict(consumer._subscription.assignment)
    return {place: state.position.offset for place, state in states.items() if state.position}


class _FetchPartition(msgspec.Struct, gc=False):
    """What a fetch asks of one partition.

    Each fetch makes one for every partition and compares it with the last. With the client's own
    class that takes 20 microseconds, which is most of what a quiet partition costs.
    """

    partition: int
    current_leader_epoch: int
    fetch_offset: int
    last_fetched_epoch: int
    partition_max_bytes: int

    def __getattr__(self, name: str) -> Any:
        return getattr(_FETCH_DEFAULTS, name)


_FETCH_DEFAULTS, fetcher._FetchPartition = fetcher._FetchPartition(), _FetchPartition


def keep_batches_whole(consumer: KafkaConsumer) -> None:
    """Makes a batch arrive as one record, whose value is a list. `as_messages` unpacks it.

    The client spends longer on each record than decoding a reading takes. It still checks each
    batch's CRC, leaves out aborted transactions and keeps the positions.
    """
    consumer._fetcher.PartitionRecords = _PartitionRecords


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, place: TopicPartition, batches: Any, *deserializers: Any) -> Any:
        return super()._unpack_records(place, _Batches(batches, self.fetch_offset), *deserializers)


class _Batches:
    def __init__(self, batches: Any, wanted_from: int) -> None:
        self._batches, self._wanted_from = batches, wanted_from

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        several = isinstance(batch, DefaultRecordBatch) and batch.records_count > 1
        wanted = several and batch.base_offset >= self._wanted_from and not batch.is_control_batch
        return _WholeBatch(batch._buffer) if wanted else batch


class _WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    _pos: int

    def __iter__(self) -> Iterator[DefaultRecord]:
        self._maybe_uncompress()
        try:
            records = self._records()
        except (ValueError, IndexError) as error:
            raise CorruptRecordError(f"A record is malformed: {error!r}") from None
        yield DefaultRecord(self.size_in_bytes, self.last_offset, None, None, None, records, [])

    def _records(self) -> list[RawMessage | DefaultRecord]:
        """A record with headers or with no value is left to the client.

        A record is its length, a byte, its time, its offset, its key's length, its key, its value's
        length, its value, and a count of headers. Numbers are zigzag varints, mostly of one byte.
        """
        data, end, records = bytes(self._buffer), self._pos, list[RawMessage | DefaultRecord]()
        appended = self.max_timestamp if self.timestamp_type == self.LOG_APPEND_TIME else None
        first = self.first_timestamp
        for _ in range(self.records_count):
            start = end
            if (length := data[start + 1]) < 128 <= data[start]:
                length, at = length << 6 | data[start] >> 1 & 63, start + 2
            else:
                length, at = decode_varint(data, start)
            end = at + length
            if (later := data[at + 1]) & 129:
                later, at = decode_varint(data, at + 1)
            else:
                later, at = later >> 1, at + 2
            while data[at] > 127:
                at += 1
            if data[at + 1] == 1:  # the length -1
                key, at = None, at + 2
            else:
                length, at = decode_varint(data, at + 1)
                key, at = data[at : at + length], at + length
            if not (length := data[at]) & 129:
                length, at = length >> 1, at + 1
            elif data[at + 1] < 128 <= length:
                length, at = data[at + 1] << 6 | length >> 1 & 63, at + 2
            else:
                length, at = decode_varint(data, at)
            if at + length == end - 1 and not data[end - 1]:
                records.append(RawMessage(data[at : end - 1], key, appended or first + later))
            else:
                self._pos = start
                records.append(self._read_msg())
        if end != len(data):
            raise ValueError("the batch is longer than its records")
        return records


def poll_group(consumer: KafkaConsumer) -> None:
    """Joins the group if that is due. It waits for one whole join, and never starts a second.

    So the caller can hand partitions over between two joins. The public `poll` needs a timeout.
    If that runs out during a join that new partitions set off, the client never reads the answer,
    and is left with no partitions and no heartbeats.
    """
    consumer._coordinator.poll()


def committed_offsets(
    consumer: KafkaConsumer, places: list[TopicPartition]
) -> dict[TopicPartition, OffsetAndMetadata]:
    """The group's offsets, in one request. The public `committed` takes one for each partition."""
    return dict(consumer._coordinator.fetch_committed_offsets(places))


class Assignor(CooperativeStickyAssignor):  # type: ignore[misc]
    """Moves few partitions, and each only once its owner has given it up.

    With the stock assignor, an expelled member claims its old partitions when it joins again, and
    can be given one that another member still holds; `forget` prevents that. Every join asks for
    `metadata`, so `before_joining` sees every expulsion, whereas a rebalance listener misses one
    in the middle of a rebalance.
    """

    def __init__(self, before_joining: Callable[[], None]) -> None:
        super().__init__()
        self._before_joining = before_joining
        self.held: set[int] = set()
        self.joining = True

    def forget(self) -> None:
        self.member_assignment, self.held = None, set()

    def metadata(self, topics: Any) -> Any:
        self.joining = True
        self._before_joining()
        return super().metadata(topics)

    def on_assignment(self, assignment: Any, generation: int) -> None:
        super().on_assignment(assignment, generation)
        self.held, self.joining = {place.partition for place in assignment.partitions()}, False
