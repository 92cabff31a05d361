"""Steps settle into changes and drifts leave trends. Nothing is absorbed silently."""

import numpy as np
import pytest

from ntlstream.monitor import Monitor
from ntlstream.times import DAY, HOUR
from tests.plants import readings, watch, whole, works


def story(step):
    return [(alert.kind, alert.tags[0], alert.resolution) for alert in step.alerts]


@pytest.mark.parametrize("size", [1, -50])
def test_a_replaced_sensor_pages_once_settles_and_its_next_fault_pages(
    works_config, works_bundle, size
):
    rows = works(4000, 1)
    rows.values[100:, 1] += size
    rows.values[3000:3060, 1] += 1
    step = watch(works_config, works_bundle, rows)
    assert story(step) == [
        ("anomaly", "a2", "settled"),
        ("change", "a2", None),
        ("anomaly", "a2", "recovered"),
    ]
    first, change, second = step.alerts
    assert DAY <= first.ended_at - first.started_at < DAY + HOUR
    assert change.severity == "warning"
    assert float(change.summary.split()[3]) == pytest.approx(abs(size), rel=0.05)
    assert second.started_at == rows.time[3000]
    assert not step.scores.alerting[1600:3000].any()


def test_a_changed_tag_that_steps_back_ends_its_change_and_pages_nobody(works_config, works_bundle):
    rows = works(4000, 1)
    rows.values[100:2500, 1] += 3
    assert story(watch(works_config, works_bundle, rows)) == [
        ("anomaly", "a2", "settled"),
        ("change", "a2", "recovered"),
    ]


def test_a_sensor_that_stays_noisy_settles_too(works_config, works_bundle):
    rows = works(4000, 1)
    rows.values[100:, 4] += np.random.default_rng(0).normal(0, 1, 3900)
    assert story(watch(works_config, works_bundle, rows)) == [
        ("anomaly", "b2", "settled"),
        ("change", "b2", None),
    ]


@pytest.fixture
def drifting():
    """By 0.1 a day for ten days, which is twenty times the sensor's noise in all."""
    rows = works(14_400, 1)
    rows.values[:, 3] += np.arange(14_400) * 0.1 / 1440
    return rows


def test_a_drift_is_followed_and_leaves_one_trend_that_gives_its_rate(
    works_config, works_bundle, drifting
):
    drifting.values[14_000:14_050, 3] += 1
    step = watch(works_config, works_bundle, drifting)
    assert story(step)[-2:] == [("trend", "b1", None), ("anomaly", "b1", "recovered")]
    assert step.scores.alerting[:14_000].sum() < 30
    assert "drifted up" in step.alerts[-2].summary
    assert float(step.alerts[-2].summary.split()[-3]) == pytest.approx(0.1, rel=0.3)


def test_a_steep_drift_settles_and_is_then_followed(works_config, works_bundle):
    rows = works(10_000, 1)
    rows.values[200:, 3] += np.arange(9800) * 1.5 / 1440
    step = watch(works_config, works_bundle, rows)
    assert story(step)[:2] == [("anomaly", "b1", "settled"), ("change", "b1", None)]
    assert "critical" not in {alert.severity for alert in step.alerts[1:]}
    assert step.scores.alerting[1800:].mean() < 0.02


def test_a_change_that_comes_and_goes_settles_too(works_config, works_bundle):
    rows = works(9000, 1)
    rows.values[:, 1] += 0.7 * (np.arange(9000) % 300 >= 150)
    step = watch(works_config, works_bundle, rows)
    assert ("change", "a2", None) in story(step)
    assert sum(alert.kind == "anomaly" for alert in step.alerts) < 20  # it comes 30 times


def test_an_accepted_trend_is_counted_anew_from_there(works_config, works_bundle, drifting):
    monitor = Monitor(works_config, works_bundle)
    trend = monitor.step([readings(drifting[:7500])]).alerts[-1]
    monitor.verdicts = {trend.id: "normal"}
    accepted, again = monitor.step(whole(drifting[7500:])).alerts
    assert (accepted.id, accepted.resolution, again.kind) == (trend.id, "accepted", "trend")
    assert again.detected_at > drifting.time[7500] + DAY


def test_running_as_in_training_is_normal_wherever_the_baseline_has_gone(
    works_config, works_bundle, drifting
):
    drifting.values[12_000:] = works(14_400, 1).values[12_000:]
    assert watch(works_config, works_bundle, drifting).scores.alerting[12_050:].sum() < 30


@pytest.mark.parametrize("second", [900, 1300])
def test_two_steps_are_no_ramp(works_config, works_bundle, second):
    rows = works(3400, 1)
    rows.values[100:, 0] += 3
    rows.values[second:, 0] += 3
    alerts = watch(works_config, works_bundle, rows).alerts
    assert [alert.kind for alert in alerts] == ["anomaly", "change"]
