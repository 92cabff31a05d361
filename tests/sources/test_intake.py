"""The intake with no broker: messages are handed in, and the clock is moved by hand."""

import json

import pytest
from structlog.testing import capture_logs

from ntlstream.errors import UserError
from ntlstream.records import Expect, Idle, Rows
from ntlstream.sources.intake import Intake
from ntlstream.sources.pacing import PacingLimits
from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.source import StoredState
from ntlstream.stream.grid import Grid
from ntlstream.times import DAY, SECOND
from tests.clocks import ManualClock
from tests.messages import T0, settings

HOUR_SECONDS = 3600


class SettableClock(ManualClock):
    """Its wall clock starts a day after `T0`, and can be set apart from its monotonic one."""

    wall = T0 * SECOND + DAY

    def now(self):
        return self.wall + int(self.monotonic() * SECOND)


def rows(seconds, tag="x"):
    return [RawMessage(json.dumps({"time": T0 + each, tag: each}).encode()) for each in seconds]


class Feed:
    """The least that a source does, with a grid behind it. The lateness is 30 s."""

    def __init__(self, *partitions, stored=None, config=None, **limits):
        config = config or settings("json")
        self.clock, self.grid, self.partitions = SettableClock(), Grid(config), partitions
        self.intake = Intake(config, stored or StoredState(), PacingLimits(**limits), self.clock)
        self.rows, self.rejections = Rows.empty(), []
        self.grid.feed(self.intake.expect(partitions))

    def poll(self, after=0, backlog=(), **messages):
        """Returns what the grid is told besides the readings."""
        self.clock.advance(after)
        readings, rejections = self.intake.decode(messages)
        caught_up = set(self.partitions) - set(backlog)
        inputs = self.intake.pace(readings, caught_up, self.clock.monotonic())
        closed, skipped = self.grid.feed(inputs)
        self.rows = Rows.concat([self.rows, closed])
        self.rejections += rejections + skipped
        return [each for each in inputs if isinstance(each, Expect | Idle)]

    def values(self, tag="x"):
        return self.rows.with_tags((tag,)).values[:, 0].tolist()


def test_partitions_that_arrive_apart_give_whole_rows():
    feed = Feed("a", "b")
    feed.poll(a=rows(range(100)), backlog=["b"])
    assert not len(feed.rows)
    feed.poll(b=rows(range(100), "y"))
    feed.poll(after=30)
    assert feed.values("x") == feed.values("y") == list(range(100))
    assert not feed.rejections


def test_an_empty_partition_goes_idle_before_the_newest_one_does():
    feed = Feed("a", "empty", max_wait_seconds=15)
    feed.poll(a=rows(range(100)))
    assert feed.poll(after=14) == []
    assert feed.poll(after=1) == [Idle("empty")]
    assert feed.values() == list(range(69))  # the last 30 s may still get late readings
    assert feed.poll(after=15) == [Idle("a")]
    assert feed.values() == list(range(100))


def test_a_partition_with_a_backlog_is_waited_for_however_long_it_takes():
    feed = Feed("a", "slow")
    feed.poll(a=rows(range(100)), backlog=["slow"])
    assert feed.poll(after=HOUR_SECONDS, backlog=["slow"]) == [Idle("a")]
    assert not len(feed.rows)


def test_one_message_after_a_silence_makes_rows_wait_for_every_partition():
    feed = Feed("a", "b")
    assert feed.poll(after=30) == [Idle("a"), Idle("b")]
    assert feed.poll(b=rows([0])) == [Expect("a"), Expect("b")]


def test_a_partition_far_ahead_is_paused_until_the_others_catch_up():
    feed = Feed("a", "b", max_ahead=50)
    feed.poll(a=rows(range(50)), backlog=["a", "b"])
    assert feed.intake.paused == set()
    feed.poll(a=rows(range(50, 100)), backlog=["a", "b"])
    assert feed.intake.paused == {"a"}
    feed.poll(b=rows(range(100), "y"), backlog=["a", "b"])
    assert feed.intake.paused == set()


def test_a_partition_whose_clock_is_ahead_is_not_paused():
    feed = Feed("a", "b", max_ahead=50)
    for second in range(86_400, 86_500):
        feed.poll(after=1, a=rows([second + 3000]), b=rows([second], "y"))
    assert feed.intake.paused == set()


def test_nothing_is_read_while_the_clock_is_behind_the_stored_rows():
    feed = Feed("a", stored=StoredState(newest_tick=T0 * SECOND + 3 * DAY))
    with capture_logs() as logs:
        assert not feed.intake.check_clock()
        assert not feed.intake.check_clock()
        assert len(logs) == 1
        feed.clock.advance(60)
        assert not feed.intake.check_clock()
        assert len(logs) == 2
    assert "clock is behind the stored rows" in feed.intake.trouble.text
    feed.clock.wall += 2 * DAY
    assert feed.intake.check_clock()


def test_a_stamp_far_ahead_of_the_clock_is_rejected():
    feed = Feed("a")
    feed.poll(a=rows([0, 1, 26 * HOUR_SECONDS, 2]))
    feed.poll(after=30)
    assert feed.values() == [0, 1, 2]
    assert [(each.reason, each.count) for each in feed.rejections] == [("future", 1)]
    assert "this machine's clock" in feed.rejections[0].detail


def test_a_clock_that_is_set_back_while_reading_rejects_nothing():
    feed = Feed("a")
    feed.poll(a=rows(range(3)))
    feed.clock.wall -= 365 * DAY
    feed.poll(a=rows(range(3, 6)))
    feed.poll(after=30)
    assert (feed.values(), feed.rejections) == (list(range(6)), [])


def test_a_message_that_crashes_the_decoder_costs_only_itself(monkeypatch):
    decode = Mapper.__call__

    def with_a_bug(mapper, message):
        if message.value == b"poison":
            raise ZeroDivisionError
        return decode(mapper, message)

    monkeypatch.setattr(Mapper, "__call__", with_a_bug)
    feed = Feed("a")
    feed.poll(a=[*rows(range(5)), RawMessage(b"poison"), *rows(range(5, 9))])
    feed.poll(after=30)
    assert feed.values() == list(range(9))
    assert [(each.reason, each.sample) for each in feed.rejections] == [("unreadable", b"poison")]


def test_messages_that_cannot_be_decoded_for_now_are_not_rejected(monkeypatch):
    def unavailable(mapper, message):
        raise UserError("Cannot get schema 7")

    feed = Feed("a")
    with monkeypatch.context() as patch:
        patch.setattr(Mapper, "__call__", unavailable)
        with pytest.raises(UserError, match="schema 7"):
            feed.poll(a=rows(range(5)))
    feed.poll(a=rows(range(5)))
    feed.poll(after=30)
    assert (feed.values(), feed.rejections) == (list(range(5)), [])


def test_each_name_that_is_not_scored_is_logged_once():
    config = settings("json", tags=["a", "b", "d"])
    feed = Feed("p", config=config, stored=StoredState(active_tags=lambda: ("a",)))
    message = RawMessage(json.dumps({"time": T0, "a": 1, "b": 2, "c": 3, "d": "Auto"}).encode())
    with capture_logs() as logs:
        feed.poll(p=[message])
        feed.poll(p=[message])
    said = [entry.get("tags") or entry.get("names") or entry["examples"] for entry in logs]
    assert said == [["b"], ["c"], {"d": "Auto"}]
