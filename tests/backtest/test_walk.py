import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from ntlstream.backtest.run import backtest
from ntlstream.errors import UserError
from ntlstream.sources.recording import Recording
from ntlstream.times import HOUR, MINUTE, SECOND
from tests.plants import small_plant, works


def recorded(rows):
    return Recording(rows.time, rows.tags, rows.values)


def test_retraining_follows_a_drift_that_a_frozen_model_alerts_on(
    small_config, small_bundle, tmp_path
):
    rows = small_plant(7000, 1)
    rows.values[:, 2] += np.linspace(0, 0.12, 7000)
    rows.values[6700:6750, 1] += 4
    recording = recorded(rows)
    config = small_config.trained_with(members=["lnt"], retrain_every=2000 * SECOND)

    frozen = backtest(config, small_bundle, recording, tmp_path)
    assert frozen.alerts[0].started_at < rows.time[6700]
    summary = backtest(config, small_bundle, recording, tmp_path, retrain=True)
    assert [alert.started_at for alert in summary.alerts] == [rows.time[6700]]
    promoted = [each for each in summary.retrainings if each.promoted]
    versions = np.array(pq.read_table(tmp_path / "scores.parquet")["model_version"])
    for each in promoted:
        assert rows.time[versions == each.version][0] == each.at + SECOND
    assert promoted
    assert len(json.loads((tmp_path / "metrics.json").read_text())["retrainings"]) >= 3


@pytest.mark.parametrize("onset", [0, 20])
def test_it_runs_to_the_end_when_all_recent_time_lies_under_one_alert(
    works_config, works_bundle, tmp_path, onset
):
    rows = works(700, 1)
    rows.values[onset:, 0] += 3
    config = works_config.trained_with(members=["lnt"], retrain_every=8 * HOUR)
    summary = backtest(config, works_bundle, recorded(rows), tmp_path, retrain=True)
    assert summary.end == rows.time[-1]
    assert [(alert.kind, alert.state) for alert in summary.alerts] == [("anomaly", "firing")]
    (retraining,) = summary.retrainings
    assert not retraining.promoted
    assert "lies under alerts" in retraining.reason


def test_time_under_a_standing_change_is_learned_and_the_tags_next_fault_still_alerts(
    works_config, works_bundle, tmp_path
):
    rows = works(4000, 1)
    rows.values[100:, 0] += 3
    rows.values[3800:3840, 0] += 2
    config = works_config.trained_with(members=["lnt"], retrain_every=3600 * MINUTE)
    summary = backtest(config, works_bundle, recorded(rows), tmp_path, retrain=True)
    (retraining,) = summary.retrainings
    assert retraining.promoted
    first, change, fault = summary.alerts[:3]
    assert (first.resolution, change.kind, change.state) == ("settled", "change", "firing")
    assert (fault.started_at, fault.tags[0]) == (rows.time[3800], "a1")
    assert fault.model_version == retraining.version


def test_retraining_with_no_schedule_is_refused(works_config, works_bundle, tmp_path):
    config = works_config.trained_with(retrain_every=None)
    with pytest.raises(UserError, match="--retrain needs a schedule"):
        backtest(config, works_bundle, recorded(works(100, 1)), tmp_path, retrain=True)
