import csv
import json
import re
from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from ntlstream.backtest.metrics import Truth, average_precision, batadal_s, evaluate
from ntlstream.times import HOUR

PUBLISHED = {
    "Housh_and_Ohar": 0.970,
    "Abokifa_et_al": 0.949,
    "Giacomoni_et_al": 0.927,
    "Brentan_et_al": 0.894,
    "Chandy_et_al": 0.802,
    "Pasha_et_al": 0.773,
    "Aghashahi_et_al": 0.534,
}


def judge(labels, alarms, time=None, **options):
    """Labels are F, . or ?. Alarms are ! or ., and when blind, _ (quiet) or X (still open)."""
    time = HOUR * np.array(range(len(alarms)) if time is None else time, np.int64)
    score = np.array([{"!": 9.0, ".": 1.0}.get(mark, np.nan) for mark in alarms])
    alerting = np.array([mark in "!X" for mark in alarms], bool)
    if isinstance(labels, str):
        codes = np.array(["?.F".index(mark) - 1 for mark in labels], np.int8)
        labels = Truth.from_labels(time, codes)
    return evaluate(time, HOUR, score, alerting, labels, **options)


def test_a_worked_example():
    result = judge(
        "....FFFF....FF..",
        "_!....!!!.......",
    )
    assert result.delays == [2 * HOUR, None]
    assert result.verdicts.tolist() == [0, 1]
    assert asdict(result.metrics) == pytest.approx(
        {
            "alerts": 2,
            "alerts_per_week": 2 * 168 / 15,
            "time_in_alarm_seconds": 4 * 3600,
            "time_in_alarm_share": 4 / 15,
            "blind_time_seconds": 3600,
            "blind_time_share": 1 / 16,
            "events": 2,
            "events_caught": 1,
            "events_missed": 1,
            "median_delay_seconds": 7200,
            "mean_delay_seconds": 7200,
            "false_alerts": 1,
            "false_alerts_per_week": 168 / 9,
            "precision": 2 / 4,
            "recall": 2 / 6,
            "f1": 0.4,
            "false_alarm_rate": 2 / 9,
            "average_precision": 2 / 6 * 2 / 4 + 4 / 6 * 6 / 15,
            "batadal_s": ((1 - (2 / 4 + 1) / 2) + (2 / 6 + 7 / 9) / 2) / 2,
        }
    )


def test_one_alarm_tick_does_not_earn_the_whole_fault():
    assert judge("..FFFFFFFFFF", "...........!").metrics.recall == 0.1


def test_a_blind_tick_in_a_fault_is_missed_even_while_an_alert_stands():
    metrics = judge("..FFFF..FF", "..!!XX..__").metrics
    assert (metrics.recall, metrics.events_missed) == (2 / 6, 1)


def test_unknown_labels_count_neither_way():
    result = judge("..???FF", "..!!.!!")
    assert result.verdicts.tolist() == [-1, 1]
    metrics = result.metrics
    assert (metrics.false_alerts, metrics.precision, metrics.average_precision) == (0, 1, 1)


def test_an_alert_that_comes_after_the_fault_is_false():
    metrics = judge(".FF...", "...!!.").metrics
    assert (metrics.events_caught, metrics.false_alerts) == (0, 1)


def test_alerts_that_overlap_are_judged_each_by_its_own_span():
    result = judge(".FF...", "!!!!!.", alerts=HOUR * np.array([[0, 4], [3, 3], [2, 3]]))
    assert result.verdicts.tolist() == [1, 0, 1]


def test_blind_ticks_do_not_dilute_the_false_alarm_rate():
    metrics = judge("..........", "!.X_______").metrics
    assert (metrics.false_alarm_rate, metrics.time_in_alarm_share) == (0.5, 0.5)


def test_a_gap_is_blind_time_and_a_fault_inside_it_is_missed():
    time = [0, 1, 2, 100, 101]
    truth = Truth.from_intervals(HOUR * np.array(time), HOUR, HOUR * np.array([[1, 1], [50, 58]]))
    metrics = judge(truth, ".!...", time).metrics
    assert metrics.blind_time_seconds == 97 * 3600
    assert (metrics.events_caught, metrics.events_missed, metrics.recall) == (1, 1, 0.1)


def test_a_fault_with_a_gap_in_it_is_one_fault():
    metrics = judge(".FFF", ".!!!", [0, 1, 2, 6]).metrics
    assert (metrics.events, metrics.recall) == (1, 0.5)


def test_intervals_are_merged_clipped_and_put_on_the_grid():
    intervals = np.array(
        [[52, 58], [-50, -40], [-5, 10], [25, 40], [30, 35], [85, 500], [600, 700]]
    )
    truth = Truth.from_intervals(np.arange(0, 100, 10), 10, intervals)
    assert truth.faults.tolist() == [[0, 10], [30, 40], [60, 60], [90, 90]]
    assert truth.labels.tolist() == [1, 1, 0, 1, 1, 0, 1, 0, 0, 1]


def test_without_labels_the_rest_is_still_given():
    metrics = judge(None, "_!!..!").metrics
    assert (metrics.alerts, metrics.time_in_alarm_share, metrics.f1) == (2, 3 / 5, None)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.sampled_from("F.?"), st.sampled_from("!._X")), max_size=8))
def test_no_input_gives_nan(ticks):
    labels, alarms = ("".join(tick[side] for tick in ticks) for side in (0, 1))
    metrics = judge(labels, alarms).metrics
    assert json.loads(json.dumps(asdict(metrics), allow_nan=False))["events"] == len(
        re.findall("F+", labels)
    )


def test_always_alarming_scores_three_quarters():
    assert batadal_s(np.array([0, 1, 1, 0, 0, 1], np.int8), np.ones(6, bool)) == 0.75


def hour(text):
    day, month, year, hours = map(int, re.findall(r"\d+", text)[:4])
    return datetime(2000 + year % 100, month, day, hours, tzinfo=UTC)


@pytest.mark.parametrize(("team", "published"), PUBLISHED.items())
def test_s_reproduces_the_competition(team, published, public_data):
    folder = public_data / "batadal"
    rows = list(csv.DictReader((folder / "labelled/test_dataset.csv").read_text().splitlines()))
    time = np.array([hour(row["DATETIME"]) for row in rows])
    labels = np.array([float(row["ATT_FLAG"]) for row in rows]).astype(np.int8)
    alarms = np.zeros(len(time), bool)
    lines = (folder / f"submissions/{team}.csv").read_text().strip().splitlines()
    for _, start, end, *_ in csv.reader(lines):
        alarms |= (time >= hour(start)) & (time <= hour(end))
    assert round(batadal_s(labels, alarms), 3) == published


def test_average_precision_is_scikit_learns():
    rng = np.random.default_rng(0)
    labels = (rng.random(500) < 0.2).astype(np.int8)
    score = (labels + rng.normal(size=500)).round(1)  # with ties
    assert average_precision(labels, score) == pytest.approx(average_precision_score(labels, score))
