"""Slow wear leaves a trend, however often the model is retrained. Seasons leave none."""

import re

import numpy as np
import pytest
from scipy.signal import lfilter

from ntlstream.records import Rows
from ntlstream.times import DAY, MINUTE
from tests.cli.engineer import Engineer, row_of, with_column
from tests.plants import START

TAGS = ("WIND", "ROTOR", "POWER", "T_AIR", "T_OIL", "P_PUMP", "P_GEAR", "WIND_DIR")
SETTINGS = """
tags:
  WIND_DIR: {role: input, kind: angle}
  P_GEAR: {unit: bar, limits: [null, 5]}
"""


def turbine(first, days, loss=0.0, drift=0.0):
    """A row every ten minutes. The air cools by 15 degrees in a hundred days from day 0 on.

    From then on it also loses that share of its power a day, and a transmitter drifts likewise.
    """
    rng, day = np.random.default_rng(first + 50), first + np.arange(days * 144) / 144
    gusts, weather, veer = lfilter([0.2], [1, -0.98], rng.normal(size=(3, len(day))))
    wind, aged = np.abs(8 + 2.5 * gusts), np.maximum(day, 0)
    air = 15 + 4 * np.sin(2 * np.pi * day) + 1.5 * weather - 0.15 * aged
    load, rotor = np.minimum(wind / 12, 1) ** 3, np.minimum(1.3 * wind, 15)
    pump = 2 + 0.1 * rotor
    columns = [wind, rotor, 2000 * load * (1 - loss * aged), air, air + 20 + rotor, pump]
    values = np.column_stack([*columns, 0.9 * pump * (1 + drift * aged), 150 * veer % 360])
    values[:, :7] += rng.normal(size=(len(day), 7)) * [0.15, 0.1, 15, 0.2, 0.3, 0.02, 0.02]
    return Rows(START + first * DAY + 10 * MINUTE * np.arange(len(day)), TAGS, values)


@pytest.fixture(scope="module")
def engineer(tmp_path_factory):
    engineer = Engineer(tmp_path_factory.mktemp("turbine"), SETTINGS, "10m")
    engineer.train(turbine(-21, 21))
    return engineer


def trends(engineer, rows, *options):
    return [each for each in engineer.backtest(rows, *options)[0] if each["kind"] != "anomaly"]


def test_retraining_does_not_absorb_a_loss_of_power_or_a_drifting_transmitter(engineer):
    rows = turbine(0, 92, loss=0.25 / 92, drift=0.0025)
    alerts, scores = engineer.backtest(rows, "--retrain")
    assert len(set(scores["model_version"])) >= 3
    found = {tag: each for each in alerts if each["kind"] == "trend" for tag in each["tags"]}
    assert found.keys() == {"POWER", "P_GEAR"}
    assert all(each["state"] == "firing" for each in found.values())
    assert row_of(found["POWER"]["detected_at"]) < 60 * 1440
    assert row_of(found["P_GEAR"]["detected_at"]) < 30 * 1440


def test_a_trend_says_how_far_how_fast_and_when_the_limit_is_reached(engineer):
    rows = turbine(0, 60, drift=0.0025)
    (trend,) = trends(engineer, rows)
    far, fast, days = map(float, re.findall(r"([\d.]+) (?:bar(?! in)|days)", trend["summary"]))
    day, rate = (
        row_of(trend["evidence"][0]["at"]) / 1440,
        0.0025 * turbine(0, 60).values[:, 6].mean(),
    )
    assert (far, fast) == pytest.approx((day * rate, rate), rel=0.2)
    highest = 0.9 * 3.5 * (1 + 0.0025 * day)
    assert days == pytest.approx((5 - highest) / rate, rel=0.25)


def test_wear_shows_though_a_twin_of_the_worn_tag_falls_with_it(tmp_path):
    def with_current(rows):
        noise = np.random.default_rng(0).normal(0, 10, len(rows))
        return with_column(rows, "CURRENT", 0.8 * rows.values[:, 2] + noise)

    engineer = Engineer(tmp_path, SETTINGS + "  WIND: {role: input}", "10m")
    engineer.train(with_current(turbine(-14, 14)))
    first, *_ = trends(engineer, with_current(turbine(0, 70, loss=0.25 / 92)))
    assert first["summary"].startswith(("POWER has drifted down", "CURRENT has drifted down"))


def test_a_season_that_other_tags_explain_raises_none(engineer):
    assert trends(engineer, turbine(0, 100)) == []
