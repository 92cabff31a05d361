"""Latent outlier exposure on mini-batches (thesis, algorithm 2), with people's answers (4.2)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ntlstream.library.remoteness import SMALL, SUSPECTS
from ntlstream.models.fit import joint_loss
from ntlstream.models.losses import Losses
from ntlstream.records import Floats, Ints
from ntlstream.training.networks.exposure import LATENT_LABEL

Strategy = Literal["loe-soft", "loe-hard", "refine", "blind"]

_LABEL = LATENT_LABEL | {"refine": torch.nan, "blind": 0.0}
_ELIGIBLE = 2.5  # times the share: so many of the most remote samples may be taken for anomalies


def latent_labels(losses: Losses, count: int, strategy: Strategy, among: int) -> Tensor:
    """Labels for the first `among` samples, of which `count` are taken for anomalies (eq. 4.4)."""
    ranked = losses.normal - losses.anomalous
    labels = torch.zeros(among)
    labels[ranked[:among].topk(count).indices] = _LABEL[strategy]
    return labels


@dataclass
class Exposure:
    pool: Ints  # the samples without an answer that batches are drawn from
    answers: dict[int, bool]
    strategy: Strategy
    rng: np.random.Generator
    share: float | None = None  # of the pool that is anomalous; None during the warm-up
    # Of every sample, where it is known. Left to itself, a network confirms its first guesses.
    remoteness: Floats | None = None
    seeding: bool = False  # whether the remoteness alone picks the anomalies
    _least_remote: float = 0.0

    def begin(self, contamination: float, samples: int) -> None:
        """Ends the warm-up. Anomalies that an answer names are no longer among the rest."""
        hidden = contamination * samples - sum(self.answers.values())
        self.share = min(max(hidden / max(samples - len(self.answers), 1), 0), 1)
        self._least_remote = 1 - _ELIGIBLE * contamination

    def draw(self, size: int) -> Ints:
        """A batch from the pool, and then samples that have an answer."""
        blind = self.share is None and len(self.pool) > 0
        answered = np.array(list(() if blind else self.answers), np.int64)
        return np.concatenate(
            [self.rng.choice(each, min(size, len(each)), False) for each in (self.pool, answered)]
        )

    def loss(self, losses: Losses, chosen: Ints) -> Tensor:
        """Eq. 4.10: the mean over the pool's samples, and the mean over those with an answer."""
        given = torch.tensor([self.answers.get(i, torch.nan) for i in chosen.tolist()]).float()
        unasked = int(given.isnan().sum())
        # Rounding at random keeps the share right in small batches too.
        count = int((self.share or 0) * unasked + self.rng.random())
        labels = torch.full_like(given, torch.nan)
        labels[:unasked] = self._labels(losses, count, chosen[:unasked])
        total = joint_loss(losses, labels)
        return total + joint_loss(losses, given) if unasked < len(chosen) else total

    def _labels(self, losses: Losses, count: int, unasked: Ints) -> Tensor:
        if self.remoteness is None:
            return latent_labels(losses, count, self.strategy, len(unasked))
        remote = torch.from_numpy(self.remoteness[unasked])
        ranked = remote if self.seeding else (losses.normal - losses.anomalous)[: len(unasked)]
        eligible = remote >= self._least_remote
        labels = torch.zeros(len(unasked))
        if self.seeding and len(self.remoteness) <= SMALL:
            # The next in line are left out: one anomaly learned as normal excuses its kind.
            labels[remote >= max(1 - SUSPECTS * (self.share or 0), 0.5)] = torch.nan
        chosen = ranked.masked_fill(~eligible, -torch.inf).topk(min(count, int(eligible.sum())))
        labels[chosen.indices] = _LABEL[self.strategy]
        return labels
