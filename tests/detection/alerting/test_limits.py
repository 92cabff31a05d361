"""Every reading is checked against its limits, and one fault gives one alert."""

from dataclasses import replace

import numpy as np
import pytest

from ntlstream.config.schema import Config
from ntlstream.monitor import Monitor
from ntlstream.records import End, Readings, Rows
from ntlstream.sources.recording import Recording
from ntlstream.times import MINUTE, SECOND
from tests.live import Live
from tests.messages import settings
from tests.plants import readings, watch, whole, works
from tests.test_monitor import assert_same, pieces, restored_at_every_step


def limited(tags=("a1", "extra"), **more):
    own = {tag: {"limits": [0, 20]} for tag in tags}
    usual = {"plant": "works", "period": "1m", "alerts": {"budget": "1/month"}, "tags": own}
    return Config.model_validate(usual | more)


def plant(count=500):
    """With a tag that the model lacks, and one that says whether it runs."""
    rows = works(count, 1).with_tags((*works(1, 0).tags, "extra", "on"))
    rows.values[:, -2:] = 10, 1
    return rows


def reading(rows, tag, at, value):
    return Readings("plant", (tag,), np.array([at]), np.array([0]), np.array([float(value)]))


def between_ticks(rows, tag, row, value):
    """The inputs, with one more reading that the row after it does not show."""
    spike = reading(rows, tag, rows.time[row] - 8 * SECOND, value)
    return [readings(rows[:row]), spike, *whole(rows[row:])]


def told(step):
    return [(each.state, each.severity, [tag for tag, _ in each.causes]) for each in step.notices]


def once(*tags):
    return [(state, "critical", list(tags)) for state in ("firing", "resolved")]


@pytest.fixture(params=["a model", "no model"])
def model(request, works_bundle):
    return works_bundle if request.param == "a model" else None


@pytest.mark.parametrize("tag", ["a1", "extra"])
@pytest.mark.parametrize("ticks", [0, 1, 2, 40])
def test_any_reading_past_a_limit_gives_one_alert(model, tag, ticks):
    rows = plant()
    rows.values[200 : 200 + ticks, rows.tags.index(tag)] = 21
    step = Monitor(limited(), model).step(between_ticks(rows, tag, 200, 22))
    assert told(step) == once(tag)
    first, at = step.notices[0], rows.time[200] - 8 * SECOND
    why = first.evidence[0]
    assert (first.kind, first.started_at, first.detected_at) == ("anomaly", at, rows.time[200])
    assert (why.tag, why.reason, why.value, why.at, why.expected_high) == (tag, "limit", 22, at, 20)
    assert step.scores.alerting.argmax() == 200
    assert not step.scores.alerting[-1]


def test_a_limit_that_is_kept_changes_no_score(works_config, works_bundle):
    rows = plant()
    rows.values[200:260, 0] += 3
    assert_same([watch(limited(), works_bundle, rows)], [watch(works_config, works_bundle, rows)])


def test_a_limit_within_an_open_anomaly_updates_that_alert(works_bundle):
    rows = plant()
    rows.values[100:300, 0] += 0.6
    step = Monitor(limited(), works_bundle).step(between_ticks(rows, "a1", 250, 22))
    (alert,) = step.alerts
    update = next(each for each in step.notices if each.evidence[0].reason == "limit")
    assert (update.revision > 1, update.severity, alert.state) == (True, "critical", "resolved")


def test_two_limits_of_one_fault_are_one_alert_and_a_later_one_is_another(model):
    rows = plant(900)
    rows.values[200:230, 6] = rows.values[205:230, 0] = rows.values[700:705, 0] = 25
    first, second = watch(limited(), model, rows).alerts
    assert [dict(each.causes).keys() for each in (first, second)] == [{"a1", "extra"}, {"a1"}]


@pytest.mark.parametrize("tag", [0, 6])
@pytest.mark.parametrize("every", [2, 60])
def test_a_value_that_flutters_at_its_limit_does_not_chatter(model, tag, every):
    rows = plant(900)
    rows.values[100:700, tag] = 19.9
    rows.values[100:700:every, tag] = 20.1
    notices = watch(limited(), model, rows).notices
    assert ({each.id for each in notices}, notices[-1].state) == ({notices[0].id}, "resolved")
    assert len(notices) <= 3


def test_spikes_that_keep_coming_end_up_in_one_alert():
    rows = plant(900)
    rows.values[100::25, 6] = 30
    assert [each.state for each in watch(limited(), None, rows).alerts] == ["resolved", "firing"]


def test_a_late_reading_is_checked_once_however_often_it_comes(model):
    rows = plant()
    late = reading(rows, "a1", rows.time[100] - SECOND, -5)
    inputs = [readings(rows[:300]), late, readings(rows[300:400]), late, *whole(rows[400:])]
    step = Monitor(limited(), model).step(inputs)
    assert told(step) == once("a1")
    assert step.alerts[0].started_at == step.alerts[0].ended_at == late.time[0]


def test_a_suspended_tags_limits_are_not_checked(model):
    rows, monitor = plant(), Monitor(limited(), model)
    rows.values[100:300, 0] = 25
    monitor.step([readings(rows[:150])])
    monitor.suspended = ["a1"]
    step = monitor.step(between_ticks(rows[150:350], "a1", 170, 22)[:-1])
    assert [each.resolution for each in step.notices] == ["suspended"]
    monitor.suspended = []
    assert told(monitor.step(between_ticks(rows[350:], "a1", 50, 22))) == once("a1")


@pytest.mark.parametrize(("value", "expected"), [(-1, []), (22, once("extra"))])
def test_while_stopped_only_the_limits_that_hold_then_are_checked(model, value, expected):
    rows, config = plant(), limited(running={"when": "on > 0"})
    rows.values[150:300, -1] = 0
    late = reading(rows, "extra", rows.time[200] - SECOND, -2)
    inputs = [*between_ticks(rows, "extra", 200, value)[:-1], late, End()]
    assert told(Monitor(config, model).step(inputs)) == expected


def test_limit_alerts_survive_any_batching_and_restore(model):
    rows, rng = plant(700), np.random.default_rng(0)
    rows.values[100:160, 0] = rows.values[130:131, 6] = rows.values[400:500:20, 0] = 25
    rows.values[400:520, 3] += 3
    extra = Rows(rows.time[[300, 600]] - SECOND, rows.tags, rows.values[[300, 600]] + 15)
    rows = Rows.concat([rows, extra])
    rows, config = rows[rows.time.argsort()], limited()
    expected = watch(config, model, rows)
    cuts = {*rng.choice(700, 60) + 1, 301, 602}
    assert_same(restored_at_every_step(config, model, pieces(rows, cuts)), [expected])
    backtest = replace(Recording(rows.time, rows.tags, rows.values), chunk_cells=500)
    assert_same(list(map(Monitor(config, model).step, backtest.inputs())), [expected])
    assert len(expected.alerts) >= 3


def test_the_last_message_of_a_quiet_plant_is_checked_without_waiting_for_another():
    live = Live(settings("json", report_by_exception=True, tags={"a": {"limits": [0, 9]}}), ["p"])
    live.run(5, lambda: live.row("p", live.now, "ab", 1))
    live.poll(5 * MINUTE // SECOND)
    live.row("p", live.now - 0.5, "a", 10)
    live.run(35)
    assert told(Monitor(live.config, None).step(live.inputs)) == once("a")[:1]
