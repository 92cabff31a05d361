import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from ntlstream.config.schema import Config
from ntlstream.detection.features.residuals import LAGS, Residuals
from ntlstream.errors import UserError
from ntlstream.records import Rows
from ntlstream.times import SECOND
from ntlstream.training.suite import train
from tests.plants import small_plant, watch


def settings(**training):
    return Config.model_validate({"plant": "tank", "period": "1s", "training": training})


def test_a_seed_fixes_the_model():
    rows = small_plant(400, 0)
    versions = [train(rows, settings(seed=seed, members=["lnt"])).version for seed in (1, 1, 2)]
    assert versions[0] == versions[1] != versions[2]


def test_the_time_limit_cuts_training_short_and_still_gives_a_working_model(quick_config):
    done = []
    bundle = train(
        small_plant(2000, 0), settings(time_limit="1ms"), lambda _, share: done.append(share)
    )
    assert bundle.origin.cut_short
    assert done == sorted(done)
    assert done[-1] == 1
    rows = small_plant(600, 1)
    rows.values[300:350, 1] += 5
    assert [alert.tags[0] for alert in watch(quick_config, bundle, rows).alerts] == ["flow"]


def test_400_rows_of_two_tags_are_enough(quick_config):
    rows = small_plant(1200, 0).with_tags(("flow", "pump"))
    bundle = train(rows[:400], quick_config)
    rows.values[900:950, 0] += 6
    alerts = watch(quick_config, bundle, rows).alerts
    assert [(alert.started_at, alert.tags[0]) for alert in alerts] == [(rows.time[900], "flow")]


@pytest.mark.filterwarnings("error")
def test_history_with_holes_and_an_empty_tag_trains(quick_config):
    rows = small_plant(1500, 0).with_tags(("level", "flow", "pressure", "pump", "silent"))
    rows.values[300:600] = rows.values[700:1000, 2] = np.nan
    rows.values[np.random.default_rng(0).random(rows.values.shape) < 0.02] = np.nan
    bundle = train(rows, quick_config)
    later = small_plant(600, 1)
    later.values[300:350, 2] += 1
    assert [alert.tags[0] for alert in watch(quick_config, bundle, later).alerts] == ["pressure"]


@pytest.mark.parametrize(
    ("rows", "config", "message"),
    [
        (small_plant(399, 0), settings(), "399 rows, where 400 are needed"),
        (Rows.empty(), settings(), "0 rows, where 400 are needed"),
        (replace(small_plant(500, 0), values=np.ones((500, 4))), settings(), "No tag changes"),
        (small_plant(500, 0), settings(device="cuda:99"), "no such GPU"),
        (
            replace(
                rows := small_plant(1000, 0),
                values=np.where(rows.time[:, None] // SECOND % 9 < 6, rows.values, np.nan),
            ),
            settings(),
            "raise period or max_age",
        ),
    ],
)
def test_what_cannot_be_trained_on_is_refused_with_its_cause(rows, config, message):
    with pytest.raises(UserError, match=message):
        train(rows, config)


def test_one_glitch_in_the_history_does_not_blind_its_tag(quick_config):
    rows = small_plant(1000, 0)
    rows.values[400, 1] = -9999
    rows.values[600:660, 0] = rows.values[600, 0]
    bundle = train(rows, quick_config)
    assert bundle.origin.glitchy == ["level", "flow"]
    later = small_plant(900, 1)
    later.values[200:250, 1] += 4
    later.values[600:, 0] = later.values[600, 0]
    reasons = [alert.evidence[0].reason for alert in watch(quick_config, bundle, later).alerts]
    assert reasons == ["high", "frozen"]


def test_counters_of_every_kind_and_a_rare_lab_value_stay_quiet(quick_config):
    rows, row = small_plant(6000, 0), np.arange(6000)
    total = (rows.values[:, 1] + 2).cumsum()
    total[500:] -= total[500] - total[499] + 0.01
    odd = {
        "starts": row // 190,
        "total": total,
        "countdown": 5000 - row / 3600,
        "daily": (rows.values[:, 1] + 2).cumsum() % 3000,
        "lab": np.where(row % 2000 == 100, 7 + row / 20_000, np.nan),
    }
    rows = Rows(rows.time, (*rows.tags, *odd), np.column_stack([rows.values, *odd.values()]))
    bundle = train(rows[:1000], quick_config)
    rows.values[5800:5810, 4] += 500 * np.arange(10)
    alerts = watch(quick_config, bundle, rows[1000:]).alerts
    assert [(alert.started_at, alert.tags[0]) for alert in alerts] == [(rows.time[5801], "starts")]


def test_a_wide_plant_holds_few_of_its_large_matrices_at_once():
    tags, every = 200, np.ones(400, bool)
    standard, none = np.random.default_rng(0).normal(size=(400, tags)), np.zeros(tags, bool)
    tracemalloc.start()
    Residuals.fit(standard, none, none, every, ~every)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 9 * 8 * ((LAGS + 1) * tags) ** 2
