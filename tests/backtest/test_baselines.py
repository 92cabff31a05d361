from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ntlstream.backtest.baselines import Baselines, mahalanobis, threshold
from ntlstream.records import Rows
from ntlstream.times import SECOND


def plant(count, seed):
    """Three related tags, a totaliser-sized offset on one, and a pump that never runs."""
    noise = np.random.default_rng(seed).normal(size=(count, 3))
    values = np.column_stack([noise @ np.tril(np.ones((3, 3))) + [0, 1e9, 0], np.zeros(count)])
    return Rows(SECOND * np.arange(count), ("a", "b", "c", "pump"), values)


def run(config, parts, ticks=1000):
    baselines = Baselines(plant(1500, 0), config, ticks)
    for part in parts:
        baselines.feed(part)
    return list(baselines.outcomes())


def test_mahalanobis_is_the_textbook_distance():
    fit, rows = plant(500, 0).values[:, :3], plant(20, 1).values[:, :3]
    inverse = np.linalg.inv(np.cov(fit.T, bias=True))
    expected = cdist(rows, fit.mean(0)[None], "mahalanobis", VI=inverse)[:, 0] ** 2
    assert mahalanobis(fit)(rows) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["exponential", "uniform", "normal"])
def test_a_threshold_is_exceeded_at_about_the_rate_asked(kind):
    draw = getattr(np.random.default_rng(0), kind)
    level = threshold(draw(size=1300), 0.01, bounded=kind == "uniform")
    assert 0.005 < (draw(size=200_000) > level).mean() < 0.02


def test_a_rare_budget_reaches_past_the_sample():
    level = threshold(np.random.default_rng(0).exponential(size=1300), 1e-5, bounded=False)
    assert level == pytest.approx(np.log(1e5), rel=0.3)


def test_both_rank_a_fault_above_normal_running(intake):
    rows = plant(1000, 1)
    rows.values[600:700, :3] += 12
    distance, trees = run(intake, [rows])
    assert np.flatnonzero(distance.alerting).tolist() == list(range(600, 704))
    assert np.median(trees.score[600:700]) > np.quantile(trees.score[:600], 0.9)
    assert trees.threshold < 1
    assert trees.alerting[:600].mean() < 0.02


@pytest.mark.parametrize("ticks", [1000, 140_000])
def test_scores_depend_on_neither_batching_nor_later_rows(intake, ticks):
    rows = plant(1000, 1)
    rows.values[95:130, 0] = rows.values[300:310] = np.nan
    changed = replace(rows, values=np.vstack([rows.values[:502], rows.values[502:] + 50]))
    pieces = [changed[:0], changed[:100], changed[100:103], changed[103:]]
    for whole, cut in zip(run(intake, [rows], ticks), run(intake, pieces, ticks), strict=True):
        np.testing.assert_allclose(cut.score[:502], whole.score[:502], rtol=1e-9)
        assert np.flatnonzero(np.isnan(whole.score)).tolist() == list(range(300, 310))
    assert whole.every == (1 if ticks == 1000 else 7)
