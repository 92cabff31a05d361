"""What every network gives for a plant's rows, and the contrastive loss that they share."""

from abc import ABC, abstractmethod
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from ntlstream.detection.features.residuals import Singles
from ntlstream.models.sizes import TEMPERATURE
from ntlstream.records import Floats, Ints
from ntlstream.times import MINUTE

SPAN = 16  # rows in a window
VIEWS = 3
_STALEST = 5 * MINUTE

Weights = dict[str, Singles]  # by their names in the torch module


class Assessment(NamedTuple):
    normal: Floats
    anomalous: Floats
    embedding: Singles


class Network(ABC):
    """A sample is a row with the `lead` rows before it."""

    lead: int
    longest_hop: int
    terms: float = VIEWS  # how many softmax terms its loss sums
    _AT_ONCE: int  # samples times tags; more would leave the processor's cache

    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def hop(self, period: int) -> int:
        """Ticks between its scores. A slow plant has few rows, and can afford a score at each."""
        return min(self.longest_hop, 1 << max((_STALEST // period).bit_length() - 1, 0))

    def log_odds(self, normal_loss: Floats) -> Floats:
        """The loss with its softplus undone, which has an even tail to calibrate."""
        mean = np.maximum(normal_loss / self.terms, 1e-6)
        return np.asarray(mean + np.log(-np.expm1(-mean)))

    def assess(self, inputs: Singles, rows: Ints) -> Assessment:
        """The samples at these rising rows of (rows, channels, tags)."""
        size = max(self._AT_ONCE // max(inputs.shape[2], 50), 16)
        if len(rows) <= size:
            return self._assess(inputs, rows)
        cuts = np.array_split(rows, -(-len(rows) // size))
        parts = [self._assess(inputs, part) for part in cuts]
        normal, anomalous, embedding = map(np.concatenate, zip(*parts, strict=True))
        return Assessment(normal, anomalous, embedding)

    @abstractmethod
    def _assess(self, inputs: Singles, rows: Ints) -> Assessment: ...

    def _samples(self, inputs: Singles, rows: Ints) -> Singles:
        return inputs.take(rows[:, None] + np.arange(-self.lead, 1), 0)

    def _numbered(self, pattern: str) -> list[Singles]:
        names = takewhile(self.weights.__contains__, map(pattern.format, count()))
        return [self.weights[name] for name in names]


def relu(x: Singles) -> Singles:
    """In place."""
    return np.asarray(x.clip(np.float32(0), np.float32(np.inf), out=x))


def mlp(x: Singles, layers: list[Singles]) -> Singles:
    for depth, layer in enumerate(layers):
        x = (relu(x) if depth else x) @ layer
    return x


def doubled_sigmoid(halved: Singles) -> Singles:
    """2 sigmoid(2x), in place. tanh cannot overflow, and is the quickest curve that numpy has."""
    np.tanh(halved, out=halved)
    halved += 1
    return halved


def cosine_odds(vectors: Singles, views: int) -> Singles:
    """(views + anchors, samples, width) -> the log odds of eq. 2.1, (views, anchors, samples)"""
    dots = vectors[:views].swapaxes(0, 1) @ vectors.transpose(1, 2, 0)
    similar = np.ascontiguousarray(dots.transpose(1, 2, 0))
    own, anchors = np.arange(views), vectors[views:]
    squares = np.concatenate([similar[own, own], np.vecdot(anchors, anchors)])
    inverse = 1 / np.sqrt(TEMPERATURE * (squares + 1e-12))
    similar *= inverse
    similar *= inverse[:views, None]
    among = np.exp(similar[:, :views])
    among[own, own] = 0
    return np.asarray(np.log(among.sum(1, keepdims=True)) - similar[:, views:])


def losses(odds: Singles, embedding: Singles) -> Assessment:
    """Eq. 2.2 and 4.8."""
    odds = odds.reshape(-1, odds.shape[-1])
    size = np.abs(odds)
    shared = np.log1p(np.exp(-size)).sum(0)
    normal, anomalous = (shared + (size + way).sum(0) / 2 for way in (odds, -odds))
    return Assessment(normal.astype(np.float64), anomalous.astype(np.float64), embedding)
