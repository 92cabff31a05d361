"""The quick way through flat rows must never change what is read."""

import json

from hypothesis import given
from hypothesis import strategies as st

from ntlstream.sources.payloads.flat_rows import MAX_NAMES, FlatRows
from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.times import SECOND
from tests.messages import T0, as_json, decoder_for, iso, settings

NOT_AFTER = (T0 + 100) * SECOND
NAMES = ["LT101", "°C", "label", "quality", 'a"b', " LT101", "stamp", "n0"]
VALUES = st.one_of(
    st.floats(-1e3, 1e3),
    st.integers(-5, 5),
    st.sampled_from([None, True, 2**70, 10**400, float("nan"), float("-inf"), "on", "?", {}]),
)
STAMPS = st.sampled_from([T0, T0 + 0.5, 1000 * T0, iso(T0), T0 + 500, -1, "soon", None, True])
CHANGES = [{}, {"report_by_exception": True}, {"tags": ["LT101", "n0"]}]


def listed(found, rejections):
    tags = [found.tags[index] for index in found.tag]
    readings = sorted(zip(found.time.tolist(), tags, found.value.tolist(), strict=True))
    return readings, set(found.tags), rejections


@given(st.data(), st.lists(st.sampled_from(NAMES), min_size=1, unique=True))
def test_what_came_before_does_not_change_a_batch(data, names):
    payload = data.draw(st.sampled_from([{}, {"quality": "opc-da"}]))
    config = settings({"format": "json"} | payload, **data.draw(st.sampled_from(CHANGES)))
    used, fresh = decoder_for(config), decoder_for(config)
    for _ in range(2):
        used.decode([as_json({"time": T0} | dict.fromkeys(names))], NOT_AFTER)
    row = st.fixed_dictionaries({"time": STAMPS} | dict.fromkeys(names, VALUES))
    batch = [RawMessage(json.dumps(each).encode()) for each in data.draw(st.lists(row, max_size=2))]
    assert listed(*used.decode(batch, NOT_AFTER)) == listed(*fresh.decode(batch, NOT_AFTER))


def test_rows_like_the_last_ones_skip_the_mapper(monkeypatch):
    decoder = decoder_for(settings("json"))
    for second in range(2):
        decoder.decode([as_json({"time": T0 + second, "a": 1, "b": 2})], NOT_AFTER)
    monkeypatch.delattr(Mapper, "groups")
    found = decoder.decode([as_json({"b": None, "a": 3.5, "time": iso(T0 + 2)})], NOT_AFTER)
    assert listed(*found) == ([((T0 + 2) * SECOND, "a", 3.5)], {"a"}, [])


def test_very_wide_rows_stay_with_the_mapper_whose_cost_ignores_their_order(monkeypatch):
    monkeypatch.delattr(FlatRows, "read")
    decoder, names = decoder_for(settings("json")), [f"t{n}" for n in range(MAX_NAMES + 1)]
    for order in (names, names, names[::-1]):
        found, _ = decoder.decode([as_json({"time": T0} | dict.fromkeys(order, 1))], NOT_AFTER)
        assert found.tags == tuple(order)
