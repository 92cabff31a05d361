import json

import numpy as np
import pyarrow.parquet as pq

from ntlstream.backtest.run import backtest
from ntlstream.sources.recording import Recording
from ntlstream.times import SECOND
from tests.plants import small_plant


def test_retraining_follows_a_drift_that_a_frozen_model_alerts_on(
    small_config, small_bundle, tmp_path
):
    rows = small_plant(7000, 1)
    rows.values[:, 2] += np.linspace(0, 0.12, 7000)
    rows.values[6700:6750, 1] += 4
    recording = Recording(rows.time, rows.tags, rows.values)
    config = small_config.trained_with(members=["lnt"], retrain_every=2000 * SECOND)

    assert (
        backtest(config, small_bundle, recording, tmp_path).alerts[0].started_at < rows.time[6700]
    )
    summary = backtest(config, small_bundle, recording, tmp_path, retrain=True)
    assert [alert.started_at for alert in summary.alerts] == [rows.time[6700]]
    promoted = [each for each in summary.retrainings if each.promoted]
    versions = np.array(pq.read_table(tmp_path / "scores.parquet")["model_version"])
    for each in promoted:
        assert rows.time[versions == each.version][0] == each.at + SECOND
    assert promoted
    assert len(json.loads((tmp_path / "metrics.json").read_text())["retrainings"]) >= 3
