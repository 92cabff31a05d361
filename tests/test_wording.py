import math
from datetime import UTC

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntlstream.records import Evidence
from ntlstream.times import DAY, HOUR, SECOND
from ntlstream.wording import numbers, printable, reading, sentence


@pytest.mark.parametrize(
    ("reason", "values", "unit", "words"),
    [
        ("low", (41.03, 115.2, 121.9), "m³/h", "was 41 m³/h at 00:00:00, expected 115 to 122"),
        (
            "high",
            (1e9 + 12.3, 1e9 + 2.04, 1e9 + 2.51),
            None,
            "was 1,000,000,012.3 at 00:00:00, expected 1,000,000,002 to 1,000,000,002.5",
        ),
        ("high", (7.2104, 7.1, 7.21), "pH", "was 7.2104 pH at 00:00:00, expected 7.1 to 7.21"),
        (
            "high",
            (3.2e-9, 1e-9, 2.04e-9),
            "A",
            "was 3.2e-09 A at 00:00:00, expected 1e-09 to 2.04e-09",
        ),
        ("new_state", (1, -0.0, 0), None, "was 1 at 00:00:00, a state never seen, expected 0"),
        ("frozen", (3.5, 3, 4), "bar", "was frozen at 3.5 bar at 00:00:00"),
        ("erratic", (3.5, 3, 4), "bar", "was erratic, reading 3.5 bar at 00:00:00"),
        ("limit", (5, 3, 4), "bar", "was 5 bar at 00:00:00, past its limit, expected 3 to 4"),
    ],
)
def test_a_sentence(reason, values, unit, words):
    assert (
        sentence(Evidence("FT201", 1, reason, *values, unit, 0, 0, True), 0, UTC)
        == f"FT201 {words}"
    )


def test_a_mean_says_so_and_a_time_on_another_day_has_its_date():
    at = DAY + 6 * HOUR + 12 * SECOND
    item = Evidence("FT201", 1, "low", 41, 115, 122, "m³/h", at, at, True, "level", 16 * SECOND)
    words = "FT201 averaged 41 m³/h over the 16s up to {}06:00:12, expected 115 to 122"
    assert sentence(item, DAY, UTC) == words.format("")
    assert sentence(item, DAY - 1, UTC) == words.format("1970-01-02 ")


@given(st.floats(-1e30, 1e30), st.floats(0, 1e30), st.floats(0, 1), st.booleans())
def test_rounding_never_brings_a_value_inside_its_range(low, width, beyond, above):
    high = low + width
    value = math.nextafter(*((high + beyond, math.inf) if above else (low - beyond, -math.inf)))
    said, expected = reading(Evidence("a", 1, "limit", value, low, high, None, 0, 0, True))
    said, *ends = (float(text.replace(",", "")) for text in (said, *expected.split(" to ")))
    assert said > ends[-1] if above else said < ends[0]


@settings(derandomize=True)
@given(st.floats(-1e300, 1e300), st.floats(1e-11, 10))
def test_different_values_are_written_differently_and_in_order(value, step):
    larger = value + max(abs(value), 1e-30) * step
    low, high = (float(text.replace(",", "")) for text in numbers(value, larger))
    assert low < high


def test_escape_codes_do_not_reach_a_terminal():
    assert printable("m³\x1b[2J\n") == "m³\\x1b[2J\\n"
