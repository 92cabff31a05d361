"""The thesis's protocols: what each run trains on, and what it is judged on.

With `tuning`, a run is judged on samples that no reported figure is judged on.
"""

from typing import Any, NamedTuple

import numpy as np

from ntlstream.records import Flags
from tools.thesis import data
from tools.thesis.data import Array

CONTAMINATION = 0.1
HELD_OUT = ("breastw", "satellite", "wine")  # never tuned on, so all of their rows are reported
FOLDS = 5


class Split(NamedTuple):
    train: Any
    test: Any
    anomalous: Flags  # of the test samples
    hidden: Flags | None = None  # the same of the training samples, to answer queries from


def clean(name: str, seed: int, tuning: bool) -> Split:
    """Half of the normal rows train (thesis 2.3.3.1)."""
    rows, anomalous = data.table(name)
    normal = np.flatnonzero(~anomalous)
    train = np.random.default_rng(seed).permutation(normal)[: len(normal) // 2]
    judged = np.ones(len(rows), bool)
    if name not in HELD_OUT:
        judged = _third(anomalous) == tuning
    elif tuning:
        raise ValueError(f"{name} is held out of all tuning")
    judged[train] = False
    return Split(rows[train], rows[judged], anomalous[judged])


def noised(name: str, seed: int, tuning: bool) -> Split:
    """Test anomalies join the training rows, under noise of their own variance (thesis 4.1.2.3)."""
    train, test, anomalous, _ = clean(name, seed, tuning)
    rng, anomalies = np.random.default_rng([seed, 1]), test[anomalous]
    drawn = rng.choice(anomalies, _contaminants(train))
    return _mixed(train, rng.normal(drawn, anomalies.std(0)), test, anomalous, rng)


def moved(name: str, seed: int, tuning: bool) -> Split:
    """Real anomalies join the training rows, and the others are judged (thesis 4.2.2.2)."""
    train, test, anomalous, _ = clean(name, seed, tuning)
    rng, count = np.random.default_rng([seed, 1]), _contaminants(train)
    drawn = rng.choice(np.flatnonzero(anomalous), count, replace=False)
    return _mixed(train, test[drawn], np.delete(test, drawn, 0), np.delete(anomalous, drawn), rng)


def one_against_rest(
    train: tuple[Array, Array], test: tuple[Array, Array], tuning: bool
) -> list[Split]:
    """Each class in turn is the normal one (thesis 2.3.1). Tuning uses the training part alone."""
    (samples, classes), (judged, truth) = train, test
    if tuning:
        aside = _third(classes)
        samples, classes, judged, truth = (
            each[part] for part in (~aside, aside) for each in (samples, classes)
        )
    return [Split(samples[classes == c], judged, truth != c) for c in np.unique(classes)]


def folded(name: str, fold: int, tuning: bool) -> list[Split]:
    """Each class in turn is normal, and a fold of it is left out of training (thesis 3.2.3.1).

    Fold 0 is for tuning. The other class is judged whole, but for that fold.
    """
    graphs, classes = data.graphs(name)
    folds = np.random.default_rng(0).permutation(len(graphs)) % FOLDS
    left_out = folds == (0 if tuning else 1 + fold % (FOLDS - 1))
    splits = []
    for normal in (classes == c for c in np.unique(classes)):
        judged = np.where(normal, left_out, (folds == 0) == tuning)
        train, test = ([graphs[i] for i in np.flatnonzero(m)] for m in (normal & ~left_out, judged))
        splits.append(Split(train, test, ~normal[judged]))
    return splits


def _third(classes: Array) -> Flags:
    """Always the same third of each class."""
    chosen, rng = np.zeros(len(classes), bool), np.random.default_rng(0)
    for each in np.unique(classes):
        chosen[rng.permutation(np.flatnonzero(classes == each))[::3]] = True
    return chosen


def _contaminants(normal: Array) -> int:
    return round(len(normal) * CONTAMINATION / (1 - CONTAMINATION))


def _mixed(
    normal: Array, anomalies: Array, test: Array, anomalous: Flags, rng: np.random.Generator
) -> Split:
    order = rng.permutation(len(normal) + len(anomalies))
    return Split(np.concatenate([normal, anomalies])[order], test, anomalous, order >= len(normal))
