"""Training anew from the rows that a model of release 0.1.0 keeps."""

import numpy as np

from ntlstream.records import FOREVER, Label, Rows
from ntlstream.times import DAY, SECOND
from ntlstream.training.history.past import Past
from ntlstream.training.history.sampling import reader
from ntlstream.training.retrain import retrain
from ntlstream.training.upgrade import upgrade
from tests.plants import START, TAGS, small_plant, watch

NO_HISTORY = Past(reader(Rows.empty()), (), 0, 0, [])


def past_of(rows, labels=()):
    return Past(reader(rows), rows.tags, int(rows.time[0]), int(rows.time[-1]), labels)


def assert_tells_the_fault_and_nothing_else(config, bundle, rows):
    rows.values[1000:1060, 2] += 1
    (alert,) = watch(config, bundle, rows).alerts
    assert alert.tags[0] == "pressure"
    assert rows.time[990] <= alert.started_at <= rows.time[1010]


def test_what_is_left_of_the_fewest_rows_is_enough_with_no_history(quick_config):
    kept = small_plant(400, 0)[np.r_[:100, 130:250, 280:400]]
    bundle = upgrade(quick_config, kept, NO_HISTORY)
    assert (bundle.tags, bundle.origin.rows) == (TAGS, 340)
    assert_tells_the_fault_and_nothing_else(quick_config, bundle, small_plant(1500, 1))


def test_it_keeps_the_old_tags_and_heeds_alerts_and_verdicts(quick_config):
    kept, rows = small_plant(600, 0), small_plant(900, 2, START + DAY)
    rows.values[800:, 2] += 1
    rows = Rows(rows.time, ("added", *TAGS), np.column_stack([rows.values[:, 0], rows.values]))
    left_out = [
        Label(int(rows.time[800]), FOREVER, "unfit"),
        Label(START, START + 99 * SECOND, "unfit"),
    ]
    bundle = upgrade(quick_config, kept, past_of(rows, left_out))
    assert (bundle.tags, bundle.origin.rows) == (TAGS, 500 + 800)
    assert (bundle.origin.start, bundle.origin.end) == (kept.time[100], rows.time[799])
    assert_tells_the_fault_and_nothing_else(quick_config, bundle, small_plant(1500, 1))


def test_a_slow_tag_is_known_as_one_though_old_rows_mark_nothing_as_held(quick_config):
    rows = small_plant(1200, 0)
    rows.values[:, 0] = rows.values[::3, 0].repeat(3)
    upgraded = upgrade(quick_config, rows[:450], NO_HISTORY)
    retrained, _ = retrain(quick_config, upgraded, past_of(rows))
    for bundle in (upgraded, retrained):
        assert bundle.ensemble.profile.kinds.usually_held.tolist() == [True, False, False, False]
