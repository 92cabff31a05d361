"""Which rows of a table lie far from the normal ones, judged with no network.

In a large table a first guess will do, since the network corrects it. In a small one it cannot.
There, rounds are averaged that set the suspects aside and judge every row by other rows alone.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ntlstream.library.samples import Array
from ntlstream.records import Floats

SMALL = 1000  # rows
_COMPARED_WITH = 500  # rows, in a round
_FOLDS = 4
_NEIGHBOURS = 3
# Times the contamination:
SUSPECTS = 1.5  # the most remote rows, among which the anomalies should be
_SET_ASIDE = 2.0  # those that no row is compared with, but half at most
_SHRINKAGE = 0.2  # of the covariance towards a sphere, since few rows show it only roughly
_LIKENESS = 0.6  # added to the log distance of a row that strays just as all suspects do


def remoteness(rows: Array, contamination: float, rng: np.random.Generator) -> Floats:
    """Each row's rank, from 0 up to 1. The features are on one scale."""
    so_far, total = _first_guess(rows, contamination, rng), np.zeros(len(rows))
    for _ in range(min(SMALL // len(rows), 12)):  # the fewer rows, the more chance matters
        order, folds = so_far.argsort(kind="stable"), rng.permutation(len(rows)) % _FOLDS
        for fold in range(_FOLDS):
            others = order[folds[order] != fold]
            normal = others[: round(max(1 - _SET_ASIDE * contamination, 0.5) * len(others))]
            suspects = others[-1 - int(SUSPECTS * contamination * len(others)) :]
            total[folds == fold] += _judge(
                rows[folds == fold], _some(rows, normal, rng), _some(rows, suspects, rng)
            )
        so_far = total
    return np.asarray(so_far.argsort(kind="stable").argsort() / len(rows))


def _first_guess(rows: Array, contamination: float, rng: np.random.Generator) -> Floats:
    """The distance to so many neighbours that they cannot all be anomalies."""
    others = rows[rng.permutation(len(rows))[:SMALL]]
    count = min(max(int(SUSPECTS * contamination * len(others)), 2) + 1, len(others))
    index = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(others)
    parts = np.array_split(rows, len(rows) // 10_000 + 1)
    return np.concatenate([index.kneighbors(part)[0][:, -1].copy() for part in parts])


def _judge(rows: Array, normal: Array, suspects: Array) -> Floats:
    """The log Mahalanobis distance to the nearest normal rows, and the likeness to the suspects.

    A fault tends to come again, while the outermost normal rows stray each in its own direction.
    """
    centre = normal.mean(0)
    _, sizes, axes = np.linalg.svd(normal - centre, full_matrices=False)
    variances = np.square(sizes) / len(normal)
    least = _SHRINKAGE * variances.sum() / len(centre) + 1e-6
    damping = 1 - np.sqrt(least / (least + (1 - _SHRINKAGE) * variances))
    rows, normal, suspects = (
        each - each @ axes.T * damping @ axes
        for each in (rows - centre, normal - centre, suspects - centre)
    )
    index = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(normal)), algorithm="brute")
    distances = index.fit(normal).kneighbors(rows)[0].mean(1) / np.sqrt(least)
    likeness = _directions(rows) @ _directions(suspects).mean(0)
    return np.asarray(np.log(distances + 0.1) + _LIKENESS * likeness)  # a duplicate's is 0


def _directions(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))


def _some(rows: Array, among: Array, rng: np.random.Generator) -> Array:
    return np.asarray(rows[rng.permutation(among)[:_COMPARED_WITH]], np.float64)
