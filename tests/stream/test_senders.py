"""Gateways that resend, fall silent or have a wrong clock, from their messages to the rows."""

import numpy as np
import pytest

from ntlstream.records import Readings, Rows
from ntlstream.stream.grid import Grid
from ntlstream.times import HOUR, MINUTE, SECOND
from tests.live import Live
from tests.messages import T0, settings

A, B = ("a1", "a2"), ("b1", "b2")
layouts = pytest.mark.parametrize("second", ["q", "p"], ids=["own partition", "shared"])


def both(live, second, error=0):
    def send():
        live.row("p", live.now, A)
        live.row(second, live.now + error, B)

    return send


def first_alone(live):
    return lambda: live.row("p", live.now, A)


def after_an_outage(second, payload="json"):
    """Both were heard up to second 59. An hour later, the first has resent what it kept."""
    live = Live(settings(payload))
    if payload == "reading":
        live.row = lambda partition, at, tags: [
            live.send(partition, {"time": T0 + at, "tag": tag, "value": at}) for tag in tags
        ]
    live.run(60, both(live, second))
    live.run(40)
    live.poll(3560)
    for at in range(60, live.now):
        live.row("p", at, A)
    return live


@layouts
@pytest.mark.parametrize(("payload", "restart"), [("json", False), ("reading", True)])
def test_rows_wait_for_the_second_gateway_to_resend(second, payload, restart):
    live = after_an_outage(second, payload)
    live.run(45, first_alone(live))
    assert (live.newest, live.troubles) == (59, [("awaited", B)])
    if restart:
        live.restart()
    for at in range(60, live.now):
        live.row(second, at, B)
    live.run(16, both(live, second))
    assert live.values("b2", 0, 3670) == live.values("a1", 0, 3670) == list(range(3670))
    assert (live.counts, live.troubles) == ({}, [])


@layouts
def test_a_slow_resend_is_waited_for_while_it_gains(second):
    live = after_an_outage(second)
    for start in range(60, 4400, 20):
        for at in range(start, min(start + 20, live.now)):
            live.row(second, at, B)
        live.run(1, first_alone(live))
    assert live.values("b1", 0, 3700) == list(range(3700))
    assert not live.counts


@layouts
def test_a_gateway_that_comes_back_too_late_delays_the_other_by_a_minute_and_is_kept(second):
    live = after_an_outage(second)
    live.run(62, first_alone(live))
    assert live.newest >= live.now - 32
    for at in range(60, 3660):
        live.row(second, at, B)
    live.poll()
    assert live.counts == {"late": 7200}
    assert live.rejections[0].kept.value.tolist() == np.arange(60, 3660).repeat(2).tolist()


def test_a_gateway_that_sends_the_present_between_its_backlog_loses_neither():
    live = Live(settings("json"), ["p"])
    live.run(60, first_alone(live))
    live.poll(3600)
    for start in range(60, 3660, 360):
        live.row("p", live.now, A)
        for at in range(start, start + 360):
            live.row("p", at, A)
        live.poll()
    live.run(40, first_alone(live))
    assert (live.values("a1", 0, 3675), live.counts) == (list(range(3675)), {})


@layouts
def test_a_sender_that_dies_or_is_slow_delays_no_live_row(second):
    live = Live(settings("json"))
    live.run(60, both(live, second))
    for waited in range(200):
        if live.now % 90 == 0:
            live.row("p", live.now, ["lab"])
        live.run(1, first_alone(live))
        assert live.newest == live.now - 32 or (second == "q" and waited < 15)  # until it is idle


@layouts
@pytest.mark.parametrize("good_for", [0, 100])
@pytest.mark.parametrize(("error", "kind"), [(-3600, "behind"), (3000, "ahead")])
def test_a_wrong_clock_is_named_and_the_others_are_watched_live(second, good_for, error, kind):
    live = Live(settings("json"))
    live.run(good_for, both(live, second))
    live.run(70, both(live, second, error))
    assert live.newest >= live.now - 32
    (trouble,) = [each for each in live.grid.troubles if each.kind != "awaited"]
    assert (trouble.kind, trouble.tags, trouble.partition) == (kind, B, second)
    assert abs(trouble.span - abs(error) * SECOND) <= 2 * SECOND
    assert live.values("a1", 0, live.newest) == list(range(live.newest))
    if good_for or kind == "behind":
        live.run(80, both(live, second))
        assert (live.troubles, live.values("b1", live.newest, live.now)) == ([], [live.newest])


@pytest.mark.parametrize("by_exception", [False, True])
@pytest.mark.parametrize(("good_for", "wrong_for"), [(0, 3), (60, 3), (60, 200)])
def test_a_lone_clock_that_jumps_ahead_for_a_while_does_no_harm(by_exception, good_for, wrong_for):
    live = Live(settings("json", report_by_exception=by_exception), ["p"])
    live.run(good_for, first_alone(live))
    live.run(wrong_for, lambda: live.row("p", live.now + 3000, A))
    live.restart()
    back = live.now
    live.run(60, first_alone(live))
    live.run(40)
    assert live.values("a1", back, back + 3600) == list(range(back, back + 60))
    assert live.counts == {"future": 2 * wrong_for}


def test_three_stamps_ahead_do_no_harm_in_a_backlog_either():
    live = Live(settings("json"), ["p"])
    for at in range(200):
        live.row("p", at + 3000 * (at in (100, 101, 102)), A)
    live.poll(7200)
    live.run(40)
    assert (live.newest, live.counts) == (199, {"future": 6})


def test_stamps_that_stay_ahead_are_believed_in_the_end():
    live = Live(settings("json"), ["p"])
    live.run(60, first_alone(live))
    live.run(680, lambda: live.row("p", live.now + 1200, A))
    assert (live.newest, live.counts) == (live.now + 1200 - 32, {"future": 1200})


def test_a_clock_that_was_always_ahead_may_have_a_gap():
    live = Live(settings("json"), ["p"])
    for _ in range(2):
        live.run(80, lambda: live.row("p", live.now + 1200, A))
        assert (live.newest, live.counts) == (live.now + 1200 - 32, {})
        live.poll(900)
        live.restart()


def kepware(live, partition, **values):
    stamp = (T0 + live.now) * 1000
    live.send(partition, {"values": [{"id": n, "v": v, "t": stamp} for n, v in values.items()]})


def by_exception(live, second, minutes, every):
    """The first gateway reports every minute, and the second so many minutes apart, if at all."""
    for minute in range(minutes):
        kepware(live, "p", a1=live.now, a2=live.now)
        if every and minute % every == 0:
            kepware(live, second, b1=live.now, **({} if live.now else {"b2": 0}))
        live.poll(0)
        live.poll(60)


@layouts
def test_by_exception_a_dead_gateways_values_go_missing(second):
    live = Live(settings("kepware"))
    by_exception(live, second, 30, every=1)
    live.restart()
    by_exception(live, second, 30, every=0)
    assert live.values("b2", 0, 39 * 60) == [0] * 39 * 60
    assert np.isnan(live.values("b2", 41 * 60, 58 * 60)).all()
    assert live.values("a1", 58 * 60, 58 * 60 + 1) == [58 * 60]
    assert live.troubles == [("silent", B)]
    by_exception(live, second, 3, every=1)
    assert (live.troubles, live.values("b2", live.newest, live.now)) == ([], [0])


def test_by_exception_a_gateway_that_is_often_silent_for_long_is_not_dead():
    live = Live(settings("kepware", period="1m"))
    by_exception(live, "q", 25 * 20, every=20)
    assert not np.isnan(live.rows.values).any()
    by_exception(live, "q", 50, every=0)
    assert live.troubles == [("silent", B)]


def test_by_exception_outages_do_not_become_a_habit():
    live = Live(settings("kepware", period="1m"))
    by_exception(live, "q", 25, every=1)
    for _ in range(3):
        by_exception(live, "q", 40, every=0)
        assert live.troubles == [("silent", B)]
        kepware(live, "q", b1=-1, b2=0)  # it reconnects, and sends all that it has
        by_exception(live, "q", 5, every=1)


def test_by_exception_a_lone_tag_may_be_silent_for_ever():
    live = Live(settings("kepware", period="1m"))
    for minute in range(90):
        kepware(live, "p", a1=minute, a2=minute)
        if minute < 30:
            kepware(live, "q", b1=minute)
        live.poll(60)
    assert live.rows.with_tags(("b1",)).values[-1].tolist() == [29]


def opc(live, writer, payload, stated=True):
    item = {"DataSetWriterId": writer, "MessageType": "ua-keyframe" if payload else "ua-keepalive"}
    values = {name: {"Value": value, "SourceTimestamp": T0 + at} for name, value, at in payload}
    item |= {"Timestamp": T0 + live.now} if stated else {}
    live.send("p", {"Messages": [item | ({"Payload": values} if values else {})]})


@pytest.mark.parametrize("stated", [True, False], ids=["its own time", "the broker's time"])
@pytest.mark.parametrize("again", [[("level", 3.4, 0)], []], ids=["heartbeat", "keep-alive"])
def test_a_steady_value_is_held_while_its_sender_shows_that_it_is_there(again, stated):
    live = Live(settings("opc-publisher"), ["p"])
    opc(live, 1, [("level", 3.4, 0)], stated)
    for minute in range(40):
        live.poll(0)
        live.poll(60)
        if minute == 20:
            live.restart()
        opc(live, 1, again, stated)
    assert live.rows.values[: 38 * 60].tolist() == [[3.4]] * 38 * 60
    assert not live.counts


def test_a_keep_alive_does_not_vouch_for_another_writer():
    live = Live(settings("opc-publisher", period="1m"), ["p"])
    for minute in range(60):
        for writer, tags in ((1, A), (2, B)):
            if minute < 30:
                opc(live, writer, [(tag, minute, live.now) for tag in tags])
        opc(live, 1, [])
        live.poll(60)
    assert [kind for kind, _ in live.troubles] == ["silent"]
    np.testing.assert_array_equal(live.rows.values[-1], [29, 29, np.nan, np.nan])


@pytest.mark.parametrize("wait", [0, 3600])
@pytest.mark.parametrize(("then", "shown"), [({"pump": 0}, 0), ({"pump": "Bad"}, np.nan)])
def test_of_two_readings_with_one_stamp_the_later_message_wins(wait, then, shown):
    live = Live(settings("json", report_by_exception=True), ["p"])
    live.row("p", 0, ["pump", *A], 1)
    for at in range(wait):
        live.row("p", at, A)
    live.poll(wait)
    live.send("p", {"time": T0} | then)
    live.run(60, first_alone(live))
    np.testing.assert_array_equal(live.values("pump", wait, wait + 20), [shown] * 20)
    assert live.values("pump", 0, wait - 40) == [1] * (wait - 40)
    assert not live.counts


def test_a_historical_value_beside_a_live_one_displaces_nothing():
    live = Live(settings("kepware"), ["p"])
    for _ in range(6):
        kepware(live, "p", sp=5, flow=live.now)
        live.poll(60)
    items = [("sp", 99, 70), ("flow", 1, live.now)]
    live.send("p", {"values": [{"id": n, "v": v, "t": T0 + t} for n, v, t in items]})
    live.run(40)
    assert live.values("sp", 0, 360) == [5] * 360
    (late,) = live.rejections
    assert (late.kept.time.tolist(), late.kept.value.tolist()) == ([(T0 + 70) * SECOND], [99])
    assert late.kept.until < (T0 + 300) * SECOND


@pytest.mark.parametrize(("second", "by_exception"), [("p", False), ("q", True)])
def test_live_inputs_give_the_same_rows_however_they_are_cut_and_restored(second, by_exception):
    config = settings("json", report_by_exception=by_exception, period="10s")
    live, rng = Live(config), np.random.default_rng(0)
    for error, resent, minutes in [
        (0, 0, 8),
        (-HOUR, 0, 2),
        (None, 0, 14),
        (0, 14, 2),
        (40 * MINUTE, 0, 2),
        (3 * MINUTE, 0, 4),
    ]:
        for at in range(live.now - 60 * resent, live.now, 10):
            live.row(second, at, B)
        for _ in range(6 * minutes):
            live.row("p", live.now, A)
            if error is not None:
                live.row(second, live.now + error // SECOND, B)
            live.poll(10)

    def pieces(item):
        if not isinstance(item, Readings):
            return [item]
        cut, fields = rng.integers(len(item.time) + 1), (item.time, item.tag, item.value)
        return [
            Readings(
                item.partition,
                item.tags,
                *(each[part] for each in fields),
                item.received,
                item.together,
            )
            for part in (slice(cut), slice(cut, None))
        ]

    grid, parts, counted = Grid(config), [], 0
    for piece in (piece for item in live.inputs for piece in pieces(item)):
        snapshot, grid = grid.snapshot(), Grid(config)
        grid.restore(snapshot)
        rows, rejections = grid.feed([piece])
        parts, counted = [*parts, rows], counted + sum(each.count for each in rejections)
    assert counted == live.counts.total() > 150
    for rows in (Rows.concat(parts), Grid(config).feed(live.inputs)[0]):
        np.testing.assert_array_equal(rows.time, live.rows.time)
        np.testing.assert_array_equal(rows.values, live.rows.values)


def test_a_quiet_plants_snapshot_does_not_change_so_nothing_is_committed():
    live = Live(settings("json", period="1h"))
    for _ in range(4):
        live.poll(3600)
        both(live, "q")()
        live.poll()
    live.run(40)
    before = live.grid.snapshot()
    live.run(10)
    assert live.grid.snapshot() == before
