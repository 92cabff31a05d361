"""Trains every network of the suite on the same batches, with latent outlier exposure."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ntlstream.detection.detectors.neural import log_odds
from ntlstream.detection.features.trailing import runs, trailing_mean, widen
from ntlstream.models.fit import fit, joint_loss
from ntlstream.records import Flags, Floats, Ints
from ntlstream.training.history.prepared import History
from ntlstream.training.networks.examples import Examples

BATCH = 128  # normal samples, and as many of injected faults, so that neither kind prevails
EXTRA = 16  # samples with latent labels, and as many with verdicts: few, as they repeat often
LEARNING_RATE = 1e-2  # high, since the networks are small and take few steps
PREDICTIVE = 0.3  # of the usual weight of the CPC term: features are hard to foresee
LATENT_LABEL = {"loe-hard": 1.0, "loe-soft": 0.5}  # the thesis's labels (section 4.1)
VERDICT_WEIGHT = 0.25  # verdicts cover few events, which must not outweigh all the rest
RELABEL_AT = 0.5  # of the training: LNT can rank by then, and has time left to learn the labels
_UNSURE = 0.2  # of the contamination: the share of rows that are too loud to be taught as normal
_CULPRIT = 2.0  # nats of linear evidence; in a fault, the tags with less are only bystanders
_SURE = 2.0  # log odds at which LNT labels a region itself: well past a tie, as it may be wrong


def steps_for(rows: int) -> int:
    return min(max(round(6 * rows**0.5), 120), 900)


def unsure_rows(linear: Floats, normal: Flags, share: float) -> Flags:
    """The loudest stretches with no label. Real history has more faults than stand out clearly."""
    if not share:
        return np.zeros(len(normal), bool)
    smooth = trailing_mean(linear, 4)
    loud = normal & (smooth > np.quantile(smooth[normal], 1 - _UNSURE * share))
    return widen(widen(loud, 1, 16, np.logical_or)[::-1], 1, 8, np.logical_or)[::-1] & normal


@dataclass
class Batches:
    """What the networks learn from. The latent labels change as they learn."""

    history: History
    real: Examples
    weights: Floats  # of the real samples
    injected: Examples
    normal: Flags  # rows that are taught as normal
    latent: Flags  # rows that are taken for faults
    unsure: Flags  # rows that are left out, unless LNT comes to take them for faults
    latent_label: float | None  # how much those count; None if they are only left out
    rng: np.random.Generator

    def __post_init__(self) -> None:
        rows, exposed = self.real.rows, self.latent_label is not None
        self._culprit = (self.real.linear > _CULPRIT) & exposed
        self._normal = np.flatnonzero(self.normal[rows])
        self._chances = self.weights[self._normal].cumsum()
        self._latent = np.flatnonzero(self.latent[rows] & self._culprit)
        judged = self.history.fault[rows] & self._culprit | (self.history.sound & self.normal)[rows]
        self._judged = np.flatnonzero(judged)

    def relabel(self, lnt: nn.Module) -> None:
        """Adds the regions that rank highest by normal minus anomalous loss (eq. 4.4).

        A network takes some of any history for odd, so it only adds to history that holds faults.
        """
        doubted = self.unsure & ~self.history.normal
        chosen = np.flatnonzero(doubted[self.real.rows] & self._culprit)
        if not len(self._latent) or not len(chosen):
            return
        regions = runs(self.unsure)
        region = regions[:, 0].searchsorted(self.real.rows[chosen], "right") - 1
        odds = np.bincount(region, log_odds(lnt, self.real.inputs[chosen]))
        sure = odds > _SURE * np.bincount(region)
        self._latent = np.concatenate([self._latent, chosen[sure[region]]])

    def loss(self, networks: list[nn.Module], device: str) -> Tensor:
        """Eq. 4.10: the mean over samples with a verdict, and the mean over all the others."""
        normal = self._normal[:0]
        if len(self._normal):
            normal = self._normal[
                self._chances.searchsorted(self.rng.random(BATCH) * self._chances[-1])
            ]
        # A soft label counts half. Half a normal loss too, as in the thesis, would hold the
        # evidence of the plant's own kinds of fault at zero.
        latent = self._draw(self._latent, round(2 * EXTRA * (self.latent_label or 0)))
        judged = self._draw(self._judged, EXTRA)
        injected = self.injected.inputs[self._draw(np.arange(len(self.injected)), BATCH)]
        inputs = np.concatenate(
            [injected, self.real.inputs[np.concatenate([normal, latent, judged])]]
        )
        unjudged = np.repeat([1, 0, 1], [len(injected), len(normal), len(latent)])
        labels = np.full((2, len(inputs)), np.nan, np.float32)
        labels[0, : len(unjudged)] = unjudged
        labels[1, len(unjudged) :] = self.history.fault[self.real.rows[judged]]
        batch, (plain, verdicts) = (torch.from_numpy(each).to(device) for each in (inputs, labels))
        total = torch.zeros((), device=device)
        for network in networks:
            losses = network(batch)
            if losses.predictive is not None:
                losses = losses._replace(predictive=PREDICTIVE * losses.predictive)
            total = total + joint_loss(losses, plain)
            if len(judged):
                total = total + VERDICT_WEIGHT * joint_loss(losses, verdicts)
        return total

    def _draw(self, samples: Ints, count: int) -> Ints:
        return self.rng.choice(samples, count) if len(samples) else samples


def train_networks(
    networks: list[nn.Module],
    exposure: Batches,
    steps: int,
    seconds: float,
    device: str,
    rate: float = LEARNING_RATE,
) -> Iterator[float]:
    """Alternates between the weights and the latent labels (thesis, algorithm 2). LNT is first."""
    suite, relabelled = nn.ModuleList(networks).to(device), False
    for done in fit(suite, lambda: exposure.loss(networks, device), steps, seconds, rate):
        if done >= RELABEL_AT and not relabelled:
            exposure.relabel(networks[0])
            relabelled = True
        yield done
    suite.to("cpu")
