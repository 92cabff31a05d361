"""What a retraining learns as normal, and what it must not."""

from dataclasses import replace

import numpy as np
import pytest

from ntlstream.detection.features.residuals import MOTION
from ntlstream.records import FOREVER, Alert, Label
from ntlstream.times import DAY, HOUR, SECOND
from ntlstream.training.history.labels import from_alerts, surroundings
from ntlstream.training.history.past import Past
from ntlstream.training.history.prepared import History
from ntlstream.training.history.replay import Replay
from ntlstream.training.history.sampling import reader
from ntlstream.training.retrain import retrain
from ntlstream.training.suite import train
from tests.plants import START, small_plant, watch, works

OPEN = Alert("id", "tank", "anomaly", "firing", HOUR, HOUR, None, 9, (), "model")
CLOSED = replace(OPEN, state="resolved", ended_at=2 * HOUR, resolution="recovered")


def reach(rows, config, labels=()):
    """(lengths, bases, tags): how far a residual may go and still be normal."""
    history = History.prepare(rows, config, labels)
    normal = history.clear_of(history.suspect)
    return Replay.fit(history, normal).profile.sizes.reach


def past_of(rows, labels):
    return Past(reader(rows), rows.tags, int(rows.time[0]), int(rows.time[-1]), labels)


def test_a_spike_blunts_its_feature_if_vouched_for_but_not_if_familiar_or_reviewed(small_config):
    rows = small_plant(3000, 0)
    rows.values[1500, 0] += 15

    def blunted(verdict, reviewed=False):
        labels = [Label(rows.time[1450], rows.time[1550], verdict, reviewed=reviewed)]
        return (reach(rows, small_config, labels) / reach(rows, small_config))[0, :, 0].max()

    assert blunted("familiar") < 1.2
    assert blunted("normal", reviewed=True) < 1.2
    assert blunted("normal") > 2


def test_a_review_of_the_calm_just_after_a_fault_does_not_hide_the_next(works_config):
    rows, config = works(2000, 0), works_config.trained_with(members=["lnt"])
    rows.values[1000:1030, 2] -= 10
    answers = [
        Label(rows.time[first], rows.time[first + 15], verdict, reviewed=True)
        for first, verdict in ((1005, "fault"), (1030, "normal"))
    ]
    later = works(600, 1, 2000)
    later.values[300:330, 2] -= 0.6
    alerts = watch(config, train(rows, config, labels=answers), later).alerts
    assert [(each.started_at, each.tags[0]) for each in alerts] == [(later.time[300], "a3")]


def test_familiar_peaks_still_count_towards_the_level(works_config):
    rows, config = works(4000, 0), works_config.trained_with(members=["lnt"])
    firsts = range(300, 4000, 600)
    for first in firsts:
        rows.values[first : first + 4, 0] += 0.5
    labels = [Label(rows.time[first - 50], rows.time[first + 50], "familiar") for first in firsts]
    plain, familiar = (train(rows, config, labels=each).hmm(config) for each in ((), labels))
    assert familiar.level == pytest.approx(plain.level, abs=1.5)


@pytest.mark.xfail(
    strict=True,
    reason="The recent residual looks 200 rows back, which is a whole number of this tank's cycles",
)
def test_confirmed_faults_do_not_blunt_a_strictly_periodic_tag(small_config):
    rows, firsts = small_plant(2000, 0), (300, 1000, 1700)
    labels = [Label(rows.time[first], rows.time[first + 29], "fault") for first in firsts]
    clean = reach(rows, small_config, labels)
    for first in firsts:
        rows.values[first : first + 30, 2] -= 1.5
    assert (reach(rows, small_config, labels) / clean).max() < 1.5


def test_confirmed_faults_do_not_blunt_their_tag(works_config):
    rows = works(2000, 0)
    labels = [
        Label(rows.time[first], rows.time[first + 29], "fault") for first in (300, 1000, 1700)
    ]
    clean = reach(rows, works_config, labels)
    for first in (300, 1000, 1700):
        rows.values[first : first + 30, 2] -= 5
    assert (reach(rows, works_config, labels) / clean).max() < 1.2


def test_a_cut_in_a_sample_is_not_taken_for_a_leap(small_config):
    rows, vouched = small_plant(6000, 0), [Label(0, 2 * START, "normal")]
    sample = rows[np.arange(6000) // 150 % 2 == 0]
    cut, whole = (reach(each, small_config, vouched)[0, MOTION, 0] for each in (sample, rows))
    assert cut < 1.2 * whole


@pytest.mark.parametrize(
    ("alert", "labels"),
    [
        (OPEN, [Label(HOUR, FOREVER, "unfit")]),
        (CLOSED, [Label(HOUR, 2 * HOUR, "unfit")]),
        (replace(CLOSED, severity="critical"), [Label(HOUR, 2 * HOUR, "suspect")]),
        (replace(CLOSED, resolution="settled"), [Label(HOUR, 2 * HOUR, "unfit")]),
        (replace(OPEN, kind="change"), []),
        (replace(OPEN, kind="trend"), []),
    ],
)
def test_only_an_open_anomaly_keeps_all_later_time_from_being_learned(small_config, alert, labels):
    assert from_alerts([alert], small_config) == labels


def test_blind_training_heeds_open_alerts_alone(small_config):
    config = small_config.trained_with(strategy="blind")
    assert from_alerts([CLOSED, OPEN], config) == [Label(HOUR, FOREVER, "unfit")]


def test_the_time_around_a_clear_alert_is_left_out_unless_it_was_false():
    rows = small_plant(40_000, 0)
    alert = Label(START + 5 * HOUR, START + 6 * HOUR, "suspect")
    long_ago, weak = Label(0, HOUR, "suspect"), Label(START, START + HOUR, "unfit")
    around = Label(START + 4 * HOUR, START + 7 * HOUR, "unfit")
    assert surroundings([long_ago, weak, alert], rows, SECOND) == [around]
    assert surroundings([alert, Label(alert.start, alert.end, "normal")], rows, SECOND) == []


def test_many_alerts_leave_most_of_the_history():
    rows = small_plant(5000, 0)
    alerts = [Label(at, at, "suspect") for at in rows.time[100::500].tolist()]
    lengths = [each.end - each.start for each in surroundings(alerts, rows, SECOND)]
    assert 1000 * SECOND < np.sum(lengths) < 5000 / 3 * SECOND


def test_a_candidate_learns_the_old_models_rows_but_not_the_newest_or_an_open_alerts(
    quick_config, quick_bundle
):
    rows = small_plant(1200, 1, START + DAY)
    rows.values[1000:, 2] += 1
    past = past_of(rows, [Label(int(rows.time[1000]), FOREVER, "unfit")])
    candidate, decision = retrain(quick_config, quick_bundle, past)
    assert (candidate.origin.start, candidate.origin.end) == (START, rows.time[849])
    assert decision.promoted
    assert "on 2m 30s of held-out time" in decision.reason


def test_the_level_falls_gradually_through_retraining_but_at_once_on_a_file(
    quick_config, quick_bundle
):
    active = replace(quick_bundle, origin=replace(quick_bundle.origin, raised=1.5))
    rows = small_plant(1200, 1, START + HOUR)
    past = past_of(rows, [])
    going_on, afresh = (retrain(quick_config, active, past, each)[0] for each in (None, rows))
    assert going_on.hmm(quick_config).level == pytest.approx(
        active.hmm(quick_config).level, abs=0.2
    )
    assert going_on.origin.raised > 1
    assert afresh.origin.raised == 0
