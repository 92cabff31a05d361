"""LOE's first labels, and the scaling of features that seldom move."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_breast_cancer

from ntlstream import NTL
from ntlstream.library.exposure import Exposure
from ntlstream.library.remoteness import remoteness
from ntlstream.library.scaling import Scaling
from ntlstream.models.losses import Losses
from tools.thesis.rows import f1


def test_the_most_remote_rows_are_those_that_break_a_relation_not_the_largest():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(70, 1)) + rng.normal(0, 0.15, (70, 8))
    rows[:7] = rng.permuted(np.tile([0.5, -0.5], (7, 4)), axis=1)
    assert (np.linalg.norm(rows, axis=1) > np.linalg.norm(rows[0])).mean() > 0.4
    assert (remoteness(rows, 0.1, rng)[:7] >= 0.9).all()


@pytest.mark.parametrize("contamination", [0.001, 0.5])
@pytest.mark.parametrize("shape", [(4, 1), (5, 40), (600, 2), (1100, 2)])
def test_one_odd_row_among_copies_is_the_most_remote(shape, contamination):
    rows = np.zeros(shape)
    rows[1] = 1
    assert remoteness(rows, contamination, np.random.default_rng(0)).argmax() == 1


def test_seeding_labels_the_most_remote_rows_and_leaves_out_the_next():
    rows, rng = np.arange(20), np.random.default_rng(0)
    exposure = Exposure(rows, {}, "loe-hard", rng, remoteness=(rows + 0.5) / 20, seeding=True)
    exposure.begin(contamination=0.1, samples=20)
    normal, anomalous = torch.arange(20.0), torch.full((20,), 100.0)
    loss = exposure.loss(Losses(normal, anomalous, None), rows)
    assert loss.item() == pytest.approx((sum(range(17)) + 2 * 100) / 19)


def test_loe_works_on_a_few_dozen_real_rows():
    rows, benign = load_breast_cancer(return_X_y=True)
    found = {"blind": [], "loe-soft": []}
    for seed in range(2):
        rng = np.random.default_rng(seed)
        good, bad = (rng.permutation(rows[benign == kind]) for kind in (1, 0))
        history, new = rng.permutation(np.r_[good[:54], bad[:6]]), np.r_[good[54:], bad[6:]]
        for strategy, figures in found.items():
            model = NTL(contamination=0.1, strategy=strategy, views=4, random_state=seed)
            scores = model.fit(history).decision_function(new)
            figures.append(f1(np.arange(len(new)) >= len(good) - 54, scores))
    assert min(found["loe-soft"]) > 0.85 > np.mean(found["blind"])


def test_a_rare_move_stands_out_unless_rare_moves_are_routine():
    quiet = np.zeros((200, 30))
    quiet[:2, 0] = 5
    routine = quiet.copy()
    routine[np.arange(10, 30), np.arange(10, 30)] = 3  # one row in ten is alone in its move
    # Feature 0 has moved twice, by 5, and feature 1 never.
    assert Scaling.sparing_rarities(quiet).scale[:2] == pytest.approx([0.5, 0.01])
    assert Scaling.sparing_rarities(routine).scale[:2] == pytest.approx([5, 1])


def test_one_wild_row_does_not_distort_the_estimate_of_the_contamination():
    rows = np.random.default_rng(0).normal(size=(200, 4))
    rows[:3] *= [[1e3], [-1e3], [1e5]]
    answers = {row: row < 3 for row in range(10)}
    model = NTL(contamination="auto", steps=20, random_state=0).fit(rows, answers=answers)
    assert 0 < model.contamination_ < 0.15  # three answers in ten, but the three highest scores
