"""Linear relations between tags: each one regressed on all the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.features.trailing import held, streak, zeroed
from ntlstream.records import Flags, Floats, Ints

RIDGE = 0.01  # of a tag's variance: no relation is trusted to better than a tenth of a deviation
# More holes than these come from a dead feed, which leaves the same ones in many rows.
_FEW, _FEW_SHARE = 12, 0.03
_HELD_FOR = 16  # rows
_FEWEST_WHOLE = 200  # rows, to learn from what a missing tag would have been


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
        covariance = products / max(count, 1)
        covariance[np.diag_indices_from(covariance)] += ridge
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
        if (missing == missing[0]).all():  # as when tags are set aside
            if not missing[0].all():
                (shared,) = missing[0].nonzero()
                filled[:, shared] = self._implied(filled, shared)
            return filled
        row, hole = np.divmod(np.flatnonzero(missing), missing.shape[1])
        holes, few = np.bincount(row)[row], _FEW + _FEW_SHARE * missing.shape[1]
        for count in np.flatnonzero(np.bincount(holes)[: missing.shape[1]]).tolist():
            chosen = holes == count
            solve = self._each_alone if count <= few else self._alike_together
            solve(filled, row[chosen][::count], hole[chosen].reshape(-1, count))
        return filled

    def _each_alone(self, filled: Floats, rows: Ints, holes: Ints) -> None:
        own, pull = filled[rows], np.empty((*holes.shape, 1))
        for place, hole in enumerate(holes.T):
            pull[:, place, 0] = np.vecdot(self.precision[hole], own)
        among = self.precision[holes[:, :, None], holes[:, None]]
        implied = pull / among if holes.shape[1] == 1 else np.linalg.solve(among, pull)
        filled[rows[:, None], holes] = -implied[..., 0]

    def _alike_together(self, filled: Floats, rows: Ints, holes: Ints) -> None:
        alike: dict[bytes, list[int]] = {}
        for place, pattern in enumerate(holes):
            alike.setdefault(pattern.tobytes(), []).append(place)
        for places in alike.values():
            own, shared = rows[places], holes[places[0]]
            filled[own[:, None], shared] = self._implied(filled[own], shared)

    def _implied(self, filled: Floats, holes: Ints) -> Floats:
        theirs = self.precision[holes]
        return np.asarray(-np.linalg.solve(theirs[:, holes], theirs @ filled.T).T)


def without_holes(
    standard: Floats, normal: Flags, wild: float, frozen: Flags | bool = False
) -> Floats:
    """Rows to fit relations to, none further out than `wild`. A short hole holds the last value.

    A long one, as a suspended tag leaves, takes what the other tags imply: a value that is held
    while they move on would teach that it has nothing to do with them. A tag whose holes
    are where it was `frozen` did hold its value.
    """
    filled = zeroed(held(standard)).clip(-wild, wild)
    if not (holes := np.isnan(standard) & normal[:, None] & np.logical_not(frozen)).any():
        return filled
    long = streak(holes) + streak(holes[::-1])[::-1] > _HELD_FOR + 1
    whole = filled[normal & ~long.any(1)]
    if long.any() and len(whole) >= _FEWEST_WHOLE:
        rows, mean = long.any(1), whole.mean(0)
        relations = Relations.fit((whole - mean).T @ (whole - mean), len(whole))
        implied = relations.complete(np.where(long[rows], np.nan, filled[rows] - mean))
        filled[rows] = (implied + mean).clip(-wild, wild)
    return filled
