"""One sender's fault must not blind the plant, blank good tags, or be blamed on another."""

import numpy as np
import pytest

from ntlstream.monitor import Monitor
from ntlstream.records import Idle
from tests.live import Live
from tests.messages import settings
from tests.stream.test_senders import A, B, both, first_alone, kepware, layouts

STEP = 10


def plant(partitions=("p", "q"), payload="json", **more):
    return Live(settings(payload, **{"period": f"{STEP}s"} | more), partitions)


def run(live, seconds, each=lambda: None, step=STEP):
    for _ in range(seconds // step):
        each()
        live.poll(step)


def is_complete(live, tag, start, stop, step=STEP):
    stamps = list(range(start, stop, step))
    return live.values(tag, start, stop)[:: step // STEP] == stamps


def test_rows_go_on_without_a_topic_that_is_removed():
    live = plant()
    run(live, 100, both(live, "q"))
    live.clock.advance(120)
    live.partitions = ("p",)
    live.restart()
    live.feed([Idle("q")])
    for at in range(100, live.now, STEP):
        live.row("p", at, A)
    run(live, 100, first_alone(live))
    assert is_complete(live, "a1", 0, 280)
    assert live.troubles == []


@layouts
def test_a_clock_that_is_ahead_does_not_take_over_while_the_right_one_pauses(second):
    live = plant()
    run(live, 100, both(live, second))
    run(live, 100, both(live, second, 3000))
    run(live, 720, lambda: live.row(second, live.now + 3000, B))
    live.restart()
    run(live, 200, both(live, second, 3000))
    assert is_complete(live, "a1", 920, 1060)
    assert (live.counts["late"], live.troubles) == (0, [("ahead", B)])


@layouts
def test_a_clock_that_is_ahead_and_heard_first_stops_closing_rows(second):
    live = plant()
    run(live, 120, lambda: live.row(second, live.now + 1200, B))
    run(live, 600, both(live, second, 1200))
    assert live.newest <= 1320
    assert live.troubles == [("ahead", B)]
    run(live, 800, both(live, second, 1200))
    assert is_complete(live, "a1", 1340, 1460)


@pytest.mark.parametrize("period", [600, 900])
def test_three_stamps_ahead_do_no_harm_in_a_slow_plant(period):
    live = plant(["p"], period=f"{period}s")
    for count in range(20):
        wrong = 8 <= count < 11
        live.row("p", live.now + 3000 * wrong, A, value=999 if wrong else 1)
        live.poll(0)
        live.poll(period)
    assert (live.counts, np.nanmax(live.rows.values)) == ({"future": 6}, 1)


@layouts
@pytest.mark.parametrize("error", [120, 300])
def test_stamps_a_few_minutes_ahead_are_kept_for_their_rows(second, error):
    live = plant()
    run(live, 100, both(live, second))
    run(live, 800, both(live, second, error))
    assert is_complete(live, "a1", 0, 850)
    assert is_complete(live, "b1", 100 + error, 850)
    assert (live.counts, live.troubles) == ({}, [("ahead", B)])
    assert live.newest < live.now


def test_a_lone_clock_that_steps_a_few_minutes_ahead_loses_nothing():
    live = plant(["p"])
    run(live, 100, first_alone(live))
    run(live, 300, lambda: live.row("p", live.now + 150, A))
    assert is_complete(live, "a1", 250, 360)
    run(live, 600, lambda: live.row("p", live.now + 150, A))
    assert is_complete(live, "a1", 250, 1100)
    assert not live.counts


@pytest.mark.parametrize("alone", [False, True])
def test_a_rejected_reading_is_checked_against_its_limits(alone):
    live = plant(tags={"a1": {}, "b1": {"limits": [None, 100]}})
    for count in range(30):
        if not alone:
            live.row("p", live.now, ["a1"], 1)
        live.row("q", live.now + 3000 * (count >= 10), ["b1"], 500 if count >= 20 else 1)
        live.poll(STEP)
    (alert,) = Monitor(live.config, None).step(live.inputs).alerts
    assert [each.tag for each in alert.evidence] == ["b1"]
    assert live.newest < live.now


@layouts
@pytest.mark.parametrize(("error", "kind"), [(-45, "behind"), (-280, "behind"), (60, "ahead")])
def test_a_small_steady_offset_is_blamed_on_its_sender(second, error, kind):
    live = plant(period="5s")
    run(live, 120, both(live, second, error), 5)
    assert live.troubles == [("awaited", B)] * (error < 0)
    run(live, 120, both(live, second, error), 5)
    assert (live.troubles, live.counts) == ([(kind, B)], {})


def test_a_clock_that_steps_back_and_delays_all_rows_is_named():
    live = plant()
    run(live, 100, both(live, "q"))
    run(live, 500, both(live, "q", -280))
    assert live.troubles == [("behind", B)]


@pytest.mark.parametrize(("error", "kind"), [(-3600, "behind"), (3000, "ahead")])
def test_a_retired_senders_wrong_clock_is_forgotten(error, kind):
    live = plant()
    run(live, 100, both(live, "q"))
    run(live, 200, both(live, "q", error))
    run(live, 600, first_alone(live), 20)
    assert live.troubles == [(kind, B)]
    live.restart()
    run(live, 1300, first_alone(live), 20)
    assert live.troubles == []


@layouts
@pytest.mark.parametrize(
    ("every", "earlier", "live_first"),
    [(10, 120, False), (10, 0, True), (60, 0, False), (600, 0, False)],
    ids=["lost its link earlier", "sends the present first", "slow", "very slow"],
)
def test_the_second_gateways_backlog_is_scored(second, every, earlier, live_first):
    live = plant()

    def send():
        live.row("p", live.now, A)
        if live.now % every == 0:
            live.row(second, live.now, B)

    run(live, 3 * max(every, 60) - STEP, send)
    missed = live.now + -live.now % every
    run(live, earlier, first_alone(live))
    outage = live.now
    run(live, 60)
    live.poll(3540)
    for at in range(outage, live.now, STEP):
        live.row("p", at, A)
    run(live, 20, first_alone(live))
    if live_first:
        run(live, 10, both(live, second))
        live.restart()
    for at in range(missed, outage + 3620, every):
        live.row(second, at, B)
    run(live, 150, send)
    assert is_complete(live, "b1", missed + earlier, outage + 3600, every)
    assert live.counts["late"] <= 2 * earlier // STEP  # for rows that closed before the outage


@pytest.mark.parametrize(
    ("quiet_on", "is_judged"), [("t/0", False), ("t/1", False), ("other/0", True)]
)
def test_by_exception_lone_tags_are_silent_only_if_their_topic_is(quiet_on, is_judged):
    live = plant(dict.fromkeys(["t/0", quiet_on]), "kepware", period="1m")
    kepware(live, quiet_on, setpoint=5)
    for minute in range(60):
        kepware(live, "t/0", a1=minute, a2=minute)
        if minute < 30:
            kepware(live, quiet_on, valve=minute)
        live.poll(60)
    last = live.rows.with_tags(("setpoint", "valve")).values[-1]
    np.testing.assert_array_equal(last, [np.nan] * 2 if is_judged else [5, 29])
    assert bool(live.troubles) == is_judged


def test_by_exception_a_few_busy_minutes_are_no_habit():
    live = plant(payload="kepware")
    run(live, 300, lambda: (kepware(live, "p", a1=live.now), kepware(live, "q", b1=live.now, b2=0)))
    run(live, 1200, lambda: kepware(live, "p", a1=live.now), 60)
    assert (live.troubles, live.values("b1", live.newest, live.now)) == ([], [290])


def test_a_field_name_that_two_gateways_share_does_not_make_them_one():
    live = plant()
    for count in range(30):
        live.row("p", live.now, (*A, "rssi"))
        live.row("q", live.now - 3600 * (count >= 10), (*B, "rssi"))
        live.poll(STEP)
    assert live.troubles == [("behind", B)]
