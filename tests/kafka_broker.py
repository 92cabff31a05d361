"""A pytest plugin that gives tests a real Apache Kafka broker."""

import os
from contextlib import contextmanager

import pytest

from tools.broker import Broker, BrokerError, free_port


@contextmanager
def running_broker(folder, **options):
    """A broker of the test's own. Without one the test is skipped, or fails under CI."""
    try:
        broker = Broker(folder, free_port(), **options)
        broker.start()
    except BrokerError as error:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"no Kafka broker: {error}")
    try:
        yield broker
    finally:
        broker.stop()


@pytest.fixture(scope="session")
def kafka_bootstrap(tmp_path_factory):
    """The `host:port` of a broker that all tests share, so each needs topics of its own."""
    if address := os.environ.get("KAFKA_BOOTSTRAP"):
        yield address
    else:
        with running_broker(tmp_path_factory.mktemp("kafka")) as broker:
            yield broker.address
