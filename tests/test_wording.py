import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntlstream.records import Evidence
from ntlstream.wording import numbers, printable, sentence


@pytest.mark.parametrize(
    ("reason", "values", "unit", "words"),
    [
        ("low", (41.03, 115.2, 121.9), "m³/h", "is 41 m³/h, expected 115 to 122"),
        (
            "high",
            (1e9 + 12.3, 1e9 + 2.04, 1e9 + 2.51),
            None,
            "is 1,000,000,012.3, expected 1,000,000,002 to 1,000,000,002.5",
        ),
        ("high", (7.2104, 7.1, 7.21), "pH", "is 7.2104 pH, expected 7.1 to 7.21"),
        ("high", (3.2e-9, 1e-9, 2.04e-9), "A", "is 3.2e-09 A, expected 1e-09 to 2.04e-09"),
        ("new_state", (1, -0.0, 0), None, "is 1, a state never seen, expected 0"),
        ("frozen", (3.5, 3, 4), "bar", "is frozen at 3.5 bar"),
        ("erratic", (3.5, 3, 4), "bar", "is 3.5 bar and erratic, expected 3 to 4"),
        ("limit", (5, 3, 4), "bar", "is 5 bar, past its limit, expected 3 to 4"),
    ],
)
def test_a_sentence(reason, values, unit, words):
    assert sentence(Evidence("FT201", 1, reason, *values, unit, 0, 0, True)) == f"FT201 {words}"


@settings(derandomize=True)
@given(st.floats(-1e300, 1e300), st.floats(1e-11, 10))
def test_different_values_are_written_differently_and_in_order(value, step):
    larger = value + max(abs(value), 1e-30) * step
    low, high = (float(text.replace(",", "")) for text in numbers(value, larger))
    assert low < high


def test_escape_codes_do_not_reach_a_terminal():
    assert printable("m³\x1b[2J\n") == "m³\\x1b[2J\\n"
