"""The habits of kafka-python that the product works around, each shown on a real broker.

A probe asserts the habit and says what it saw. One that fails after an upgrade of the client marks
a workaround to look at again.
"""

import inspect
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from multiprocessing.synchronize import Event
from typing import Any
from unittest.mock import patch

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    codec,
    errors,
)
from kafka.record import _crc32c, default_records, util
from kafka.serializer import Deserializer

from ntlstream.sources.kafka.internals import poll_group
from tools.broker import Broker, free_port
from tools.faults.daemon import FORKS, PATIENCE_SECONDS


def it_has_no_asyncio_calls(address: str) -> str:
    public = [each for name, each in vars(KafkaConsumer).items() if not name.startswith("_")]
    assert not any(map(inspect.iscoroutinefunction, public))
    assert "not thread safe" in str(KafkaConsumer.__doc__)
    return "no public coroutine, and its own docs call it not thread safe"


def its_defaults_are_unsafe(address: str) -> str:
    place = _topic(address, 5)
    with KafkaProducer(bootstrap_servers=address, transactional_id=place.topic) as producer:
        producer.init_transactions()
        with _consumer(address, place, group_id=place.topic) as consumer:
            assert consumer.position(place) == 5
            producer.begin_transaction()
            producer.send(place.topic, b"aborted").get(30)
            producer.abort_transaction()
            assert _read(consumer, 1)[0].value == b"aborted"
    with _consumer(address, place, group_id=place.topic) as consumer:
        assert consumer.committed(place) > 5
    absent = TopicPartition(f"{place.topic}-absent", 0)
    with _consumer(address, absent, 0) as consumer, _admin(address) as admin:
        _until(lambda: consumer.poll(100) or absent.topic in admin.list_topics())
    return "it starts at the end, reads aborted messages, commits by itself and creates topics"


def it_jumps_over_deleted_offsets(address: str) -> str:
    place = _topic(address, 20)
    with _admin(address) as admin:
        admin.delete_records({place: 12})
    with _consumer(address, place, 5, auto_offset_reset="earliest") as consumer:
        assert _read(consumer, 1)[0].offset == 12
    return "asked for offset 5, it gave 12 and raised nothing"


def it_skips_the_start_of_a_recreated_topic(address: str) -> str:
    place = _topic(address, 5)
    with _consumer(address, place, 0, auto_offset_reset="none") as consumer:
        _read(consumer, 5)
        with _admin(address) as admin:
            admin.delete_topics([place.topic])
        _topic(address, 20, place.topic)
        assert _read(consumer, 1)[0].offset == 5
    return "it went on at offset 5 of the new topic and raised nothing"


def a_missing_topic_raises_nothing(address: str) -> str:
    place = TopicPartition(uuid.uuid4().hex, 0)
    with _consumer(address, place, 0, allow_auto_create_topics=False) as consumer:
        assert consumer.poll(1000) == {}
    return "poll returned nothing"


def poll_hangs_after_a_failure_to_decode(address: str) -> str:
    place, hung = _topic(address, 5, compression_type="lz4"), []
    for what in ("codec", "deserializer"):
        failed = FORKS.Event()
        process = FORKS.Process(target=_poll_again, args=(address, place, what, failed))
        process.start()
        try:
            assert failed.wait(PATIENCE_SECONDS)
            process.join(1.5)
            hung += [what] * process.is_alive()
        finally:
            process.kill()
    assert hung == ["codec", "deserializer"], hung
    return "after a missing codec, and after a deserializer's error, a 10 ms poll ran on for 1.5 s"


def listeners_run_on_its_own_thread(address: str) -> str:
    place, seen = _topic(address, 1), []

    class Listener(ConsumerRebalanceListener):  # type: ignore[misc]
        def on_partitions_revoked(self, revoked: object) -> None:
            seen.append(revoked)

        def on_partitions_assigned(self, assigned: object) -> None:
            try:
                consumer.commit({place: OffsetAndMetadata(1, "", -1)}, timeout_ms=1000)
            except Exception as error:
                seen.append((threading.current_thread(), error))

    with closing(KafkaConsumer(bootstrap_servers=address, group_id=place.topic)) as consumer:
        consumer.subscribe([place.topic], listener=Listener())

        def is_assigned() -> bool:
            poll_group(consumer)
            return bool(consumer.assignment())

        _until(is_assigned)
        thread, error = _until(lambda: [each for each in seen if isinstance(each, tuple)])[0]
    assert thread is not threading.current_thread()
    Listener().on_partitions_lost("lost")
    assert seen[-1] == "lost"
    return f"commit raised {type(error).__name__} there; a lost partition counts as revoked"


def the_default_assignor_favours_one_member(address: str) -> str:
    topics = [_topic(address, 0).topic for _ in range(3)]
    shares, done = [0, 0, 0], threading.Event()

    def member(number: int) -> None:
        options = {"group_id": topics[0], "heartbeat_interval_ms": 200}
        with closing(KafkaConsumer(*topics, bootstrap_servers=address, **options)) as consumer:
            while not done.wait(0.05):
                poll_group(consumer)
                shares[number] = len(consumer.assignment())

    def is_settled() -> bool:
        with suppress(errors.KafkaError):
            group = admin.describe_groups(topics[:1])[topics[0]]
            whole = (group["group_state"], len(group["members"])) == ("Stable", 3)
            return whole and sum(shares) == 3
        return False

    with ThreadPoolExecutor(3) as pool, _admin(address) as admin:
        try:
            pool.map(member, range(3))
            _until(is_settled)
            assert sorted(shares) == [0, 0, 3], shares
        finally:
            done.set()
    return "one of three members got all three topics"


def it_is_slow_without_crc32c(address: str) -> str:
    place, rates = _topic(address, 20_000, size=1000, batch_size=1 << 18), []
    for checksum in (_crc32c.crc, util.calc_crc32c):
        with (
            patch.object(default_records, "calc_crc32c", checksum),
            _consumer(address, place, 0) as consumer,
        ):
            started = time.process_time()
            rates.append(len(_read(consumer, 20_000)) / (time.process_time() - started))
    assert rates[1] > 3 * rates[0], rates
    return f"1 KB messages a CPU second: {rates[0]:,.0f} without, {rates[1]:,.0f} with"


def a_failed_start_blocks_and_leaks(address: str) -> str:
    threads, descriptors = threading.active_count(), len(os.listdir("/dev/fd"))  # noqa: PTH208
    took, error = _timed(lambda: KafkaConsumer(bootstrap_servers=f"127.0.0.1:{free_port()}"))
    threads = threading.active_count() - threads
    descriptors = len(os.listdir("/dev/fd")) - descriptors  # noqa: PTH208
    assert (took >= 29, threads > 0, descriptors > 0) == (True,) * 3, (took, threads, descriptors)
    return f"{error} after {took:.0f} s, leaving {threads} thread and {descriptors} descriptors"


def a_dead_broker_is_silence(broker: Broker) -> str:
    """It takes two minutes, and leaves the broker running."""

    def resumed_at(consumer: Any) -> float:
        _read(consumer, 1, patience=300)
        return time.monotonic()

    place = _topic(broker.address, 1)
    offsets = {place: OffsetAndMetadata(1, "", -1)}
    options = {"group_id": place.topic, "enable_auto_commit": False}
    with (
        _consumer(broker.address, place, 0) as usual,
        _consumer(broker.address, place, 0, reconnect_backoff_max_ms=1000) as eager,
        _consumer(broker.address, place, 0, **options) as committing,
        _consumer(broker.address, place, 0, **options) as asking,
        ThreadPoolExecutor(4) as pool,
    ):
        for consumer in (usual, eager, committing, asking):
            _read(consumer, 1)
        committing.commit(offsets)
        asking.committed(place)
        broker.stop()
        reads = [pool.submit(resumed_at, each) for each in (usual, eager)]
        time.sleep(1)  # for the consumers to see their sockets close
        calls = [
            pool.submit(_timed, call)
            for call in (lambda: committing.commit(offsets), lambda: asking.committed(place))
        ]
        time.sleep(90)
        silent = not any(read.done() for read in reads)
        waits = [
            "{1} after {0:.0f} s".format(*call.result()) if call.done() else "no answer in 90 s"
            for call in calls
        ]
        broker.start()
        _send(broker.address, place, 1)
        back = time.monotonic()
        late = [max(read.result() - back, 0) for read in reads]
    assert silent
    return (
        f"poll raised nothing for 90 s; commit: {waits[0]}; committed: {waits[1]}; reading resumed "
        f"after {late[0]:.1f} s, or {late[1]:.1f} s with reconnect_backoff_max_ms=1000"
    )


QUICK = [
    it_has_no_asyncio_calls,
    its_defaults_are_unsafe,
    it_jumps_over_deleted_offsets,
    it_skips_the_start_of_a_recreated_topic,
    a_missing_topic_raises_nothing,
    poll_hangs_after_a_failure_to_decode,
    listeners_run_on_its_own_thread,
    the_default_assignor_favours_one_member,
]
SLOW = [it_is_slow_without_crc32c, a_failed_start_blocks_and_leaks]


class _Refusing(Deserializer):  # type: ignore[misc]
    def deserialize(self, *_: object) -> None:
        raise ValueError


def _poll_again(address: str, place: Any, what: str, failed: Event) -> None:
    options = {"value_deserializer": _Refusing()} if what == "deserializer" else {}
    with _consumer(address, place, 0, **options) as consumer:
        codec.has_lz4 = lambda: what != "codec"
        with suppress(ValueError, errors.UnsupportedCodecError):
            _read(consumer, 1)
        failed.set()
        for _ in range(3):
            with suppress(ValueError, errors.UnsupportedCodecError):
                consumer.poll(10)


def _admin(address: str) -> "closing[Any]":
    return closing(KafkaAdminClient(bootstrap_servers=address))


def _topic(address: str, count: int, name: str | None = None, **sending: Any) -> Any:
    place = TopicPartition(name or f"client-{uuid.uuid4().hex}", 0)
    with _admin(address) as admin:
        admin.create_topics({place.topic: {"num_partitions": 1}}, wait_for_metadata=True)
    _send(address, place, count, **sending)
    return place


def _send(address: str, place: Any, count: int, size: int = 200, **options: object) -> None:
    with KafkaProducer(bootstrap_servers=address, **options) as producer:
        for each in [producer.send(place.topic, bytes(size)) for _ in range(count)]:
            each.get(60)


@contextmanager
def _consumer(address: str, place: Any, at: int | None = None, **options: object) -> Iterator[Any]:
    with closing(KafkaConsumer(bootstrap_servers=address, **options)) as consumer:
        consumer.assign([place])
        if at is not None:
            consumer.seek(place, at)
        yield consumer


def _read(consumer: Any, count: int, patience: float = PATIENCE_SECONDS) -> list[Any]:
    records, deadline = list[Any](), time.monotonic() + patience
    while len(records) < count:
        assert time.monotonic() < deadline
        records += [record for part in consumer.poll(100).values() for record in part]
    return records


def _until(condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def _timed(call: Callable[[], object]) -> tuple[float, str]:
    started, outcome = time.monotonic(), "success"
    try:
        call()
    except errors.KafkaError as error:
        outcome = type(error).__name__
    return time.monotonic() - started, outcome
