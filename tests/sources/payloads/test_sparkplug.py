"""Sparkplug B: aliases, births and deaths."""

import numpy as np
import pytest

from tests.messages import (
    T0,
    decoded,
    field,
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
    messages = [message._replace(timestamp=1000 * (T0 + 7 + second)) for second, message in sent]
    rows, _ = decoded(settings("sparkplug", state_dir=tmp_path), messages)
    np.testing.assert_array_equal(rows.values[:, 0], [5] * 90 + [np.nan])
