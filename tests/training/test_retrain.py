"""What a retraining must not take for normal."""

import numpy as np

from ntlstream.detection.features.residuals import MOTION
from ntlstream.records import Label
from ntlstream.times import HOUR, SECOND
from ntlstream.training.history.labels import surroundings
from ntlstream.training.history.prepared import History
from tests.plants import START, small_plant


def test_a_spike_blunts_its_feature_if_vouched_for_but_not_if_familiar(small_config):
    rows = small_plant(3000, 0)
    rows.values[1500, 0] += 15

    def size(*verdicts):
        labels = [Label(rows.time[1450], rows.time[1550], verdict) for verdict in verdicts]
        history = History.prepare(rows, small_config, labels)
        return history.profile(history.usable, SECOND)[0].residuals.size[0, :, 0]

    assert (size("familiar") / size()).max() < 1.2
    assert (size("normal") / size()).max() > 2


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


def test_a_cut_in_a_sample_is_not_taken_for_a_leap(small_config):
    rows = small_plant(6000, 0)
    sample = rows[np.arange(6000) // 150 % 2 == 0]

    def size(rows):
        history = History.prepare(rows, small_config, [Label(0, 2 * START, "normal")])
        return history.profile(history.usable, SECOND)[0].views.spread[MOTION, 0]

    assert size(sample) < 1.2 * size(rows)
