from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.monitor import CONTEXT, Monitor
from ntlstream.records import End, Expect, Rows, Status
from ntlstream.times import DAY, SECOND
from tests.plants import readings, small_plant, watch, whole, works


@pytest.fixture(scope="module")
def eventful():
    """Two faults at once, a third, a pause, a dead sensor, a frozen one, and a gap."""
    rows = small_plant(1100, 1)
    rows.values[100:220, 1] += 4
    rows.values[160:220, 0] -= 40
    rows.values[400:420, 2] += 1
    rows.values[500:503] = rows.values[520:540] = rows.values[600:680, 2] = np.nan
    rows.values[750:800, 0] = rows.values[750, 0]
    return replace(rows, time=rows.time + 1000 * SECOND * (np.arange(1100) > 900))


def outputs(steps):
    fields = ("time", "score", "ddcl", "alerting", "status")
    found = {name: np.concatenate([getattr(s.scores, name) for s in steps]) for name in fields}
    found["alerts"] = list({alert.id: alert for step in steps for alert in step.alerts}.values())
    return found | {"notices": [notice for step in steps for notice in step.notices]}


def gist(alert):
    times = (alert.started_at, alert.detected_at, alert.ended_at)
    why = [(item.tag, item.reason, item.at, item.moved_at) for item in alert.evidence]
    return alert.id, alert.state, alert.revision, times, why


def assert_same(steps, expected_steps):
    found, expected = outputs(steps), outputs(expected_steps)
    for name in ("time", "alerting", "status"):
        np.testing.assert_array_equal(found[name], expected[name])
    for name in ("score", "ddcl"):
        assert found[name] == pytest.approx(expected[name], rel=1e-4, abs=1e-4, nan_ok=True)
    for name in ("alerts", "notices"):
        assert list(map(gist, found[name])) == list(map(gist, expected[name]))


def pieces(rows, cuts):
    edges = [0, *sorted(cuts), len(rows)]
    return [*([readings(rows[start:stop])] for start, stop in pairwise(edges)), [End()]]


cuts = st.sets(st.integers(1, 1099), min_size=1, max_size=12)


@settings(max_examples=15)
@given(cuts)
def test_output_does_not_depend_on_batching(small_config, small_bundle, eventful, cuts):
    monitor = Monitor(small_config, small_bundle)
    expected = watch(small_config, small_bundle, eventful)
    assert_same([monitor.step(inputs) for inputs in pieces(eventful, cuts)], [expected])


def restored_at_every_step(config, bundle, batches):
    steps, snapshot, history = [], None, Rows.empty()
    for inputs in batches:
        monitor = Monitor(config, bundle)
        if snapshot:
            monitor.restore(snapshot, history)
        steps.append(monitor.step(inputs))
        snapshot, history = monitor.snapshot(), Rows.concat([history, steps[-1].rows])[-CONTEXT:]
    return steps


def test_restoring_at_every_step_changes_nothing(small_config, small_bundle, eventful):
    steps = restored_at_every_step(small_config, small_bundle, pieces(eventful, range(1, 1100)))
    assert_same(steps, [watch(small_config, small_bundle, eventful)])
    assert [alert.tags[0] for alert in outputs(steps)["alerts"]][1:] == ["pressure", "level"]


@pytest.fixture(scope="module")
def changing():
    """A drift, a step that settles and returns, two faults meanwhile, and an outage."""
    rows = works(7200, 1)
    rows.values[:, 3] += np.arange(7200) * 1e-4
    rows.values[2000:5000, 0] += 2
    rows.values[2400:2460, 4] -= 2
    rows.values[4200:4240, 0] += 2
    rows.values[3000:3100] = np.nan
    return rows


@pytest.mark.parametrize("batches", [2, 20, 300])
def test_baselines_changes_and_trends_survive_any_batching_and_restore(
    works_config, works_bundle, changing, batches
):
    cuts = np.random.default_rng(0).choice(7199, batches - 1, replace=False) + 1
    steps = restored_at_every_step(works_config, works_bundle, pieces(changing, cuts))
    assert_same(steps, [watch(works_config, works_bundle, changing)])
    assert {alert.kind for alert in outputs(steps)["alerts"]} == {"anomaly", "change", "trend"}


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_output_does_not_depend_on_how_partitions_interleave(
    small_config, small_bundle, eventful, seed
):
    rng, monitor = np.random.default_rng(seed), Monitor(small_config, small_bundle)
    queues = {
        tag: [
            readings(eventful.with_tags((tag,))[start:stop], tag)
            for start, stop in pairwise([0, *np.sort(rng.integers(0, 1100, 4)), 1100])
        ]
        for tag in eventful.tags
    }
    steps = [monitor.step([Expect(tag) for tag in queues])]
    steps += [monitor.step([queues[tag].pop(0)]) for tag in rng.permutation([*queues] * 5)]
    assert_same([*steps, monitor.step([End()])], [watch(small_config, small_bundle, eventful)])


@settings(max_examples=15)
@given(st.integers(20, 880), st.floats(-1e6, 1e6))
def test_later_data_never_changes_an_earlier_score(small_config, small_bundle, eventful, cut, jump):
    changed = replace(eventful, values=eventful.values + jump * (np.arange(1100) >= cut)[:, None])
    one, other = (watch(small_config, small_bundle, rows).scores for rows in (eventful, changed))
    assert one.score[:cut] == pytest.approx(other.score[:cut], rel=1e-4, abs=1e-4, nan_ok=True)
    np.testing.assert_array_equal(one.alerting[:cut], other.alerting[:cut])


def test_rows_without_a_score_say_why(small_config, small_bundle, eventful):
    scores = watch(small_config, small_bundle, eventful).scores
    assert scores.status[[0, 10, 502, 530, 541, 560, 650]].tolist() == [
        *(Status.WARMING_UP, Status.OK, Status.OK, Status.STALE),
        *(Status.WARMING_UP, Status.OK, Status.OK),
    ]
    for column in (scores.score, scores.ddcl):
        np.testing.assert_array_equal(np.isnan(column), scores.status != Status.OK)
    assert set(watch(small_config, None, eventful).scores.status) == {Status.NO_MODEL}


def test_one_incident_gives_one_alert_which_says_why(small_config, small_bundle):
    rows = small_plant(600, 2)
    rows.values[200:300, 1] += 3
    settings = {"plant": "tank", "period": "1s", "tags": dict.fromkeys(rows.tags)}
    settings["tags"]["flow"] = {"unit": "m³/h"}
    step = watch(Config.model_validate(settings), small_bundle, rows)
    (alert,) = step.alerts
    assert [notice.state for notice in step.notices] == ["firing", "resolved"]
    assert alert.started_at == rows.time[200] < alert.detected_at <= rows.time[205]
    assert rows.time[299] <= alert.ended_at <= rows.time[310]
    assert step.scores.alerting.argmax() == rows.time.searchsorted(alert.detected_at)
    why = alert.evidence[0]
    assert (why.tag, why.reason, why.unit, why.moved_first) == ("flow", "high", "m³/h", True)
    assert why.value == rows.values[rows.time == why.at, 1]
    assert why.expected_low - 1 < why.value - 3 < why.expected_high + 1
    assert why.value > why.expected_high


@pytest.mark.parametrize("lost", [slice(None), 1])
def test_going_blind_is_not_recovering(small_config, small_bundle, lost):
    rows = small_plant(900, 2)
    rows.values[100:200, 1] += 5
    rows.values[200:700, lost] = np.nan
    step = watch(small_config, small_bundle, rows)
    assert step.scores.alerting[110:700].all()
    assert [alert.resolution for alert in step.alerts] == ["recovered"]


@pytest.mark.parametrize(("offset", "resolution"), [(3, "model_changed"), (30, "recovered")])
def test_an_alert_that_a_new_model_does_not_confirm_has_not_recovered(
    small_config, small_bundle, other_bundle, offset, resolution
):
    rows = small_plant(700, 2)
    rows.values[:, 1] += np.where(np.arange(700) < 400, offset, 3)
    monitor = Monitor(small_config, small_bundle)
    (opened,) = monitor.step([readings(rows[:300])]).alerts
    monitor.swap(other_bundle)
    step = monitor.step(whole(rows[300:]))
    assert [(alert.id, alert.resolution) for alert in step.alerts] == [(opened.id, resolution)]
    assert step.scores.model_version == other_bundle.version


def test_an_alert_does_not_reach_back_across_a_gap(small_config, small_bundle):
    rows = small_plant(400, 2)
    rows.values[199:, 1] += 5
    rows = replace(rows, time=rows.time + DAY * (np.arange(400) >= 200))
    alerts = watch(small_config.model_copy(update={"max_age": 0}), small_bundle, rows).alerts
    assert [alert.started_at >= rows.time[200] for alert in alerts] == [True]


def test_a_model_of_another_period_is_refused(small_bundle):
    with pytest.raises(UserError, match="trained at a period of 1s, not 2s"):
        Monitor(Config.model_validate({"plant": "tank", "period": "2s"}), small_bundle)


def test_a_limit_alerts_even_when_too_few_tags_are_left_to_score(small_bundle):
    rows = small_plant(300, 2)
    rows.values[100:, 1:] = np.nan
    rows.values[200:, 0] = 80
    tags = dict.fromkeys(rows.tags) | {"level": {"limits": [0, 70]}}
    step = watch(
        Config.model_validate({"plant": "a", "period": "1s", "tags": tags}), small_bundle, rows
    )
    assert [(a.started_at, a.evidence[0].reason) for a in step.alerts] == [
        (rows.time[200], "limit")
    ]
    assert np.isnan(step.scores.score[110:]).all()


def test_a_spike_is_blamed_on_its_own_tag_with_its_own_value(small_config, small_bundle):
    rows = small_plant(300, 2)
    rows.values[200, 0] = -9999
    (alert,) = watch(small_config, small_bundle, rows).alerts
    assert (alert.evidence[0].tag, alert.evidence[0].value) == ("level", -9999)
