"""Linear relations between tags: each one regressed on all the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.records import Floats

RIDGE = 0.01


@dataclass(frozen=True)
class Relations:
    """The inverse of a covariance holds every leave-one-out regression at once."""

    precision: Floats

    @classmethod
    def fit(cls, products: Floats, count: int) -> Self:
        """From the sum of `count` centred vectors' outer products.

        The ridge grows as rows get scarce, and keeps rounding from looking like a broken relation.
        """
        ridge = RIDGE * (1 + 10 * len(products) / max(count, 1))
        covariance = products / max(count, 1) + ridge * np.eye(len(products))
        return cls(np.asarray(np.linalg.inv(covariance), np.float64))

    def weights(self, targets: int) -> Floats:
        """A vector times these gives the residuals of its first `targets` entries."""
        weights: Floats = self.precision[:, :targets] / self.precision.diagonal()[:targets]
        return weights

    def complete(self, vectors: Floats) -> Floats:
        """Each NaN becomes what the rest of its vector implies.

        Its own residual is then zero.
        """
        missing = np.isnan(vectors)
        if not missing.any():
            return vectors
        filled = np.where(missing, 0, vectors)
        partial = np.flatnonzero(missing.any(1) & ~missing.all(1))
        alike: dict[bytes, list[int]] = {}
        for row, pattern in zip(partial.tolist(), np.packbits(missing[partial], 1), strict=True):
            alike.setdefault(pattern.tobytes(), []).append(row)
        for rows in alike.values():
            holes = np.flatnonzero(missing[rows[0]])
            theirs = self.precision[holes]
            implied = np.linalg.solve(theirs[:, holes], theirs @ filled[rows].T)
            filled[np.ix_(np.array(rows), holes)] = -implied.T
        return filled
