"""Sparkplug B: aliases, births and deaths."""

import struct

import numpy as np
import pytest
from msgspec.structs import replace

from ntlstream.records import End, Rows
from ntlstream.stream.grid import Grid
from ntlstream.times import SECOND
from tests.messages import (
    T0,
    decoded,
    decoder_for,
    field,
    metrics_field,
    settings,
    sparkplug,
)

BIRTH = sparkplug("DBIRTH", T0, {1: b"a", 2: 1, 4: 2, 10: 5}, {1: b"b", 2: 2, 4: 10, 13: 1.0})


def test_aliases_outlive_a_restart_and_a_rebirth(tmp_path):
    config = settings("sparkplug", state_dir=tmp_path)
    early, late = (sparkplug("DDATA", second, {2: 1, 10: 0xFFFE}) for second in (T0 + 1, T0 + 9))
    assert "before its birth" in decoded(config, [early])[1][0].detail
    decoded(config, [BIRTH, sparkplug("DBIRTH", T0 + 5, {1: b"b", 2: 1, 4: 6, 10: 0})])
    rows, _ = decoded(config, [early, late])
    assert rows.tags == ("aqua/edge/plc/a", "aqua/edge/plc/b")
    assert rows.values[-1].tolist() == [-2, 0xFFFE]  # Int16, then UInt16


@pytest.mark.parametrize(
    ("news", "last"),
    [
        (sparkplug("NDEATH", T0 - 500, {1: b"bdSeq", 11: 3}, device=""), [np.nan, np.nan]),
        (sparkplug("DDEATH", T0 + 1), [np.nan, np.nan]),
        (sparkplug("DDATA", T0 + 1, {2: 1, 7: 1}), [np.nan, 1]),
        (
            sparkplug(
                "DDATA", T0 + 1, {2: 1, 10: 6, 9: field(1, b"Quality") + field(2, field(3, 500))}
            ),
            [np.nan, 1],
        ),
    ],
)
def test_a_death_a_null_or_a_stale_code_ends_a_value(tmp_path, news, last):
    rows, _ = decoded(settings("sparkplug", state_dir=tmp_path), [BIRTH, news])
    np.testing.assert_array_equal(rows.values, [[5, 1], last])


def test_a_death_counts_when_it_was_announced_and_only_for_its_own_connection(tmp_path):
    def of_node(kind, session):
        return sparkplug(kind, T0, {1: b"bdSeq", 11: session}, device="")

    sent = [
        (0, of_node("NBIRTH", 4)),
        (0, BIRTH),
        (2, of_node("NDEATH", 3)),
        (90, of_node("NDEATH", 4)),
    ]
    messages = [replace(message, timestamp=1000 * (T0 + 7 + second)) for second, message in sent]
    rows, _ = decoded(settings("sparkplug", state_dir=tmp_path), messages)
    np.testing.assert_array_equal(rows.values[:, 0], [5] * 90 + [np.nan])


@pytest.fixture
def config(tmp_path):
    return settings({"format": "sparkplug", "names": "short"}, state_dir=tmp_path)


def at(second, kind, *metrics, **more):
    """Kafka stamps it as its node does."""
    return replace(sparkplug(kind, T0 + second, *metrics, **more), timestamp=1000 * (T0 + second))


def metric(name, value, second=None, historical=False):
    stamp = {} if second is None else {3: 1000 * (T0 + second)}
    return {1: name.encode(), 4: 10, 13: float(value)} | stamp | ({5: 1} if historical else {})


def table(config, messages, restart=False):
    """Each tag's value at each second from `T0`, with one message a batch."""
    decoder, grid, parts = decoder_for(config), Grid(config), []
    for message in messages:
        decoder = decoder_for(config) if restart else decoder
        parts.append(grid.feed([decoder.decode([message], 2**62)[0]])[0])
    rows = Rows.concat([*parts, grid.feed([End()])[0]])
    assert rows.time[0] == T0 * SECOND
    columns = np.where(np.isnan(rows.values), None, rows.values).T.tolist()
    return dict(zip(rows.tags, columns, strict=True))


@pytest.mark.parametrize("restart", [False, True])
def test_a_rebirths_values_are_current_and_what_it_leaves_out_has_ended(config, restart):
    messages = [
        at(0, "DBIRTH", metric("sp", 4), metric("old", 1)),
        at(20, "DBIRTH", metric("sp", 4, 0)),
        at(30, "DDATA", metric("sp", 5)),
        at(40, "DDEATH"),
        at(50, "DBIRTH", metric("sp", 5, 30)),
        at(52, "DDATA", metric("sp", 6, 49), metric("flow", 1)),
    ]
    found = table(config, messages, restart)
    assert found["sp"] == [4] * 30 + [5] * 10 + [None] * 10 + [6] * 3
    assert found["old"] == [1] * 20 + [None] * 33
    assert table(config, messages[:-1], restart)["sp"][50] == 5


def test_a_rebirth_outranks_a_death_that_kafka_stamped_late(config):
    death = replace(at(0, "NDEATH", device=""), timestamp=1000 * (T0 + 12))
    born = [at(second, "NBIRTH", metric("sp", 5, 0), device="") for second in (0, 11)]
    later = at(15, "NDATA", metric("flow", 1), device="")
    assert table(config, [born[0], death, born[1], later])["sp"][-1] == 5


def test_a_nodes_rebirth_ends_the_devices_that_are_not_born_again(config):
    messages = [
        at(0, "DBIRTH", metric("a", 1)),
        at(0, "DDATA", metric("b", 2), device="/whose-birth-was-missed"),
        at(2, "NBIRTH", device=""),
        at(2, "DBIRTH", metric("a", 1, 0)),
    ]
    assert table(config, messages) == {"a": [1, 1, 1], "b": [2, 2, None]}


@pytest.mark.parametrize("beside_a_live_value", [True, False])
@pytest.mark.parametrize("second", [60, 290, 299])
def test_a_historical_value_never_displaces_a_newer_one(config, second, beside_a_live_value):
    past = metric("sp", 99, second, historical=True)
    flush = at(310, "DDATA", past, *[metric("flow", 2)] * beside_a_live_value)
    readings, _ = decoder_for(config).decode([flush], 2**62)
    assert readings.time[readings.value == 99].tolist() == [(T0 + second) * SECOND]

    live = [at(n, "DDATA", metric("flow", 1)) for n in range(10, 400, 10)]
    birth = at(0, "DBIRTH", metric("sp", 1), metric("flow", 1))
    messages = [birth, *live[:30], at(300, "DDATA", metric("sp", 5)), flush, *live[31:]]
    found = table(config, messages)["sp"]
    assert (found[:second], found[300:]) == ([1] * second, [5] * 91)


@pytest.mark.parametrize(
    ("numbers", "lost"),
    [
        ([254, 255, 0, 1], []),
        ([7, 8, 11, 12], [2]),
        ([255, 1], [1]),
        ([5, 6, "NDEATH", "NBIRTH", 1], []),
        ([5, "NCMD", 6], []),
        ([5, 4], [254]),
    ],
)
def test_a_gap_in_a_nodes_numbers_is_a_loss_and_a_repeat_is_none(config, numbers, lost):
    messages = [
        at(second, "DDATA", metric("a", 1), seq=each, device=f"/{second % 2}")
        if isinstance(each, int)
        else at(second, each, seq=0, device="")
        for second, each in enumerate(numbers)
    ]
    decoder = decoder_for(config)
    assert decoder.decode([*messages, messages[-1], messages[0]], 2**62)[1] == []
    assert [each.split(" messages")[0] for each in decoder.losses] == [
        f"at least {count} of Sparkplug node aqua/edge's" for count in lost
    ]


def test_templates_and_arrays_are_read_and_end_with_their_sender(config):
    def pump(speed):
        motor = {1: b"Motor", 4: 19, 18: metrics_field({1: b"Speed", 4: 3, 10: speed})}
        return metrics_field(motor)

    definition = {1: b"PumpType", 4: 19, 18: pump(0) + field(5, 1)}
    messages = [
        at(
            0,
            "DBIRTH",
            definition,
            {1: b"P1", 2: 1, 4: 19, 18: pump(7) + metrics_field(metric("On", 1))},
            {1: b"Zones", 2: 2, 4: 30, 16: struct.pack("<2f", 1.5, -2)},
            {1: b"Valves", 2: 3, 4: 32, 16: bytes([2, 0, 0, 0, 0b0100_0000])},
        ),
        at(1, "DDATA", {2: 1, 18: pump(2**32 - 3)}, {2: 2, 16: struct.pack("<f", 4)}),
        at(2, "DDATA", {2: 1, 7: 1}),
        at(3, "DDEATH"),
    ]
    assert table(config, messages, restart=True) == {
        "P1/Motor/Speed": [7, -3, None, None],
        "P1/On": [1, 1, None, None],
        "Zones[0]": [1.5, 4, 4, None],
        "Zones[1]": [-2, None, None, None],
        "Valves[0]": [0, 0, 0, None],
        "Valves[1]": [1, 1, 1, None],
    }


def test_what_is_not_read_is_named(config):
    decoder = decoder_for(config)
    unread = {1: b"Recipe", 4: 16, 17: b""}, {1: b"Wave", 4: 30, 16: bytes(4096)}
    decoder.decode([at(0, "DBIRTH", *unread)], 2**62)
    assert {name: "not read" in word for name, word in decoder.unused.words.items()} == {
        "Recipe": True,
        "Wave": True,
    }
