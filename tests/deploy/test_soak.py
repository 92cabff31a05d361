"""The soak takes too long for CI, so only its verdict is tested."""

from dataclasses import replace

import pytest

from tools.soak import ATTACK_DAYS, RETENTION_DAYS, Sample, faults


def month(**trends):
    """A sound run, with memory that warms up and then wanders, but for the trends given."""
    for day in range(1, 31):
        memory, files = 240 + 8 * min(day, 8) + 5 * (day % 3), min(day - 1, RETENTION_DAYS + 1)
        alerts = 0 if day % ATTACK_DAYS else 9 - day // 10
        sound = Sample(day, day // 2, alerts, memory, 9, 21, 20.0, files, 2.0 * files, 5, 20.0)
        yield replace(sound, **{name: trend(day) for name, trend in trends.items()})


def test_a_flat_month_passes():
    assert faults(list(month())) == []


@pytest.mark.parametrize(
    ("name", "trend", "said"),
    [
        ("memory", lambda day: 300 + 2 * day, "Memory"),
        ("threads", lambda day: 9 + day // 2, "threads"),
        ("descriptors", lambda day: 21 + day // 2, "descriptors"),
        ("database", lambda day: 20 + 2 * day, "database"),
        ("archive_files", lambda day: day - 1, "archive"),
        ("archive_files", lambda day: min(day - 1, 3), "archive"),
        ("models", lambda day: day, "models"),
        ("trainings", lambda _: 1, "trainings"),
        ("alerts", lambda day: 9 if day < 20 else 2, "attacks"),
        ("alerts", lambda _: 0, "attacks"),
    ],
)
def test_each_kind_of_decay_fails(name, trend, said):
    found = faults(list(month(**{name: trend})))
    assert found
    assert all(said in fault for fault in found)
