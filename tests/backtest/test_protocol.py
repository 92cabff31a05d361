"""Ticks are hours here, so that a week is 168 of them."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from ntlstream.backtest.metrics import Truth
from ntlstream.backtest.protocol import judge
from ntlstream.times import HOUR


def judged(faults, alerts, blind=(), unknown=(), ddcl=None):
    """1,000 ticks. Faults and alerts are (first, last); the score is 1 in alarm and 0 outside."""
    time, labels, alerting = HOUR * np.arange(1000), np.zeros(1000, np.int8), np.zeros(1000, bool)
    for first, last in faults or ():
        labels[first : last + 1] = 1
    for first, last in alerts:
        alerting[first : last + 1] = True
    score = alerting.astype(float)
    score[list(blind)], labels[list(unknown)] = np.nan, -1
    truth = None if faults is None else Truth.from_labels(time, labels)
    opened = HOUR * np.array([first for first, _ in alerts], np.int64)
    return judge(time, HOUR, score, alerting, truth, opened, ddcl)


def test_a_worked_example():
    found = judged([(100, 119), (500, 509)], [(110, 114), (300, 309), (104, 129), (150, 154)])
    normal = 1000 - (5 + 20 + 60) - (5 + 10 + 60)
    assert found.verdicts == ["repeat", "false", "fault", None]
    assert found.announcers == [2, None]
    assert asdict(found.figures) == pytest.approx(
        {
            "faults": 2,
            "announced": 1,
            "repeats": 1,
            "false_alerts": 1,
            "false_alerts_per_week": 168 / normal,
            "normal_time_in_alarm_share": 10 / normal,
            "average_precision": 16 / 30 * 16 / 41 + 14 / 30 * 30 / 1000,
            "ddcl_average_precision": None,
            "median_delay_seconds": 4 * 3600,
            "normal_time_seconds": normal * 3600,
        }
    )


def test_a_stuck_alert_announces_nothing_and_is_false():
    figures = judged([(at, at + 9) for at in range(200, 800, 100)], [(0, 999)]).figures
    assert (figures.faults, figures.announced, figures.false_alerts) == (6, 0, 1)
    assert (figures.normal_time_in_alarm_share, figures.median_delay_seconds) == (1, None)


@pytest.mark.parametrize(
    ("opened", "verdict"),
    [(94, "false"), (95, "fault"), (114, "fault"), (115, None), (169, None), (170, "false")],
)
def test_what_an_alert_counts_as_depends_on_when_it_opens(opened, verdict):
    assert judged([(100, 109)], [(opened, 400)]).verdicts == [verdict]


def test_an_early_announcement_has_no_delay():
    assert judged([(100, 109)], [(97, 99)]).delays == [0]


@pytest.mark.parametrize(("second", "faults", "repeats"), [(168, 1, 1), (169, 2, 0)])
def test_faults_under_sixty_ticks_apart_are_one(second, faults, repeats):
    spans = [(100, 109), (second, 200)]
    figures = judged(spans, spans).figures
    assert (figures.faults, figures.announced, figures.repeats) == (faults, faults, repeats)


def test_blind_ticks_do_not_dilute_the_rates():
    figures = judged([], [(10, 51)], blind=range(168, 1000)).figures
    assert (figures.false_alerts_per_week, figures.normal_time_in_alarm_share) == (1, 0.25)


def test_unknown_labels_count_neither_way():
    found = judged([], [(500, 599)], unknown=range(400, 1000))
    assert found.verdicts == [None]
    assert found.figures.normal_time_seconds == 400 * 3600


def test_without_labels_all_scored_time_is_normal():
    figures = judged(None, [(10, 19), (15, 29)]).figures
    assert (figures.false_alerts, figures.normal_time_in_alarm_share) == (2, 0.02)
    assert figures.average_precision is None


def test_ddcl_of_an_unscored_tick_ranks_last():
    ddcl = np.zeros(1000)
    ddcl[100:110] = 9
    figures = judged([(100, 109)], [], blind=range(105, 110), ddcl=ddcl).figures
    assert figures.ddcl_average_precision == pytest.approx(0.5 * 1 + 0.5 * 10 / 1000)


def test_with_no_scored_tick_the_rates_are_undefined():
    figures = json.loads(json.dumps(asdict(judged([], [], range(1000)).figures), allow_nan=False))
    assert figures["false_alerts_per_week"] is figures["normal_time_in_alarm_share"] is None
