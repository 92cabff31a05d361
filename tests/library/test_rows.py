import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from ntlstream import NTL


def plant(seed, count=400):
    """Rows, of which a tenth share one fault."""
    faulty = np.arange(count) % 10 == 0
    rows = np.random.default_rng(seed).normal(size=(count, 6))
    return rows + np.outer(faulty, [4, -4, 0, 0, 0, 0]), faulty


@contextmanager
def double():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def elsewhere():
    return torch.device("meta")


def test_the_package_loads_estimators_only_when_asked():
    script = "import sys, ntlstream; print({'torch', 'sklearn'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_it_passes_scikit_learns_own_checks():
    rounding = dict.fromkeys(
        ["check_methods_subset_invariance", "check_methods_sample_order_invariance"],
        "asks for 1e-7, and scores are in single precision; test_contract has the same check",
    )
    check_estimator(NTL(steps=2, views=2), expected_failed_checks=rounding, on_skip=None)


def test_it_works_in_a_pipeline_whose_labels_it_never_sees():
    rows, faulty = plant(0)
    rows[::7, 3] = np.nan
    pipeline = make_pipeline(SimpleImputer(), NTL(contamination=0.1, steps=60, random_state=0))

    def auc(fitted, X, y):
        return roc_auc_score(y, fitted.decision_function(X))

    assert cross_val_score(pipeline, rows, faulty, cv=2, scoring=auc).min() > 0.9
    pipeline.set_params(ntl__steps=3)
    told, untold = clone(pipeline).fit(rows, faulty), clone(pipeline).fit(rows)
    assert (told.decision_function(rows) == untold.decision_function(rows)).all()


def test_loe_finds_the_fault_that_blind_training_takes_for_normal():
    (history, _), (new, faulty) = plant(0), plant(1)
    found = {}
    for strategy in ("blind", "loe-soft", "loe-hard"):
        model = NTL(contamination=0.1, strategy=strategy, steps=120, views=4, random_state=0)
        found[strategy] = roc_auc_score(faulty, model.fit(history).decision_function(new))
    assert min(found["loe-soft"], found["loe-hard"]) > 0.99
    assert found["blind"] < 0.9


def test_units_and_offsets_do_not_matter():
    rows, model = plant(0)[0], NTL(steps=10, random_state=0)
    other = rows * [1e-9, 1, 1e12, 3, 1, 1] + [0, 1e9, 0, -5, 0, 0]
    assert model.fit(other).decision_scores_ == pytest.approx(
        model.fit(rows).decision_scores_, 1e-2
    )


def test_a_glitch_in_the_history_does_not_blind_its_feature_and_nor_does_constancy():
    history, new = np.random.default_rng(0).normal(size=(2, 300, 4))
    history[0, 0], history[:, 1], new[:, 1] = -1e30, 7, 7
    model = NTL(contamination=0.01, steps=100, views=4, random_state=0).fit(history)
    new[0, 0], new[1, 1], new[2, 2] = 30, 0, 1e300
    assert model.predict(new)[:3].all()
    assert model.predict(new)[3:].mean() < 0.05


def test_an_answered_anomaly_does_not_lift_the_threshold_above_itself():
    rows = np.random.default_rng(0).normal(size=(150, 4))
    rows[:3] += 8
    pipeline = make_pipeline(SimpleImputer(), NTL(steps=100, random_state=0))
    flags = pipeline.fit_predict(rows, ntl__answers=dict.fromkeys(range(3), True))
    assert np.flatnonzero(flags).tolist() == [0, 1, 2]


def test_a_small_history_may_be_answered_whole():
    rows, faulty = plant(0, 30)
    flags = NTL(steps=100, random_state=0).fit_predict(rows, answers=dict(enumerate(faulty)))
    assert (flags == faulty).all()


@pytest.mark.parametrize(
    "setting",
    [torch.no_grad, torch.inference_mode, partial(torch.autocast, "cpu"), double, elsewhere],
    ids=["no_grad", "inference_mode", "autocast", "double", "device"],
)
def test_the_callers_torch_settings_change_nothing_and_stay(setting, tmp_path):
    def use():
        model, rows = NTL(steps=3, random_state=0), plant(0, 30)[0]
        model.fit(rows).save(tmp_path / "model")
        return model.query(rows, 3), NTL.load(tmp_path / "model").decision_function(rows).tolist()

    def state():
        product = torch.ones(1, 1, requires_grad=True) @ torch.ones(1, 1)
        return product.dtype, product.device, product.requires_grad

    expected = use()
    with setting():
        before = state()
        assert use() == expected
        assert state() == before


def test_the_threshold_allows_for_a_network_that_knows_its_few_samples_by_heart():
    history, new = np.split(np.random.default_rng(0).normal(size=(240, 12, 2)), [40])
    model = NTL(steps=300, views=4, random_state=0).fit(history)
    assert (model.decision_function(new) > model.decision_scores_.max()).mean() > 0.3
    assert model.predict(new).mean() < 0.15
    assert model.predict(new * 4).mean() > 0.9


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((5, 4)), "X has 4 features, but NTL is expecting 2"),
        (np.zeros((5, 3, 2)), r"shape \(3, 2\), but NTL was fitted on \(2,\)"),
        (np.zeros(2), r"X has shape \(2,\). Reshape your data to \(samples, features\)"),
        ([[1, 2], [3]], "X must be numbers"),
        ([[1, "open"]], "X must be numbers.*'open'"),
        ([[1, 2], [3, np.inf]], r"X\[1, 1\] is NaN or infinite"),
        (np.ma.masked_equal([[1, 2], [-9999, 4]], -9999), r"X\[1, 0\] is NaN"),
        (
            pa.table({"level": [1.0], "flow": [2.0]}),
            "column 'level' where NTL was fitted on 'flow'",
        ),
    ],
    ids=["features", "sequences", "flat", "ragged", "words", "infinite", "masked", "columns"],
)
def test_wrong_input_is_named(X, message):
    model = NTL(steps=1).fit(pa.table({"flow": np.arange(9.0), "level": np.ones(9)}))
    with pytest.raises(ValueError, match=message):
        model.decision_function(X)


@pytest.mark.parametrize(
    ("settings", "answers", "message"),
    [
        ({"contamination": 10}, None, "contamination is 10.*from 0 to 0.5"),
        ({"contamination": "auto"}, {0: True}, "needs at least 5 answers"),
        ({"form": "affine"}, None, "multiplicative, residual, forward"),
        ({"strategy": "soft"}, None, "loe-soft, loe-hard, refine, blind"),
        ({"views": 1}, None, "at least 2"),
        ({"steps": 0}, None, "at least 1"),
        ({}, {400: True}, "key 400.*400 samples"),
        ({}, {3: "yes"}, r"answers\[3\] is 'yes'"),
        ({}, dict.fromkeys(range(400), True), "every sample an anomaly"),
        ({}, [True, False], "answers is a list"),
    ],
)
def test_wrong_settings_are_named(settings, answers, message):
    with pytest.raises(ValueError, match=message):
        NTL(**settings).fit(plant(0)[0], answers=answers)


def test_contamination_on_clean_history_leaves_no_direction_blind():
    history, spikes = np.random.default_rng(0).normal(size=(2, 1000, 8))
    spikes[np.arange(1000), np.arange(1000) % 8] += np.where(np.arange(1000) % 16 < 8, 10, -10)
    assert NTL(contamination=0.1, random_state=0).fit(history).predict(spikes).mean() > 0.8
