import pickle

import numpy as np
import pytest

from ntlstream.config.calculated import with_calculated
from ntlstream.config.formula import Formula
from ntlstream.config.load import config_from
from ntlstream.errors import UserError
from ntlstream.records import Rows

NAN = np.nan
COLUMNS = {"a": np.array([1.0, 4, NAN]), "b.c": np.array([2.0, 0, 1]), "FT-1 (m³)": np.ones(3)}


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("a - b.c * 2", [-3, 4, NAN]),
        ("a / b.c", [0.5, NAN, NAN]),
        ("-sqrt(a) ** 3 % 5", [4, 2, NAN]),
        ("max(a, b.c, 3) + abs(-a)", [4, 8, NAN]),
        ('"FT-1 (m³)" * 2', [2, 2, 2]),
        ("a > 1 or not b.c", [0, 1, NAN]),
        ("(a > 0) + (b.c > 0)", [2, 1, NAN]),
        ("0 < b.c <= 1", [0, 0, 1]),
        ("a * 9 ** 9 ** 9", [NAN] * 3),
    ],
)
def test_it_works_out_what_is_written(text, result):
    formula = pickle.loads(pickle.dumps(Formula.parse(text)))
    np.testing.assert_array_equal(formula(COLUMNS), result)


@pytest.mark.parametrize(
    "text",
    [
        *("open('x')", "a.real()", "a[0]", "[a for a in b]", "lambda: a", "a if b else c", "a +"),
        *("f'{a}'", "(a + b).c", "a << 1", "a in b", "min(a)", "abs(a, b)", "1 + 2", "a\0"),
        *("(" * 199 + "a", "a+" * 300 + "a", "a * 1" + "0" * 350),
    ],
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(ValueError, match=r"use tags, numbers|names no tag|at most"):
        Formula.parse(text)


def settings(tmp_path, **given):
    return config_from({"plant": "p", "period": "1s"} | given, "plant.yaml", tmp_path)


def test_a_calculated_tag_may_use_an_earlier_one_and_is_held_with_its_sources(tmp_path):
    config = settings(tmp_path, calculated={"d": "a - b", "e": "2 * d"})
    held = np.array([[False, False], [True, False]])
    rows = with_calculated(
        Rows(np.arange(2), ("a", "b"), np.array([[5.0, 1], [7, 2]]), held), config
    )
    assert rows.tags == ("a", "b", "d", "e")
    assert rows.values[:, 3].tolist() == [8, 10]
    assert rows.held[:, 3].tolist() == [False, True]


@pytest.mark.parametrize(
    ("given", "chosen"),
    [
        ({"tags": {"a": {"unit": "m"}}}, ()),
        ({"tags": ["a", "b"]}, ("a", "b")),
        ({"tags": {"a": {"unit": "m"}, "b": None}}, ("a", "b")),
        ({"tags": {"a": {"unit": "m"}}, "other_tags": "ignore"}, ("a",)),
        ({"tags": ["a", "d"], "calculated": {"d": "b - c"}}, ("a", "b", "c")),
    ],
)
def test_describing_a_tag_leaves_the_others_watched(tmp_path, given, chosen):
    assert settings(tmp_path, **given).chosen_tags == chosen


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"calculated": {"d": "e + 1", "e": "a"}}, '"e" must be calculated above it'),
        ({"calculated": {"d": "d + 1"}}, '"d" must be calculated above it'),
        ({"running": {"when": "P 101 > 0"}}, "running.when: use tags"),
        ({"areas": {"intake": {"running": {"when": "a > 0"}}}}, 'no tag is in "intake"'),
        ({"areas": {"intake": {"runing": {}}}}, "running"),
        ({"tags": {"a": {"kind": "angel"}}}, "angle"),
    ],
)
def test_a_mistake_is_named(tmp_path, given, message):
    with pytest.raises(UserError, match=message):
        settings(tmp_path, **given)
