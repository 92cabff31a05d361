"""The grid against a plain loop, and under every way of cutting and mixing its input."""

from collections import Counter

import numpy as np
import pytest

from ntlstream.config.schema import Config
from ntlstream.records import End, Expect, Idle, Readings, Rows
from ntlstream.stream import fill
from ntlstream.stream.grid import Grid
from ntlstream.stream.words import VOID
from ntlstream.times import DAY, MILLISECOND, SECOND

START = 20_000 * DAY
TAGS = ("a", "b", "c", "d")
LATENESS = 2 * SECOND


def settings(**changes):
    source = {"kafka": {"bootstrap_servers": "x:1", "topics": "t"}, "lateness": "2s"}
    return Config(**{"plant": "p", "period": "1s", "source": source} | changes)


def message(partition, *readings):
    time, tag, value = zip(*readings, strict=True)
    index = np.array([TAGS.index(name) for name in tag])
    return Readings(partition, TAGS, np.array(time), index, np.array(value, float))


def at(second, tag="a", value=None):
    return message("p", (START + round(second * SECOND), tag, second if value is None else value))


def run(config, steps, restore=False):
    grid, parts, skipped = Grid(config), [], Counter()
    for inputs in steps:
        rows, rejections = grid.feed(inputs)
        parts.append(rows)
        for rejection in rejections:
            skipped[rejection.reason] += rejection.count
        if restore:
            snapshot, grid = grid.snapshot(), Grid(config)
            grid.restore(snapshot)
    return Rows.concat(parts).with_tags(TAGS), skipped


def partitions(rng, wild=False, voids=False):
    """Three senders with jitter, repeats and late readings; if wild, gaps and false stamps too."""
    senders = {}
    for name in "xyz":
        now, readings = START + 60 * SECOND, []
        for index in range(60):
            now += int(rng.choice([0, 250, 1000, 1000, 1750])) * MILLISECOND
            stamp = now - int(rng.choice([0, 0, 0, 500, 2000, 3500])) * MILLISECOND * (index > 9)
            if wild and rng.random() < 0.05:
                now += 40 * SECOND
            if wild and rng.random() < 0.05:
                stamp += int(rng.choice([-DAY, DAY, -19_000 * DAY]))
            value = VOID if voids and rng.random() < 0.1 else float(rng.integers(100))
            readings.append((stamp, rng.choice(TAGS, p=[0.5, 0.3, 0.15, 0.05]), value))
        senders[name] = readings
    return senders


def shuffled(senders, rng):
    """The partitions mixed at random, each in its own order, and cut into steps at random."""
    waiting = {name: list(readings) for name, readings in senders.items()}
    steps = [[Expect(name) for name in senders]]
    while names := [name for name in waiting if waiting[name]]:
        name, size = str(rng.choice(names)), rng.choice([1, 1, 3, 20])
        steps += [[]] * (rng.random() < 0.5)
        steps[-1].append(message(name, *waiting[name][:size]))
        del waiting[name][:size]
    return [*steps, [End()]]


def late_count(steps, config):
    """By exception a tag's first value misses nothing, nor does one under its newest stamp."""
    newest, of_tag, late = {}, {}, 0
    for each in (each for step in steps for each in step if isinstance(each, Readings)):
        for stamp, tag in zip(each.time, each.tag, strict=True):
            restated = config.by_exception and of_tag.setdefault(tag, stamp) == stamp
            late += stamp < newest.setdefault(each.partition, stamp) - LATENESS and not restated
            newest[each.partition] = max(newest[each.partition], stamp)
            of_tag[tag] = max(of_tag.get(tag, stamp), stamp)
    return late


def plain_loop(senders, config):
    kept = []
    for readings in senders.values():
        newest = readings[0][0]
        for reading in readings:
            if reading[0] >= newest - LATENESS or config.by_exception:
                first_row = -(-max(reading[0], newest - LATENESS) // SECOND) * SECOND
                kept.append((*reading, first_row))
            newest = max(newest, reading[0])
    stamps = [stamp for stamp, *_ in kept]
    ticks = range(-(-min(stamps) // SECOND) * SECOND, max(stamps) + SECOND, SECOND)
    values = np.full((len(ticks), len(TAGS)), np.nan)
    for row, tick in enumerate(ticks):
        for column, tag in enumerate(TAGS):
            before = [
                (t, due, order, value)
                for order, (t, name, value, due) in enumerate(kept)
                if name == tag and due <= tick
            ]
            if before:
                heard, *_, value = max(before)
                if config.by_exception:
                    heard = max(time for time, *_, due in kept if due <= tick)
                if tick - heard <= config.age_limit(tag) and value != VOID:
                    values[row, column] = value
    return Rows(np.array(ticks), TAGS, values)


def assert_same(rows, expected):
    np.testing.assert_array_equal(rows.time, expected.time)
    np.testing.assert_array_equal(rows.values, expected.values)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"tags": {"a": {"max_age": "0s"}, "b": {"max_age": "1500ms"}, "c": None, "d": None}},
        {"report_by_exception": True, "max_age": "500ms"},
    ],
)
def test_rows_equal_a_plain_loop(seed, changes):
    rng, config = np.random.default_rng(seed), settings(**changes)
    senders = partitions(rng, voids=config.by_exception)
    rows, skipped = run(config, steps := shuffled(senders, rng))
    assert_same(rows, plain_loop(senders, config))
    assert skipped == {"late": late_count(steps, config)}


@pytest.mark.parametrize("seed", range(20))
def test_batching_interleaving_and_restoring_change_nothing(seed, monkeypatch):
    monkeypatch.setattr(fill, "GAP_ROWS", 7)
    rng, config = np.random.default_rng(seed), settings(report_by_exception=seed % 4 == 0)
    senders = partitions(rng, wild=True, voids=config.by_exception)
    whole = [*map(Expect, senders), *(message(n, *own) for n, own in senders.items()), End()]
    expected, skipped = run(config, [whole])
    for restore in (False, True):
        steps = shuffled(senders, rng)
        rows, again = run(config, [[i] for s in steps for i in s] if restore else steps, restore)
        assert_same(rows, expected)
        if config.by_exception:  # whether one partition restates another depends on their order
            again["late"] = skipped["late"]
        assert again == skipped


def test_a_row_closes_only_when_every_partition_is_past_it():
    grid = Grid(settings())
    assert not len(grid.feed([Expect("quiet"), *map(at, range(10))])[0])
    assert grid.feed([Idle("quiet")])[0].values[:, 0].tolist() == list(range(7))


def test_one_false_stamp_costs_only_itself():
    rows, skipped = run(settings(), [[*map(at, [0, 1, 2, 3, 86_400, 4, 5]), End()]])
    assert rows.values[:, 0].tolist() == [0, 1, 2, 3, 4, 5]
    assert skipped == {"future": 1}


def test_a_gap_of_years_is_a_bounded_number_of_empty_rows():
    seconds = [0, 1, 2, 10**9, 10**9 + 1, 10**9 + 2]
    rows, _ = run(settings(), [[*map(at, seconds), End()]])
    assert len(rows) == 6 + 5 + fill.GAP_ROWS
    assert rows.values[-3:, 0].tolist() == seconds[3:]
    assert np.isnan(rows.values[8:-3]).all()  # not zero, and not interpolated


def test_a_dead_sensor_goes_missing_by_time_and_the_rest_carry_on():
    rows, _ = run(settings(), [[at(0, "b", 7), *map(at, range(10)), End()]])
    np.testing.assert_array_equal(rows.values[:, 1], [7] * 6 + [np.nan] * 4)
    assert rows.values[:, 0].tolist() == list(range(10))


def test_by_exception_a_silent_tag_is_unchanged_until_it_goes_bad():
    inputs = [at(0, "b", 7), *map(at, range(2000)), at(2000, "b", VOID), at(2001), End()]
    rows, _ = run(settings(report_by_exception=True), [inputs])
    np.testing.assert_array_equal(rows.values[:, 1], [7] * 2000 + [np.nan] * 2)


def test_a_tag_with_its_own_age_limit_keeps_it_by_exception():
    config = settings(report_by_exception=True, tags={"a": None, "b": {"max_age": "2s"}})
    rows, _ = run(config, [[at(0, "b", 7), *map(at, range(5)), End()]])
    np.testing.assert_array_equal(rows.values[:, 1], [7, 7, 7, np.nan, np.nan])


@pytest.mark.parametrize("restore", [False, True])
def test_by_exception_a_late_change_holds_from_the_first_open_row(restore):
    stale = at(3, "b", 9)  # older than the change, so it changes nothing
    inputs = [at(0, "b", 0), *map(at, range(10)), at(4, "b", 1), at(10), at(11), stale, End()]
    rows, skipped = run(settings(report_by_exception=True), [[i] for i in inputs], restore)
    assert rows.values[:, 1].tolist() == [0] * 7 + [1] * 5
    assert skipped["late"] == 2


def test_by_exception_a_change_for_a_row_that_closed_in_silence_holds_from_the_next():
    inputs = [at(0, "b", 0), *map(at, range(5)), Idle("p"), at(3, "b", 1), at(5), End()]
    rows, _ = run(settings(report_by_exception=True), [inputs])
    assert rows.values[:, 1].tolist() == [0] * 4 + [1] * 2
