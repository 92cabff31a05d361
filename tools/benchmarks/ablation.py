"""The default model with parts taken away. Each variant gets its own level from the budget."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from ntlstream.detection.bundle import Bundle
from ntlstream.detection.ensemble import LINEAR
from ntlstream.detection.features.residuals import BALANCE, Singles
from ntlstream.detection.profile import Profile
from ntlstream.records import Floats
from ntlstream.training.networks import examples, faults
from ntlstream.training.suite import Fitted, fit
from tools.benchmarks.plants import Case

DEFAULT = "Default: all of them"
_all_inputs = Profile.inputs


def variants(case: Case, seed: int, *, ablate: bool) -> Iterator[tuple[str, Bundle]]:
    """Score each before taking the next: two of them hold a patch in place meanwhile."""
    config = case.config.trained_with(seed=seed)
    fitted = fit(case.training, config)
    if ablate:
        alone = config.trained_with(members=["lnt"])
        with patch.object(Profile, "inputs", _levels_only):
            with patch.object(examples, "inject", _unharmed(faults.inject)):
                thesis = fit(case.training, alone)
            yield "LNT with the thesis's losses", _with(thesis, {"lnt": 1}, guards=False)
            injected = fit(case.training, alone)
            yield "+ injected faults", _with(injected, {"lnt": 1}, guards=False)
        yield "+ residual views", _with(fitted, {"lnt": 1}, guards=False)
        yield "+ guards", _with(fitted, {"lnt": 1})
        weights = {name: voice.weight for name, voice in fitted.ensemble.voices.items()}
        pair = {name: weights.pop(name) for name in (LINEAR, "lnt")}
        yield "+ linear detector", _with(fitted, pair)
        for name, weight in weights.items():
            yield f"and {name}", _with(fitted, pair | {name: weight})
    yield DEFAULT, fitted.bundle()
    if ablate:
        yield "Linear detector alone", _with(fitted, {LINEAR: 1}, guards=False)
        yield "Linear detector and guards", _with(fitted, {LINEAR: 1})


def _levels_only(profile: Profile, standard: Floats, views: Singles) -> Singles:
    inputs = _all_inputs(profile, standard, views)
    inputs[:, BALANCE:] = 0
    return inputs


def _unharmed(inject: Callable[..., Floats]) -> Callable[..., Floats]:
    """Training's batches get no faults. The held-out trial, which is longer, still does."""
    return lambda windows, *rest: inject(windows, *rest) if len(windows) > 100 else windows


def _with(fitted: Fitted, weights: dict[str, float], *, guards: bool = True) -> Bundle:
    ensemble, profile = fitted.ensemble, fitted.ensemble.profile
    voices = {name: replace(v, weight=weights.get(name, 0)) for name, v in ensemble.voices.items()}
    if not guards:
        never = np.full(len(profile.guards.low), np.inf)
        off = replace(profile.guards, margin=never, tolerance=never, can_freeze=never < 0)
        profile = replace(profile, guards=off)
    return replace(fitted, ensemble=replace(ensemble, voices=voices, profile=profile)).bundle()
