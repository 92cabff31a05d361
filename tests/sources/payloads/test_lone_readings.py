"""The quick way through messages of one reading each must never change what is read."""

import json
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntlstream.sources.payloads import parser_for
from ntlstream.sources.payloads.decode import MessageDecoder
from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.times import HOUR, SECOND
from tests.messages import SHAPES, T0, TRUTH, as_json, decoded, decoder_for, iso, settings


def mostly(usual, unusual):
    return st.sampled_from(usual * 8 + unusual)


NAMES = mostly(["LT101", "plc.P101", " LT101", "label", 7], ["", None, True, 1.5, ["a"]])
ITEMS = st.fixed_dictionaries(
    {
        "tag": NAMES,
        "value": mostly([1.5, -2, True, None, "on", "?", "3.5", 10**400], [float("nan"), {}, [1]]),
        "time": mostly([T0, T0 + 1, T0 + 0.5, iso(T0)], [T0 + 500, -1, "soon", None, True]),
    },
    optional={
        "quality": mostly(["Good", "Bad", True, False, None, 1], [0, "odd", {"Code": 0}]),
        "Quality": st.sampled_from(["Good", "Bad"]),
        "meta": st.sampled_from([{"q": "Bad"}, "°C"]),
    },
)
MESSAGES = st.builds(
    RawMessage,
    ITEMS.map(lambda item: json.dumps(item).encode()),
    mostly([b"a.LT101", b"P101", b"\xff"], [None, b""]),
    st.sampled_from([1000 * T0, 1000 * T0 + 90_000]),
)
PAYLOADS = [
    {"format": "reading"},
    {"format": "reading", "quality": "wincc", "names": "short"},
    {"format": "reading", "quality_field": "meta.q", "time_field": "$timestamp"},
    {"format": "json", "tag_field": "tag"},
    {"format": "umh", "time_field": "time"},
]
CHANGES = [{}, {"report_by_exception": True}, {"tags": ["LT101"]}]


@given(st.sampled_from(PAYLOADS), st.sampled_from(CHANGES), st.lists(MESSAGES, max_size=4))
def test_the_mapper_reads_them_the_same(payload, changes, messages):
    config = settings(payload, **changes)

    def read():
        parser = parser_for(config.source, config.state_dir)
        decoder = MessageDecoder(config, "t/0", parser, live=True)
        batches = [decoder.decode(messages, (T0 + 100) * SECOND) for _ in range(2)]
        return [(vars(found), rejections) for found, rejections in batches], decoder.unused

    quick = read()
    with patch.object(Mapper, "lone_readings", return_value=None):
        np.testing.assert_equal(quick, read())


@pytest.mark.parametrize("name", ["reading", "umh"])
def test_they_skip_the_mapper(name, monkeypatch):
    monkeypatch.delattr(Mapper, "groups")
    more, messages = SHAPES[name]
    rows, rejections = decoded(settings({"format": name} | more), messages)
    assert (rows.values.tolist(), rejections) == ([list(row[1:]) for row in TRUTH], [])


def test_a_repeated_local_time_is_the_one_nearer_to_the_reading_before():
    decoder = decoder_for(settings("reading", files={"timezone": "Europe/Berlin"}))
    clocks = ["01:50", "02:10", "02:10", "02:30", "02:50", "02:10", "02:10"]
    messages = [as_json({"tag": "a", "value": 1, "time": f"2025-10-26 {at}"}) for at in clocks]
    time = decoder.decode(messages, 2**62)[0].time
    assert ((time - time[0]) * 3 // HOUR).tolist() == [0, 1, 1, 2, 3, 4, 4]
