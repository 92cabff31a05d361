import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntlstream.sources.payloads.decode import MAX_BYTES
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.stream.words import is_good
from ntlstream.times import HOUR, SECOND
from tests.messages import SHAPES, T0, TRUTH, as_json, decoded, decoder_for, iso, settings


def read(payload, *messages, **changes):
    """Each reading as (seconds from T0, tag, value), and what was skipped."""
    messages = [m if isinstance(m, RawMessage) else as_json(m) for m in messages]
    found, rejections = decoder_for(settings(payload, **changes)).decode(messages, 2**62)
    tags = [found.tags[index] for index in found.tag]
    seconds = ((found.time - T0 * SECOND) / SECOND).tolist()
    return list(zip(seconds, tags, found.value.tolist(), strict=True)), rejections


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_rows(shape, tmp_path):
    extra, messages = SHAPES[shape]
    rows, rejections = decoded(settings({"format": shape} | extra, state_dir=tmp_path), messages)
    assert (rows.tags, rejections) == (("LT101", "P101"), [])
    assert np.column_stack([rows.time / SECOND, rows.values]).tolist() == list(map(list, TRUTH))


def test_series_that_share_a_field_stay_apart_by_default():
    lines = b"tank,id=a level=1 1772431200\ntank,id=b level=2 1772431200\n"
    assert read("influx", RawMessage(lines)) == (
        [(0, "tank.a.level", 1), (0, "tank.b.level", 2)],
        [],
    )


def test_influx_escapes_types_and_nanoseconds():
    line = (
        rb'a\,b,k\=1=raw\ water n\ 1=412i,u=7u,s="On",note="x, \"y\" z=1",b=F 1772431200123456999'
    )
    found, rejections = read("influx", RawMessage(b"# note\nnot a line\n" + line))
    expected = {"n 1": 412, "u": 7, "s": 1, "b": 0}
    assert found == [(0.123456, f"a,b.raw water.{name}", v) for name, v in expected.items()]
    assert [item.count for item in rejections] == [1]


def test_an_influx_line_with_no_stamp_takes_the_messages():
    assert read("influx", RawMessage(b"m x=1", None, 1000 * T0 + 500))[0] == [(0.5, "m.x", 1)]


@pytest.mark.parametrize(
    "stamp",
    [T0, T0 * 10**3, T0 * 10**6, T0 * 10**9, str(T0), float(T0), iso(T0), "2026-03-02 07:00+01:00"],
)
def test_stamps_in_any_unit(stamp):
    assert read("json", {"time": stamp, "x": 1})[0] == [(0, "x", 1)]


def test_a_sites_own_fields_and_time_format():
    payload = {"format": "reading", "items_field": "d.list", "tag_field": "m.n", "value_field": "v"}
    message = {"time": "02.03.2026 07:00", "d": {"list": [{"m": {"n": "x"}, "v": 2}, {"v": 3}]}}
    payload["time_format"] = "%d.%m.%Y %H:%M"
    found, [skipped] = read(payload, message, files={"timezone": "Europe/Berlin"})
    assert found == [(0, "x", 2)]
    assert "tag_field" in skipped.detail


def test_local_stamps_rise_evenly_through_the_hour_that_repeats():
    clock = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    messages = [{"time": f"2026-10-25 {at}", "x": 1} for at in clock]
    found, _ = read("json", *messages, files={"timezone": "Europe/Berlin"})
    assert set(np.diff([second for second, _, _ in found])) == {1800}


def test_a_bad_value_costs_only_itself_and_is_never_zero():
    text = (
        f'{{"time":{T0},"a":NaN,"b":1e39,"c":1000000000.25,"d":null,"e":1e999,"f":"I/O Timeout"}}'
    )
    assert read("json", RawMessage(text.encode())) == (
        [(0, "b", 1e39), (0, "c", 1000000000.25)],
        [],
    )
    assert read("json", {"time": T0, "a": 10**400, "b": 1})[0] == [(0, "b", 1)]


@pytest.mark.parametrize(
    ("scheme", "good", "bad"),
    [
        ("opc-ua", [0, "0x00A90000", {}, {"Code": 0}], [0x40000000, 0x80310000, -2144272384]),
        ("aveva", [0, "0"], [1, 16]),
        ("opc-da", [192, 216, "192.0"], [64, 0]),
        ("sparkplug", [192], [0, 500]),
        ("wincc", [1], [0]),
        (None, ["Good", True, "OK (0x0)"], ["Bad", "Uncertain", False, {"Symbol": "BadNoData"}]),
    ],
)
def test_quality_follows_the_declared_scheme(scheme, good, bad):
    messages = [
        {"time": T0, "tag": "x", "value": n, "quality": q} for n, q in enumerate(good + bad)
    ]
    found, rejections = read({"format": "reading", "quality": scheme}, *messages)
    assert ([value for _, _, value in found], rejections) == (list(range(len(good))), [])


def test_a_quality_code_with_no_scheme_is_not_guessed():
    assert is_good(0, None) is None
    found, [skipped] = read("reading", {"time": T0, "tag": "x", "value": 1, "quality": 0})
    assert not found
    assert "source.payload.quality" in skipped.detail


def test_telegrafs_quality_is_a_verdict_in_words_and_a_tag_in_numbers():
    lines = b'm x=1,Quality="BadNoData (0x809B0000)" 1772431200\nm x=2,Quality=0.9 1772431201'
    assert read("influx", RawMessage(lines))[0] == [(1, "m.x", 2), (1, "m.Quality", 0.9)]


def test_a_bad_sample_ends_a_held_value():
    def frame(second, **values):
        payload = {tag: value | {"SourceTimestamp": iso(second)} for tag, value in values.items()}
        return as_json({"Messages": [{"Payload": payload}, {"MessageType": "ua-keepalive"}]})

    messages = [
        frame(T0, a={"Value": 1}, b={"Value": {"Type": 11, "Body": 5}}),
        frame(T0 + 1, a={"StatusCode": {"Code": 0x80310000}}),
        frame(T0 + 2, a={"Value": 1, "StatusCode": 0x40900000}),
        frame(T0 + 20, a={"Value": 2}),
    ]
    rows, rejections = decoded(settings("opc-publisher"), messages)
    np.testing.assert_array_equal(rows.values.T, [[1, *[np.nan] * 19, 2], [5] * 21])
    assert not rejections


def test_a_value_restated_under_the_stamp_of_its_last_change_is_not_lost():
    def kepware(*items):
        return as_json({"values": [{"id": n, "v": v, "t": 1000 * t} for n, v, t in items]})

    messages = [kepware(("a", n, T0 + n)) for n in range(3)]
    messages.append(kepware(("a", 3, T0 + 3), ("valve", 1, T0 - 86_400)))
    rows, rejections = decoded(settings("kepware"), messages)
    assert (rows.values[-4:].tolist(), rejections) == ([[n, 1] for n in range(4)], [])


def test_names_are_mapped_and_what_is_left_out_is_known():
    config = settings(
        "json", tags=["LT101", "mode"], rename={"LT_101": "LT101"}, states={"Auto": 2}
    )
    decoder = decoder_for(config)
    rows = [{"LT_101": 1, "MODE": "auto", "new": 3, "ATT_FLAG": 1}, {"mode": "Cascade"}]
    found, _ = decoder.decode([as_json({"time": T0} | row) for row in rows], 2**62)
    assert (found.tags, found.value.tolist()) == (("LT101", "mode"), [1, 2])
    assert (decoder.unused.unlisted, decoder.unused.words) == ({"new"}, {"mode": "Cascade"})


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"\xff\x00", "not JSON"),
        (b"7", "not a JSON object"),
        (b'{"x": 1}', "source.payload.time_field"),
        (b'{"time": "03/04/26", "x": 1}', "source.payload.time_format"),
        (b'{"time": "9999-12-31T00:00:00Z", "x": 1}', "between 1970 and 2200"),
        (b'{"time": 1772431200, "tag": "x", "value": 1}', "source.payload to reading"),
        (b'{"time": 1772431200, "fields": {"x": 1}}', "nested"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(b" " * (MAX_BYTES + 1), "bytes", id="large"),
    ],
)
def test_an_unreadable_message_is_counted_kept_and_skipped(message, cause):
    found, [skipped] = read("json", RawMessage(message), {"time": T0, "x": 1}, RawMessage(message))
    assert found == [(0, "x", 1)]
    assert cause in skipped.detail
    assert (skipped.count, skipped.sample) == (2, message[:512])


def test_a_stamp_ahead_of_the_clock_is_rejected():
    message = as_json({"time": T0 + 7200, "x": 1})
    found, [skipped] = decoder_for(settings("json")).decode([message], T0 * SECOND + HOUR)
    assert (len(found.time), skipped.reason) == (0, "future")


KEYS = st.sampled_from(
    [
        "time",
        "timestamp",
        "t",
        "ts",
        "tag",
        "id",
        "value",
        "v",
        "Value",
        "q",
        "quality",
        "StatusCode",
        "Code",
        "Symbol",
        "Body",
        "name",
        "tags",
        "fields",
        "Quality",
        "metrics",
        "values",
        "Messages",
        "Payload",
        "SourceTimestamp",
        "timestamp_ms",
        "x",
    ]
)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5) | st.just(T0),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=15,
)


@given(DOCUMENTS)
def test_any_json_gives_finite_readings_or_a_rejection(document):
    for shape in ("json", "reading", "telegraf", "kepware", "opc-publisher", "plc4x", "umh"):
        found, _ = read(shape, as_json(document, "k"), report_by_exception=False)
        assert np.isfinite([value for _, _, value in found]).all()


@given(
    st.dictionaries(
        st.text('ab ,="é', min_size=1, max_size=6).map("x{}x".format),
        st.floats(allow_nan=False, allow_infinity=False),
        min_size=1,
    )
)
def test_influx_fields_survive_escaping(fields):
    escapes = str.maketrans({char: f"\\{char}" for char in " ,="})
    body = ",".join(f"{name.translate(escapes)}={value!r}" for name, value in fields.items())
    found, _ = read({"format": "influx", "names": "short"}, RawMessage(f"m {body} {T0}".encode()))
    assert {tag: value for _, tag, value in found} == fields


@pytest.mark.parametrize(
    ("payload", "shape"),
    [
        ("json", lambda value, quality: {"x": value, "quality": quality}),
        ("json", lambda value, quality: {"x": {"value": value, "Quality": quality}}),
        ({"tag_field": "n"}, lambda value, quality: {"n": "x", "value": value, "quality": quality}),
    ],
)
def test_a_quality_field_counts_without_being_named(payload, shape):
    messages = [{"time": T0} | shape(*pair) for pair in [(1, "Good"), (999, "Bad")]]
    assert read(payload, *messages) == ([(0, "x", 1)], [])


def test_a_number_named_quality_in_a_row_is_a_tag_unless_a_scheme_is_set():
    row = {"time": T0, "x": 1, "quality": 0}
    assert read("json", row)[0] == [(0, "x", 1), (0, "quality", 0)]
    assert read({"quality": "opc-da"}, row) == ([], [])
