"""Which rows of a table lie far from the others, judged with no network."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ntlstream.library.samples import Array
from ntlstream.records import Floats

_COMPARED_WITH = 1000  # rows
_NEIGHBOURS = 1.5  # times the anomalies, so that they cannot be each other's neighbours alone


def remoteness(rows: Array, contamination: float, rng: np.random.Generator) -> Floats:
    """Each row's rank, from 0 up to 1, by the distance to the furthest of its neighbours."""
    others = rows[rng.permutation(len(rows))[:_COMPARED_WITH]]
    count = min(max(int(_NEIGHBOURS * contamination * len(others)), 2) + 1, len(others))
    index = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(others)
    parts = np.array_split(rows, len(rows) // 10_000 + 1)
    distances = np.concatenate([index.kneighbors(part)[0][:, -1].copy() for part in parts])
    return np.asarray(distances.argsort(kind="stable").argsort() / len(rows))
