import numpy as np

from ntlstream.charts import series
from ntlstream.records import Scores
from ntlstream.times import SECOND


def scores(seconds, score):
    count = len(score)
    time = SECOND * np.asarray(seconds)
    return Scores(time, score, -score, np.zeros(count, bool), np.zeros(count, np.uint8), "m")


def test_a_million_scores_become_few_points_and_keep_every_spike():
    score = np.ones(1_000_000)
    spikes = np.arange(7, len(score), 9973)
    score[spikes] = 100 + np.arange(len(spikes))
    close_up = (500_000 * SECOND, 500_150 * SECOND)
    line = series.timeline(scores(np.arange(len(score)), score), SECOND, [close_up])
    assert len(line["time"]) < series.TIMELINE_POINTS + 200
    under = np.searchsorted(line["time"], 1000 * spikes, "right") - 1
    assert np.array(line["score"])[under].tolist() == score[spikes].tolist()
    assert set(range(500_000_000, 500_150_000, 1000)) <= set(line["time"])


def test_gaps_and_unscored_rows_break_the_line_and_are_blind():
    gappy = scores([0, 1, 2, 50, 51, 52], np.array([np.nan, 1, 2, np.nan, 3, 4]))
    line = series.timeline(gappy, SECOND, [])
    assert line["time"] == [0, 1000, 2000, 3000, 50_000, 51_000, 52_000, 53_000]
    np.testing.assert_equal(line["score"], [np.nan, 1, 2, np.nan, np.nan, 3, 4, np.nan])
    assert (series.blind_spans(gappy, SECOND) // SECOND).tolist() == [[0, 0], [3, 50]]


def test_very_many_regions_are_joined_but_all_stay_covered():
    ticks = SECOND * np.concatenate([np.arange(0, 200_000, 4), [900_000]])
    drawn = series.regions(np.column_stack([ticks, ticks]), SECOND, 10**6 * SECOND)
    assert drawn == [0, 199_997_000, 900_000_000, 900_001_000]


def test_a_trend_keeps_its_extremes_its_excursions_and_a_totalisers_digits():
    value = 1e9 + np.sin(np.arange(50_000) / 9)
    low, high = value - 0.1, value + 0.1
    low[40_000] += 0.3
    value[123] = 1e9 - 3.25
    lines = {"value": value, "low": low, "high": high}
    time, trend = series.trend(SECOND * np.arange(len(value)), lines, 777 * SECOND)
    assert len(time) < 250
    assert min(trend["value"]) == 1e9 - 3.25
    assert 40_000_000 in time
    assert trend["low"][time.index(777_000)] == low[777]


def test_regions_that_overlap_are_drawn_as_one():
    spans = SECOND * np.array([[0, 50], [10, 20], [30, 60], [80, 90]])
    assert series.regions(spans, SECOND, 100 * SECOND) == [0, 61_000, 80_000, 91_000]
