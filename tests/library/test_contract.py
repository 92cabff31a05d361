"""What every estimator does."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from ntlstream import LNT, WaveLNT


def _reach(model):
    """The rows of X in a sample, the fewest samples to score, and those that a score looks back."""
    if isinstance(model, WaveLNT):
        return 160, 10, 9
    return 1, 1, 6 if isinstance(model, LNT) else 0


def test_a_seed_gives_one_model_and_spares_the_callers_random_numbers(case):
    model, X = case
    before = torch.get_rng_state()
    scores = model.fit(X).decision_function(X)
    assert np.isfinite(scores).all()
    assert scores == pytest.approx(model.decision_scores_)
    assert (model.predict(X) == model.labels_).all()
    assert (clone(model).fit(X).decision_function(X) == scores).all()
    assert (model.set_params(random_state=1).fit(X).decision_function(X) != scores).any()
    assert torch.equal(before, torch.get_rng_state())


def test_a_score_does_not_depend_on_what_is_scored_with_it(case):
    model, X = case
    scores = model.fit(X).decision_function(X)
    rows, fewest, past = _reach(model)
    assert model.decision_function(X[: fewest * rows]) == pytest.approx(scores[:fewest], rel=1e-3)
    later = model.decision_function(X[5 * rows :])
    assert later[past:] == pytest.approx(scores[5 + past :], rel=1e-3)


def test_a_saved_model_scores_the_same(case, tmp_path):
    model, X = case
    model.fit(X).save(tmp_path / "model")
    loaded = type(model).load(tmp_path / "model")
    assert (loaded.decision_function(X) == model.decision_function(X)).all()
    assert (loaded.threshold_, loaded.get_params()) == (model.threshold_, model.get_params())


def test_latent_labels_change_what_is_learned(case):
    model, X = case
    blind = clone(model).set_params(strategy="blind").fit(X).decision_scores_
    assert (clone(model).set_params(contamination=0).fit(X).decision_scores_ == blind).all()
    assert (model.fit(X).decision_scores_ != blind).any()


def test_an_answer_moves_its_samples_score_and_the_estimate(case):
    model, X = case
    asked = model.set_params(contamination="auto", steps=8).query(X, 5)
    assert len(set(asked)) == 5
    assert not hasattr(model, "network_")
    normal = clone(model).fit(X, answers=dict.fromkeys(asked, False))
    model.fit(X, answers=dict.fromkeys(asked, False) | {asked[1]: True})
    assert model.contamination_ > normal.contamination_ == 0
    assert model.decision_scores_[asked[1]] > normal.decision_scores_[asked[1]]


def test_nan_is_refused_with_its_place_and_the_last_fit_stays(case):
    model, X = case
    with pytest.raises(NotFittedError):
        model.decision_function(X)
    kept = deepcopy(X)
    scores = model.fit(X).decision_function(kept)
    (X[20][0] if isinstance(X[20], tuple) else X[20]).flat[-1] = np.nan
    for call in (model.fit, model.decision_function, model.query):
        with pytest.raises(ValueError, match=r"X\[20.* is NaN"):
            call(X)
    assert (model.decision_function(kept) == scores).all()


@pytest.mark.parametrize("X", [[], np.zeros(30), None, "march.csv"], ids=repr)
def test_what_is_no_data_is_refused(case, X):
    with pytest.raises(ValueError, match=r"^X"):
        case[0].fit(X)
