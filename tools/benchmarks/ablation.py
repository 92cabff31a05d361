"""The default model with parts taken away. Each variant gets its own level from the budget."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np

from ntlstream.detection.alerting import assessments, budget, episodes, shifts, tracker
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.detectors.guards import Guards
from ntlstream.detection.ensemble import LINEAR, LNT
from ntlstream.detection.features import baseline, regimes, sizes, switching
from ntlstream.training.history import prepared
from ntlstream.training.suite import fit
from tools.benchmarks.plants import Case

DEFAULT = "ntlstream"

Patch = AbstractContextManager[Any]


def variants(case: Case, seed: int, rules: bool) -> Iterator[tuple[str, Bundle]]:
    """Score each before taking the next: a rule stays patched out meanwhile.

    The `rules` are each left out of the linear detector and the guards, which takes the chance in a
    network's training out of the comparison.
    """
    config = case.config.trained_with(seed=seed)
    brief = config.trained_with(members=[LNT], time_limit=1)
    fitted = fit(case.training, brief if rules else config)
    linear = replace(fitted, weights={LINEAR: 1})
    if not rules:
        yield DEFAULT, fitted.bundle()
    yield "Without networks", linear.bundle()
    if not rules:
        return
    for name, without in _in_watching().items():
        with without:
            yield f"and without {name}", linear.bundle()
    for name, without in _in_training().items():
        with without:
            refitted = replace(fit(case.training, brief), weights={LINEAR: 1})
        yield f"and without {name}", refitted.bundle()


def _in_watching() -> dict[str, Patch]:
    return {
        "guards": patch.object(Guards, "certainty", property(lambda _: 0), create=True),
        "following drift": patch.multiple(baseline, _RATE=0, _SLOPE_RATE=0),
        "the training reference": patch.object(assessments, "_LOUD", np.inf),
        "the live budget": patch.object(budget, "_IN_HAND", 1000),
        "the bulk rule": patch.object(budget, "HEAVIEST", 1000),
        "the steeper slope": patch.object(budget, "_STEEPER", 0),
        "stepping back": patch.object(shifts.Shifts, "returned", lambda *_: False),
        "echoes": patch.object(tracker, "_ECHOES", 1000),
        "settling in episodes": patch.object(episodes.Episodes, "count", lambda *_: False),
        "joining": patch.object(tracker.Tracker, "_spreading", lambda *_: None),
    }


def _in_training() -> dict[str, Patch]:
    return {
        "regimes": patch.object(regimes, "COUNTS", ()),
        "room after a switch": patch.object(switching, "_STANDS_OUT", np.inf),
        "routine peaks": patch.object(sizes, "_ROUTINE_PEAK", np.inf),
        "room for short history": patch.multiple(sizes, _DRIFT=0, _DRIFT_SHOWN=0, _FEW_DRAWS=0),
        "glitches": patch.object(prepared, "glitches", lambda each: np.zeros(each.shape, bool)),
    }
