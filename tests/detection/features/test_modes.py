"""Curves, modes and start-ups are learned without being told."""

import numpy as np
import pytest

from ntlstream.records import Rows
from ntlstream.times import MINUTE
from ntlstream.training.suite import train
from tests.plants import START, watch, works


def turbine(rows, seed):
    """Power follows the cube of the wind up to its rating; beyond that, the blades pitch."""
    rng, minutes = np.random.default_rng(seed), np.arange(rows)
    wind = 9 + 4 * np.sin(minutes / 23 + seed) + 2.5 * np.sin(minutes / 61)
    clean = [wind, np.minimum(wind / 11, 1) ** 3 * 10, np.maximum(wind - 11, 0) * 2]
    values = np.column_stack(clean) + 0.05 * rng.normal(size=(rows, 3))
    return Rows(START + MINUTE * minutes, ("wind", "power", "pitch"), values)


def test_a_loss_that_is_small_beside_a_curves_bend_alerts(works_config):
    bundle = train(turbine(8000, 0), works_config.trained_with(members=["lnt"]))
    rows = turbine(3000, 1)
    rows.values[1500:1800, 1] -= np.minimum(np.arange(300) / 100, 1)
    alerts = watch(works_config, bundle, rows).alerts
    assert len(bundle.ensemble.profile.residuals.regimes.means) > 1
    assert alerts
    assert all(rows.time[1500] < alert.detected_at < rows.time[1830] for alert in alerts)


def test_a_linear_plant_gets_one_regime(works_bundle):
    assert len(works_bundle.ensemble.profile.residuals.regimes.means) == 1


def with_surges(rows, seed):
    """A pump starts about twice a day, at no set time, and a pressure surges for a few minutes."""
    plant, pump = works(rows, seed), np.zeros(rows)
    for first in np.arange(300, rows - 400, 700):
        first += np.random.default_rng([seed, first]).integers(200)
        pump[first : first + 120] = 1
        plant.values[first : first + 4, 0] += [3, 2, 1, 0.5]
    return Rows(plant.time, (*plant.tags, "pump"), np.column_stack([plant.values, pump]))


@pytest.fixture(scope="module")
def surge_bundle(works_config):
    return train(with_surges(7200, 0), works_config.trained_with(members=["lnt"]))


def test_a_surge_alerts_only_if_no_pump_has_started(works_config, surge_bundle):
    rows = with_surges(3600, 1)
    rows.values[3400:3404, 0] += [3, 2, 1, 0.5]
    alerts = watch(works_config, surge_bundle, rows).alerts
    assert [(alert.tags[0], alert.started_at) for alert in alerts] == [("a1", rows.time[3400])]


def test_other_tags_are_watched_as_closely_during_a_start(works_config, surge_bundle):
    rows = with_surges(1200, 1)
    start = rows.values[:, -1].argmax()
    rows.values[start : start + 20, 4] += 1
    (alert,) = watch(works_config, surge_bundle, rows).alerts
    assert (alert.tags[0], alert.started_at) == ("b2", rows.time[start])
