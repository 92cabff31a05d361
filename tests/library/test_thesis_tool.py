import json

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import f1_score

from tools.thesis import data, splits
from tools.thesis.__main__ import main
from tools.thesis.rows import f1


def test_f1_flags_as_many_as_there_are_anomalies_and_gains_nothing_from_ties():
    rng = np.random.default_rng(0)
    anomalous, scores = np.arange(100) < 20, rng.random(100)
    assert f1(anomalous, scores) == pytest.approx(f1_score(anomalous, scores > np.sort(scores)[79]))
    assert f1(anomalous, np.ones(100)) == pytest.approx(0.2)


def test_no_sample_is_both_tuned_on_and_reported_or_both_learned_and_judged(monkeypatch):
    numbers = np.arange(300)
    monkeypatch.setattr(data, "table", lambda _: (numbers[:, None], numbers < 90))
    monkeypatch.setattr(data, "graphs", lambda _: (list(numbers), numbers % 2))
    for protocol in (
        lambda seed, tuning: [splits.moved("pima", seed, tuning)],
        lambda seed, tuning: splits.folded("AIDS", seed, tuning),
    ):
        judged = {True: set(), False: set()}
        for seed, tuning in np.ndindex(5, 2):
            for split in protocol(seed, bool(tuning)):
                assert not set(np.ravel(split.train)) & set(np.ravel(split.test))
                judged[tuning].update(np.ravel(split.test))
        assert judged[True]
        assert not judged[True] & judged[False]
    with pytest.raises(ValueError, match="held out"):
        splits.clean("wine", 0, tuning=True)


def test_the_command_makes_only_the_runs_that_are_missing(public_data, tmp_path):
    (tmp_path / "results").mkdir()
    for seed in range(1, 5):
        result = json.dumps({"classes": [50], "seconds": 0})
        (tmp_path / f"results/4.3-soft-loe-breastw-{seed}.json").write_text(result)
    said = CliRunner().invoke(main, ["soft-loe-breastw", "--out", str(tmp_path)]).output
    (made,) = json.loads((tmp_path / "results/4.3-soft-loe-breastw-0.json").read_text())["classes"]
    assert made > 50
    assert f"| 95.3 ± 0.4 | **{(made + 200) / 5:.1f} ± " in said
