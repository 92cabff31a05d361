"""One fault, one alert."""

from dataclasses import replace

import numpy as np
import pytest

from ntlstream.config.schema import Config
from ntlstream.monitor import Monitor
from ntlstream.times import DAY
from tests.plants import readings, watch, whole, works


def paged(step):
    """Each anomaly's first notice."""
    return [each for each in step.notices if each.revision == 1 and each.kind == "anomaly"]


def test_two_faults_during_a_standing_one_each_page(works_config, works_bundle):
    rows = works(1200, 1)
    rows.values[100:, 0] += 30
    rows.values[400:460, 3] += 1
    rows.values[800:860, 1] -= 1.5
    step = watch(works_config, works_bundle, rows)
    assert [(each.tags[0], each.started_at) for each in paged(step)] == [
        ("a1", rows.time[100]),
        ("b1", rows.time[400]),
        ("a2", rows.time[800]),
    ]
    assert len({alert.id for alert in step.alerts}) == 3
    assert [alert.state for alert in step.alerts] == ["firing", "resolved", "resolved"]
    assert step.scores.alerting[102:].all()


def test_a_fault_that_spreads_is_one_alert_that_names_the_later_tag(works_config, works_bundle):
    rows = works(600, 1)
    rows.values[100:300, 0] += 3
    rows.values[110:300, 4] += 3
    step = watch(works_config, works_bundle, rows)
    (alert,) = step.alerts
    assert set(alert.tags[:2]) == {"a1", "b2"}
    assert any(notice.state == "firing" and "b2" in notice.tags for notice in step.notices)


def test_a_tag_that_flaps_beside_a_standing_alert_is_no_flood(works_config, works_bundle):
    rows = works(1400, 1)
    rows.values[50:, 0] += 30
    for first in range(200, 1400, 150):
        rows.values[first : first + 10, 3] += 2
    assert [each.tags[0] for each in paged(watch(works_config, works_bundle, rows))] == [
        *("a1", "b1", "b1")
    ]


def test_an_alert_is_told_once_more_when_it_turns_critical(works_config, works_bundle):
    rows = works(700, 1)
    rows.values[100:500, 0] += np.minimum(np.arange(400) / 400, 0.35)
    rows.values[450:500, 0] += 5
    notices = watch(works_config, works_bundle, rows).notices
    last = [each.severity for each in notices if each.id == notices[-1].id]
    assert (last[0], last[-2:]) == ("warning", ["critical"] * 2)


@pytest.mark.parametrize("why", ["limit", "confirmed"])
def test_a_passed_limit_and_a_confirmed_fault_never_settle(works_bundle, why):
    rows = works(3500, 1)
    rows.values[100:, 0] += 5
    tags = dict.fromkeys(rows.tags) | ({"a1": {"limits": [0, 13]}} if why == "limit" else {})
    config = Config.model_validate({"plant": "works", "period": "1m", "tags": tags})
    monitor = Monitor(config, works_bundle)
    (opened,) = monitor.step([readings(rows[:200])]).alerts
    monitor.verdicts = {opened.id: "fault"} if why == "confirmed" else {}
    step = monitor.step(whole(rows[200:]))
    assert [(alert.id, alert.state) for alert in step.alerts] == [(opened.id, "firing")]


def test_time_without_readings_does_not_settle_an_alert(works_config, works_bundle):
    rows = works(600, 1)
    rows.values[100:, 0] += 5
    rows = replace(rows, time=rows.time + 3 * DAY * (np.arange(600) >= 300))
    alerts = watch(works_config, works_bundle, rows).alerts
    assert [(alert.kind, alert.state) for alert in alerts] == [("anomaly", "firing")]


@pytest.mark.parametrize("size", [0.4, -0.6, 3, -40])
@pytest.mark.parametrize("tag", [0, 4])
def test_a_value_lies_outside_its_range_on_the_named_side(works_config, works_bundle, tag, size):
    rows = works(500, 2)
    rows.values[200:320, tag] += size
    notices = watch(works_config, works_bundle, rows).notices
    assert notices[-1].evidence[0].reason == ("high" if size > 0 else "low")
    for item in (item for notice in notices for item in notice.evidence):
        if item.reason in ("high", "low"):
            high = item.reason == "high"
            assert item.value > item.expected_high if high else item.value < item.expected_low
        since = item.at - max(item.averaged_over, 1)
        own = rows.values[(since < rows.time) & (rows.time <= item.at), rows.tags.index(item.tag)]
        assert item.value == pytest.approx(own.mean())


@pytest.fixture
def limited():
    tags = {tag: {"limits": [0, 20]} for tag in works(1, 0).tags}
    settings = {"plant": "works", "period": "1m", "alerts": {"budget": "1/month"}}
    return Config.model_validate(settings | {"tags": tags})


def told_of_limit(step, tag):
    told = (item for notice in step.notices for item in notice.evidence)
    return min(item.at for item in told if (item.tag, item.reason) == (tag, "limit"))


def test_a_new_fault_does_not_rewrite_a_standing_alert(limited, works_bundle):
    rows = works(900, 1)
    rows.values[300:, 0] += 0.6
    rows.values[700:750, 3] = 25
    standing, new = watch(limited, works_bundle, rows).alerts
    assert (new.tags[0], new.evidence[0].reason) == ("b1", "limit")
    assert (standing.tags[0], "b1" in standing.tags) == ("a1", False)
    assert standing.peak_score < 15


def test_a_second_limit_within_an_anomaly_is_told_at_once(limited, works_bundle):
    rows = works(800, 1)
    rows.values[300:, 0] = 25
    rows.values[300:, 3] += 3
    rows.values[705:708, 3] = 30
    assert told_of_limit(watch(limited, works_bundle, rows), "b1") == rows.time[705]


def test_a_tag_that_has_just_stepped_back_is_still_held_to_its_limits(limited, works_bundle):
    rows = works(2300, 1)
    rows.values[300:2200, 0] += 3
    rows.values[2210, 0] = 50
    assert told_of_limit(watch(limited, works_bundle, rows), "a1") == rows.time[2210]


def test_a_tag_that_swings_across_its_limit_never_settles(limited, works_bundle):
    rows = works(2500, 1)
    rows.values[300:, 0] += 10
    alerts = watch(limited, works_bundle, rows).alerts
    assert [(alert.kind, alert.state) for alert in alerts] == [("anomaly", "firing")]


def test_a_dead_leading_tag_does_not_hide_the_others(works_config, works_bundle):
    rows = works(1600, 1)
    rows.values[300:600, [0, 3]] += [30, 3]
    rows.values[600:, 0] = np.nan
    rows.values[1400:1450, 3] += 8
    step = watch(works_config, works_bundle, rows)
    assert [each.tags[0] for each in paged(step)] == ["a1", "b1"]


def test_a_gross_fault_after_many_blips_is_no_episode(works_config, works_bundle):
    rows = works(2600, 1)
    rows.values[200:1300].reshape(11, 100, -1)[:, :5, 0] += 1
    rows.values[1600:1700, 0] += 50
    rows.values[2200:2400, 0] += 3
    alerts = watch(works_config, works_bundle, rows).alerts
    assert [(alert.started_at, alert.resolution) for alert in alerts[-2:]] == [
        (rows.time[1600], "recovered"),
        (rows.time[2200], "recovered"),
    ]


def test_the_largest_float_is_high_and_its_range_is_the_usual_one(works_config, works_bundle):
    rows = works(400, 1)
    rows.values[300:305, 0] = 3.4e38
    why = watch(works_config, works_bundle, rows).alerts[0].evidence[0]
    assert (why.tag, why.reason, why.value) == ("a1", "high", 3.4e38)
    assert 5 < why.expected_low < why.expected_high < 15


def test_a_gross_fault_pages_however_often_it_comes(works_config, works_bundle):
    rows = works(3400, 1)
    rows.values[200:3000].reshape(14, 200, -1)[:, :20, 0] += 30
    rows.values[3200:3300, 0] += 8
    assert len(paged(watch(works_config, works_bundle, rows))) == 15


def test_time_with_a_dead_leading_tag_neither_settles_nor_lengthens_an_alert(
    works_config, works_bundle
):
    rows = works(2700, 1)
    rows.values[300:400, 0] += 3
    rows.values[400:2500, 0] = np.nan
    rows.values[1500:1550, 3] += 3
    first = watch(works_config, works_bundle, rows).alerts[0]
    assert first.resolution == "recovered"
    assert first.ended_at <= rows.time[405]
    rows.values[2500:2530, 0] += 8
    assert watch(works_config, works_bundle, rows).alerts[0].resolution == "recovered"


def test_a_tag_that_has_flapped_beside_a_standing_alert_pages_for_a_gross_fault(
    works_config, works_bundle
):
    rows = works(1100, 1)
    rows.values[100:, 0] += 3
    rows.values[200:600].reshape(2, 200, -1)[:, :10, 3] += 1
    rows.values[900:1000, 3] += 9
    last = paged(watch(works_config, works_bundle, rows))[-1]
    assert (last.tags[0], last.started_at) == ("b1", rows.time[900])


def test_a_tag_that_has_just_stepped_back_pages_for_a_gross_fault(works_config, works_bundle):
    rows = works(2200, 1)
    rows.values[300:2000, 0] += 3
    rows.values[2010:2040, 0] -= 8
    assert paged(watch(works_config, works_bundle, rows))[-1].detected_at == rows.time[2010]


def test_a_limit_passed_for_one_tick_is_told_as_another_fault_starts(limited, works_bundle):
    rows = works(800, 1)
    rows.values[300:, 0] += 3
    rows.values[700, 0] = 25
    rows.values[700:750, 3] += 3
    assert told_of_limit(watch(limited, works_bundle, rows), "a1") == rows.time[700]


def test_an_alert_lists_no_tag_that_is_only_misled_or_odd_by_chance(works_config, works_bundle):
    rows = works(1500, 1)
    rows.values[100:1400, 0] += 40
    assert [alert.tags for alert in watch(works_config, works_bundle, rows).alerts] == [["a1"]]
