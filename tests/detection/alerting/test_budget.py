import numpy as np
import pytest

from ntlstream.detection.alerting.budget import LOWEST, sensitivity
from ntlstream.monitor import Monitor
from ntlstream.times import DAY, HOUR, MINUTE, SECOND, WEEK
from tests.plants import readings, watch, works


def normal_scores(rng, rows):
    """In runs of three, and ten times rarer for every 1.5 nats."""
    return -1.5 * np.log10(rng.random(rows // 3)).repeat(3)


@pytest.mark.parametrize("interval", [6 * HOUR, DAY, WEEK])
def test_the_level_keeps_the_budget_on_new_time_without_wasting_it(interval):
    rng, period, rows = np.random.default_rng(0), 10 * SECOND, 3_000_000
    found = sensitivity(normal_scores(rng, rows), period, interval)
    alerts = len(list(found.hmm.regions(normal_scores(rng, rows))))
    assert 0.6 < alerts / (rows * period / interval) < 1.3
    assert found.expected < found.at_most


def test_a_generous_budget_is_kept_but_the_level_stops_at_its_lowest():
    rng, period, rows = np.random.default_rng(0), 10 * SECOND, 3_000_000
    found = sensitivity(normal_scores(rng, rows), period, HOUR)
    alerts = len(list(found.hmm.regions(normal_scores(rng, rows))))
    assert found.hmm.level == LOWEST
    assert alerts < rows * period / HOUR
    assert alerts / rows == pytest.approx(found.expected, rel=0.1)


def test_one_odd_hour_in_short_history_does_not_set_the_level():
    scores = normal_scores(np.random.default_rng(0), 3000)
    odd = scores.copy()
    odd[1000:1060] = 40
    clean, spoiled = (sensitivity(each, MINUTE, WEEK).hmm.level for each in (scores, odd))
    assert spoiled == pytest.approx(clean, abs=2)


def test_short_history_with_a_heavy_tail_overruns_the_budget_only_about_twofold():
    rng, alerts = np.random.default_rng(0), 0

    def scores(days):
        """Calm, but for six bursts a day, which are ten times rarer for every four nats."""
        bursts = np.zeros((6 * days, 240))
        bursts[:, :3] = -4 * np.log10(rng.random((6 * days, 1)))
        return 1 + bursts.ravel()

    for _ in range(40):
        alerts += len(list(sensitivity(scores(3), MINUTE, WEEK).hmm.regions(scores(7))))
    assert alerts / 40 < 2.5


def test_faults_three_times_as_frequent_as_the_budget_stay_above_the_level():
    scores = normal_scores(np.random.default_rng(0), 100_800)  # ten weeks
    scores.reshape(30, -1)[:, :20] = 11
    hmm = sensitivity(scores, MINUTE, WEEK).hmm
    assert 30 <= len(list(hmm.regions(scores))) <= 40


def test_a_plant_of_tall_spikes_still_alerts_on_a_lasting_fault():
    scores = normal_scores(np.random.default_rng(0), 100_800)
    scores[::200] = 18
    hmm = sensitivity(scores, MINUTE, WEEK).hmm
    assert len(list(hmm.regions(scores))) <= 10
    assert list(hmm.regions(np.repeat([0, 14.0, 0], 50))) == [(50, 99)]


@pytest.fixture
def sticking():
    """One sensor sticks for half an hour, twelve times in four days."""
    rows = works(5760, 1)
    for first in range(200, 5760, 485):  # at the crest of its wave, where sticking shows least
        crest = first + rows.values[first : first + 151, 3].argmax() - 8
        rows.values[crest : crest + 16, 3] = rows.values[crest, 3]
    return rows


def test_a_guard_that_keeps_firing_on_one_tag_is_held_to_the_budget(
    works_config, works_bundle, sticking
):
    sticking.values[5600:5650, 3] += 2
    alerts = watch(works_config, works_bundle, sticking).alerts
    assert 2 <= sum(alert.evidence[0].reason == "frozen" for alert in alerts) <= 4
    assert (alerts[-1].started_at, alerts[-1].tags[0]) == (sticking.time[5600], "b1")


def test_confirmed_alerts_do_not_count_against_the_budget(works_config, works_bundle, sticking):
    monitor, confirmed = Monitor(works_config, works_bundle), {}
    for first in range(0, len(sticking), 60):
        step = monitor.step([readings(sticking[first : first + 60])])
        monitor.verdicts = confirmed = confirmed | {alert.id: "fault" for alert in step.alerts}
    assert len(confirmed) == 12
