"""What each strategy makes of faults that lie unlabelled in the history."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ntlstream.detection.ensemble import LNT
from ntlstream.detection.features.baseline import Baseline
from ntlstream.training.networks import examples
from ntlstream.training.suite import train
from tests.plants import watch, works

EXPOSING = ("loe-hard", "loe-soft")
FIRSTS, LENGTH = range(200, 4000, 650), 30  # one fault on each tag


def with_a_fault(rows, first, tag):
    rows.values[first : first + LENGTH, tag] -= 2
    return rows


def history():
    rows = works(4000, 0)
    for tag, first in enumerate(FIRSTS):
        with_a_fault(rows, first, tag)
    return rows


@pytest.fixture(scope="module")
def trained(works_config):
    rows = history()
    return cache(lambda name: train(rows, works_config.trained_with(members=[LNT], strategy=name)))


def lnt_evidence(bundle):
    """Its mean on a later fault of the history's kind, and on the normal rows before."""
    rows, ensemble = with_a_fault(works(800, 1), 500, 0), bundle.ensemble
    features = ensemble.profile.features(rows, len(rows), Baseline.new(len(rows.tags)))
    evidence = ensemble.detectors[LNT].evidence(features)
    return evidence[500 : 500 + LENGTH, 0].mean(), evidence[50:500].mean()


@pytest.mark.parametrize("strategy", [*EXPOSING, "refine", "blind"])
def test_only_blind_training_seeks_no_faults(trained, strategy):
    begins = [first for first, _ in trained(strategy).origin.faults]
    assert begins == ([] if strategy == "blind" else history().time[FIRSTS].tolist())


@pytest.mark.parametrize("strategy", [*EXPOSING, "refine"])
def test_exposure_teaches_lnt_the_historys_own_faults_and_leaving_them_out_does_not(
    works_config, monkeypatch, strategy
):
    """Injected faults would teach it this kind too, so it gets none."""
    of_faults = examples.of_faults
    monkeypatch.setattr(examples, "of_faults", lambda *given: of_faults(*given)[np.arange(0)])
    config = works_config.trained_with(members=[LNT], strategy=strategy)
    fault, normal = lnt_evidence(train(history(), config))
    assert fault > 5 if strategy in EXPOSING else fault < 1
    assert normal < 0.05


def test_faults_in_the_history_do_not_set_the_level(trained, works_config):
    clean = train(works(4000, 0), works_config.trained_with(members=[LNT])).hmm(works_config)
    bundle = trained("loe-soft")
    assert bundle.hmm(works_config).level == pytest.approx(clean.level, abs=0.5)
    if_counted = replace(bundle, held_out=bundle.score(history()))
    assert if_counted.hmm(works_config).level > clean.level + 3


def test_a_smaller_fault_of_the_historys_kind_alerts_unless_training_was_blind(
    trained, works_config
):
    rows = works(800, 1)
    rows.values[500:540, 0] -= 0.7
    for strategy in (*EXPOSING, "refine", "blind"):
        alerts = watch(works_config, trained(strategy), rows).alerts
        assert [alert.tags[0] for alert in alerts] == ([] if strategy == "blind" else ["a1"])


def test_rows_that_are_taken_for_faults_are_neither_scored_nor_remembered(trained):
    bundle = trained("loe-soft")
    rows = (np.array(FIRSTS)[:, None] + np.arange(LENGTH)).ravel()
    assert np.isnan(bundle.held_out[rows]).all()
    for kept in (bundle.memory, bundle.reference):
        assert len(kept) > 2000
        assert not np.isin(history().time[rows], kept.time).any()
