"""What holds of the final score on any input, and what the guards catch."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ntlstream.config.schema import Config
from ntlstream.records import Status
from ntlstream.training.suite import train
from tests.plants import TAGS, small_plant, watch

WIDE = (*TAGS, "total", "standby", "ambient")


def wide_plant(rows, seed, first=0):
    """With a totaliser, a pump that never runs, and a temperature that creeps."""
    plant, rng = small_plant(rows, seed), np.random.default_rng(seed)
    total = (plant.values[:, 1].clip(0) + 1).cumsum() + 7 * first
    ambient = 15 + (first + np.arange(rows)) / 1000 + 0.02 * rng.normal(size=rows)
    return replace(
        plant, tags=WIDE, values=np.column_stack([plant.values, total, 0 * total, ambient])
    )


@pytest.fixture(scope="module")
def wide_bundle(small_config):
    return train(wide_plant(1200, 0), small_config)


@pytest.fixture
def later():
    return wide_plant(900, 1, first=1200)


def reasons(step):
    return [(alert.evidence[0].tag, alert.evidence[0].reason) for alert in step.alerts]


def test_a_totaliser_a_constant_and_a_creeping_tag_stay_quiet(small_config, wide_bundle):
    assert not watch(small_config, wide_bundle, wide_plant(4000, 1, first=1200)).alerts


@pytest.mark.parametrize("tag", range(len(WIDE)), ids=WIDE)
@pytest.mark.parametrize("sign", [1, -1])
def test_further_out_of_range_never_falls_back_below_the_level(
    small_config, wide_bundle, tag, sign
):
    rows, level = wide_plant(140, 1, first=1200), wide_bundle.hmm(small_config).level
    column = rows.values[:, tag]
    edge, span = (column.max() if sign > 0 else column.min()), np.ptp(column) or 1
    peaks = []
    for distance in [*np.geomspace(0.02, 1e4, 30), 1e12, 1e200]:
        values = rows.values.copy()
        values[110:, tag] += edge - values[110, tag] + sign * span * distance
        scores = watch(small_config, wide_bundle, replace(rows, values=values)).scores.score
        peaks.append(scores[110:].max() if WIDE[tag] == "total" else np.median(scores[110:]))
    above = np.array(peaks) > level
    assert above[-5:].all()
    assert above[above.argmax() :].all()


def test_units_and_offsets_change_no_alert(small_config, wide_bundle, later):
    def converted(rows):
        return replace(rows, values=rows.values * factor + offset)

    factor = np.array([1e-3, 3.6, 1e5, 1, 1, 2, 1.8])
    offset = np.array([0, -40, 101_325, 1, 1e9, 1e9, 32])
    later.values[100:160, 2] += 0.8
    later.values[400:420, 5] = 1
    later.values[600:660, 4] = later.values[600, 4]
    other = train(converted(wide_plant(1200, 0)), small_config)
    one, two = watch(small_config, wide_bundle, later), watch(small_config, other, converted(later))
    assert [alert.tags[0] for alert in one.alerts] == ["pressure", "standby", "total"]
    assert [(a.id, a.detected_at, a.ended_at, a.tags) for a in one.alerts] == [
        (a.id, a.detected_at, a.ended_at, a.tags) for a in two.alerts
    ]


@settings(max_examples=60)
@given(arrays(np.float64, (40, len(WIDE)), elements=st.floats(allow_infinity=False)))
@pytest.mark.filterwarnings("error")
def test_no_input_yields_a_nan_score(small_config, wide_bundle, wild):
    rows = wide_plant(80, 1)
    rows.values[20:60] = wild
    step = watch(small_config, wide_bundle, rows)
    scored = step.scores.status == Status.OK
    assert scored.any()
    assert np.isfinite([step.scores.score[scored], step.scores.ddcl[scored]]).all()
    for item in (item for alert in step.alerts for item in alert.evidence):
        assert np.isfinite([item.share, item.value, item.expected_low, item.expected_high]).all()


@pytest.mark.parametrize("tag", range(len(WIDE)), ids=WIDE)
def test_a_dead_sensor_raises_nothing_and_the_rest_are_still_watched(
    small_config, wide_bundle, later, tag
):
    later.values[100:, tag] = np.nan
    faulty = 1 if tag != 1 else 2
    later.values[700:760, faulty] += 2 * later.values[:, faulty].std()
    alerts = watch(small_config, wide_bundle, later).alerts
    assert [alert.started_at >= later.time[699] for alert in alerts] == [True]


@pytest.mark.parametrize("tags", [slice(None), 0, 1, 2, 4, [0, 2]])
def test_a_few_lost_readings_raise_nothing(small_config, wide_bundle, later, tags):
    for start in range(50, 850, 60):
        later.values[start : start + start % 7 + 1, tags] = np.nan
    assert not watch(small_config, wide_bundle, later).alerts


def test_coarser_rounding_than_in_training_raises_nothing(small_config, wide_bundle, later):
    later.values[:, [0, 1, 2, 6]] = later.values[:, [0, 1, 2, 6]].round(1)
    assert not watch(small_config, wide_bundle, later).alerts


def test_a_frozen_sensor_alerts_for_as_long_as_it_is_frozen(small_config, wide_bundle, later):
    later.values[100:, 6] = later.values[100, 6]
    step = watch(small_config, wide_bundle, later)
    assert reasons(step) == [("ambient", "frozen")]
    assert step.scores.alerting[120:].all()
    assert step.alerts[0].evidence[0].moved_at == later.time[100]


def test_a_sensor_spoofed_to_a_constant_alerts_at_once(small_config, wide_bundle, later):
    later.values[300:305, 0] = 42 if later.values[299, 0] > 50 else 58
    (alert,) = watch(small_config, wide_bundle, later).alerts
    assert alert.detected_at == later.time[302]
    assert "level" in alert.tags[:2]


@pytest.mark.parametrize(("tag", "value"), [("pump", 0.9), ("standby", 1e-3)])
def test_a_state_never_seen_alerts(small_config, wide_bundle, later, tag, value):
    later.values[300:305, WIDE.index(tag)] = value
    assert reasons(watch(small_config, wide_bundle, later)) == [(tag, "new_state")]


def test_a_limit_needs_no_new_model(wide_bundle, later):
    tags = dict.fromkeys(WIDE) | {"ambient": {"limits": [None, 16.8]}}
    config = Config.model_validate({"plant": "tank", "period": "1s", "tags": tags})
    step = watch(config, wide_bundle, later)
    assert reasons(step)[0] == ("ambient", "limit")
    assert step.alerts[0].evidence[0].expected_high == 16.8
    assert later.values[later.time == step.alerts[0].started_at, 6] > 16.8


@pytest.mark.parametrize("cells", [1, 2, 3])
def test_an_empty_cell_at_a_switch_raises_nothing(small_config, wide_bundle, later, cells):
    switches = np.flatnonzero(np.diff(later.values[:, 3])) + 1
    assert len(switches) > 20
    later.values[(switches[:, None] + np.arange(cells)).clip(max=899), 3] = np.nan
    assert not watch(small_config, wide_bundle, later).alerts


@pytest.mark.parametrize("history", ["steady", "only rises"])
def test_a_flowmeter_that_drops_to_zero_alerts(small_config, history):
    """A historian's line between two distant readings makes it look like a totaliser."""

    def metered(rows, seed, first):
        plant, ticks = small_plant(rows, seed), first + np.arange(rows)
        noise = np.random.default_rng(seed).normal(0, 0.5, rows)
        meter = 80 + (noise if history == "steady" else ticks / 1000)
        return replace(plant, tags=(*TAGS, "meter"), values=np.column_stack([plant.values, meter]))

    bundle = train(metered(800, 0, 0), small_config.trained_with(members=["lnt"]))
    rows = metered(900, 1, 800)
    rows.values[200:800, 4] = 0
    step = watch(small_config, bundle, rows)
    assert reasons(step) == [("meter", "low")]
    assert step.scores.alerting[205:800].all()
