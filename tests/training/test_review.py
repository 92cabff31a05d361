import math

import numpy as np
import pytest

from ntlstream.records import Query
from ntlstream.training import review as aloe
from ntlstream.training.history.stored import around
from tests.plants import small_plant
from tests.stored import record


def test_queries_start_at_the_centre_and_reach_a_rare_cluster():
    rng = np.random.default_rng(0)
    embeddings = np.vstack([rng.normal(size=(990, 4)), rng.normal(12, 0.1, (10, 4))])
    picked = aloe.diverse(embeddings, 6, [], rng)
    assert len(set(picked)) == 6
    assert np.linalg.norm(embeddings[picked[0]]) < 0.5
    assert picked[1] >= 990
    assert max(aloe.diverse(embeddings, 1, [0, 995], rng)) < 990


def test_the_estimate_is_equation_4_12():
    rng = np.random.default_rng(0)
    scores, asked, faults = rng.random(50).tolist(), [0.1, 0.5, 0.8, 0.9], [0, 0, 1, 1]
    width = (max(scores) - min(scores)) / 4

    def density(sample, at):
        return sum(math.exp(-(((at - each) / width) ** 2) / 2) for each in sample) / len(sample)

    terms = [density(scores, s) / density(asked, s) * y for s, y in zip(asked, faults, strict=True)]
    assert aloe.contamination(scores, asked, faults) == pytest.approx(sum(terms) / 4)


def test_the_estimate_undoes_the_bias_of_the_queries():
    rng = np.random.default_rng(0)
    scores = np.concatenate([rng.normal(0.5, 0.1, 950), rng.normal(3, 0.1, 50)])
    asked = [*scores[:10], *scores[-10:]]
    assert aloe.contamination(scores, asked, [0] * 10 + [1] * 10) == pytest.approx(0.05, abs=0.01)


def test_a_window_is_shown_with_the_tag_that_stands_out_in_it(intake, quick_bundle):
    rows = small_plant(600, 1)
    rows.values[500:516, 2] += 1
    record(intake, quick_bundle, rows)
    query = Query(int(rows.time[500]), int(rows.time[515]), 0)
    shown, evidence = around(intake, quick_bundle, query)
    assert (evidence[0].tag, evidence[0].reason) == ("pressure", "high")
    assert shown.tags[0] == "pressure"
    assert shown.time[0] < query.start
    assert shown.time[-1] > query.end
