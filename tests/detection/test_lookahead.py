"""A monitor that looks ahead is set against one that does not, step by step."""

from dataclasses import replace

import numpy as np
import pytest

from ntlstream.config.schema import Config
from ntlstream.detection.watch import Watch
from ntlstream.monitor import CONTEXT, Monitor
from ntlstream.records import End, Rows
from tests.plants import readings, small_plant, works
from tests.test_monitor import assert_same


def live(period="1s", lateness="30s", **settings):
    source = {"kafka": {"bootstrap_servers": ["unused:1"], "topics": ["t"]}, "lateness": lateness}
    return Config.model_validate({"plant": "tank", "period": period, "source": source, **settings})


def side_by_side(config, bundle, batches, restore_every=None, between=lambda *_: None):
    """Each step gives the same rows, scores, alerts and notices. Returns the last alerts."""
    plain, ahead, history, alerts = Monitor(config, bundle), Monitor(config, bundle), [], {}
    for number, inputs in enumerate([*batches, [End()]]):
        if restore_every and number % restore_every == restore_every - 1:
            stored, ahead = ahead.snapshot(), Monitor(config, bundle)
            ahead.restore(stored, Rows.concat(history)[-CONTEXT:])
        for monitor in (plain, ahead):
            between(monitor, number, list(alerts.values()))
        expected, step = plain.step(inputs), ahead.step(inputs)
        ahead.look_ahead()
        assert_same([step], [expected])
        assert ahead.alerting == plain.alerting
        history.append(step.rows)
        alerts |= {alert.id: alert for alert in step.alerts}
    return list(alerts.values())


def in_steps(rows, most=3):
    edges = np.random.default_rng(0).integers(0, most + 1, 3 * len(rows)).cumsum()
    return [
        [readings(rows[a:b])] for a, b in zip([0, *edges], edges, strict=False) if a < len(rows)
    ]


@pytest.mark.parametrize("restore_every", [None, 23])
def test_faults_limits_stops_and_holes(small_bundle, restore_every):
    rows = small_plant(640, 1)
    rows.values[100:160, 1] += 4
    rows.values[300:310, 0] = 90
    rows.values[400:403] = rows.values[420:450, 2] = np.nan
    rows.values[520:560, 0] = 1
    settings = {
        "tags": {"level": {"limits": [None, 80]}},
        "running": {"when": "level > 5", "grace": "10s"},
        "calculated": {"twice": "2 * flow"},
    }
    config = live(**settings)
    alerts = side_by_side(config, small_bundle, in_steps(rows), restore_every)
    assert {"high", "limit"} <= {alert.evidence[0].reason for alert in alerts}


def test_readings_that_come_after_their_row_was_foreseen_count(small_bundle):
    rows = small_plant(400, 2)
    slow = replace(rows, values=rows.values + 4 * (np.arange(400) >= 250)[:, None])
    slow, others = slow.with_tags(("flow",)), rows.with_tags(("level", "pressure", "pump"))
    batches = [
        [readings(others[at : at + 2]), readings(slow[max(at - 20, 0) : max(at - 18, 0)])]
        for at in range(0, 400, 2)
    ]
    (alert,) = side_by_side(live(), small_bundle, batches)
    assert (alert.tags[0], alert.started_at) == ("flow", rows.time[250])


def test_operators_and_new_models_act_on_the_next_row(small_bundle, other_bundle):
    rows = small_plant(500, 2)
    rows.values[100:, 1] += 5

    def between(monitor, number, _):
        monitor.suspended = ["flow"] if 110 <= number < 160 else []
        if number == 230:
            monitor.swap(other_bundle)

    alerts = side_by_side(live(), small_bundle, in_steps(rows), None, between)
    assert alerts[0].resolution == "suspended"
    assert len(alerts) > 1


def test_a_confirmed_fault_does_not_settle_as_a_restored_monitor_catches_up(works_bundle):
    config = live("1m", "30m", alerts={"settle_after": "2h"})
    rows = works(500, 1)
    rows.values[100:, 0] += 2

    def confirm(monitor, _, alerts):
        monitor.verdicts = {alert.id: "fault" for alert in alerts}

    (alert,) = side_by_side(config, works_bundle, in_steps(rows, 8), 7, confirm)
    assert alert.state == "firing"


@pytest.mark.parametrize("each", [1, 4])
def test_most_rows_then_need_no_scoring_of_their_own(small_bundle, monkeypatch, each):
    follow, calls = Watch.follow, []
    monkeypatch.setattr(Watch, "follow", lambda *a, **k: calls.append(a) or follow(*a, **k))
    monitor, rows = Monitor(live(), small_bundle), small_plant(700, 2)
    monitor.step([readings(rows[:100])])
    for at in range(100, 700, each):
        monitor.look_ahead()
        assert len(monitor.step([readings(rows[at : at + each])]).scores.time) == each
        monitor.step([])
    assert len(calls) < 600 / 10
