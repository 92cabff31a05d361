"""The brokers' ways of numbering that Mosquitto does not show."""

import pytest

from ntlstream.sources.mqtt.connection import IN_FLIGHT
from ntlstream.sources.mqtt.session import Session


def after(ids, stamped=False):
    """The session of the next connection."""
    session = Session([], stamped)
    assert all(session.is_new(each, False, b"t", b"1") for each in ids)
    session.take_note()
    return Session([session.summary()], stamped)


def test_a_bare_value_is_old_only_if_marked_and_the_same():
    session = after([1, 2, 3, 4])
    assert not session.is_new(1, True, b"t", b"1")
    assert session.is_new(2, False, b"t", b"1")
    assert session.is_new(3, True, b"t", b"0")
    assert session.is_new(4, True, b"other", b"1")


def test_a_stamped_message_is_old_also_unmarked_but_only_once():
    session = after([1], stamped=True)
    assert [session.is_new(1, False, b"t", b"1") for _ in range(2)] == [False, True]


def test_all_that_can_be_in_flight_is_remembered_and_little_more():
    session = after(range(1, 3 * IN_FLIGHT))
    assert not session.is_new(2 * IN_FLIGHT, True, b"t", b"1")
    assert session.is_new(IN_FLIGHT, True, b"t", b"1")


@pytest.mark.parametrize(
    ("ids", "skipped"),
    [
        ([*range(1, 20), 25], 5),
        ([*range(65_520, 65_536), 1, 2], 0),
        ([*range(65_520, 65_534), 3], 4),
        ([*range(1, 20), 1, 2, 3, *range(7, 20), 30], 0),  # the lowest that is free
        ([977, 12, 13, 40_000, 5, 6, 7, 90], 0),
    ],
)
def test_only_a_broker_that_counts_tells_of_losses(ids, skipped):
    session = Session([], True)
    for each in ids:
        session.is_new(each, False, b"t", b"1")
    assert session.skipped == skipped
