"""Each estimator's fit and scores, beside scikit-learn's IsolationForest where X is a table."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest

import ntlstream
from tools.benchmarks.speed.bench import Bench
from tools.benchmarks.speed.sweep.case import Case, Cost, plant, seconds

_rng = np.random.default_rng(0)


def _graphs(count: int) -> list[Any]:
    sizes = _rng.integers(10, 30, count)
    return [(_rng.normal(size=(n, 8)), _rng.integers(n, size=(2 * n, 2))) for n in sizes]


def _texts(count: int) -> list[Any]:
    return [_rng.normal(size=(n, 64)) for n in _rng.integers(5, 40, count)]


# By the estimator's name: the smaller input's size and unit, and what makes X.
INPUTS: dict[str, tuple[int, str, Callable[[int], Any]]] = {
    "NTL": (2_000, "rows", lambda n: plant(n).values),
    "NTL on sequences": (200, "sequences", lambda n: _rng.normal(size=(n, 50, 4))),
    "LNT": (2_000, "rows", lambda n: plant(n).values),
    "WaveLNT": (100_000, "samples", lambda n: _rng.normal(size=n)),
    "ImageNTL": (200, "images", lambda n: _rng.random((n, 28, 28))),
    "FeatureNTL": (200, "images", lambda n: _rng.random((n, 512))),
    "PatchNTL": (20, "images", lambda n: _rng.random((n, 8, 8, 128))),
    "TextNTL": (200, "texts", _texts),
    "OCGTL": (100, "graphs", _graphs),
    "MOCC": (100, "graphs", _graphs),
    "OCPool": (1_000, "graphs", _graphs),
}


def cases(bench: Bench) -> Iterator[Case]:
    for name in sorted({*ntlstream.__all__, *INPUTS}):
        if name not in INPUTS:
            yield Case(f"estimator {name}")
            continue
        size, unit, _ = INPUTS[name]
        for which, step in enumerate(("fit", "scores")):
            cost = partial(_cost, name, which)
            yield Case(f"estimator {name}, {step}", size, unit, cost, "IsolationForest")


def _cost(name: str, which: int, size: int) -> Cost:
    return _fit_and_scores(name, size)[which]


@cache
def _fit_and_scores(name: str, size: int) -> tuple[Cost, Cost]:
    kind, x = getattr(ntlstream, name.split()[0]), INPUTS[name][2](size)
    model, forest = kind(), IsolationForest(random_state=0)
    if "steps" in model.get_params():
        ntlstream.NTL(steps=1).fit(plant(100).values)  # the first fit imports torch's optimisers
        model.set_params(random_state=0)
    ours = seconds(partial(model.fit, x)), seconds(partial(model.decision_function, x))
    if not isinstance(x, np.ndarray) or x.ndim != 2:
        return Cost(ours[0]), Cost(ours[1])
    theirs = seconds(partial(forest.fit, x)), seconds(partial(forest.decision_function, x))
    return Cost(ours[0], theirs[0]), Cost(ours[1], theirs[1])
