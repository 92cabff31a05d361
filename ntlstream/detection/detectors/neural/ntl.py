"""NTL on rows and on windows, as in `models.ntl`."""

import numpy as np

from ntlstream.detection.detectors.neural.network import (
    SPAN,
    VIEWS,
    Assessment,
    Network,
    Weights,
    cosine_odds,
    doubled_sigmoid,
    losses,
    mlp,
    relu,
)
from ntlstream.detection.features.residuals import Singles
from ntlstream.records import Ints

POOLED = 4  # rows of a window that are averaged into one step


class RowNetwork(Network):
    lead, longest_hop, _AT_ONCE = 0, 4, 12_500

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self._masks = self._numbered("model.transformations.weights.{}")
        self._encoder = self._numbered("model.encoder.weights.{}")

    def _assess(self, inputs: Singles, rows: Ints) -> Assessment:
        x = _anchored(inputs.take(rows, 0).reshape(len(rows), -1))
        return _dcl(mlp(_masked(x, mlp(x, self._masks[:-1]), self._masks[-1]), self._encoder))


class WindowNetwork(Network):
    lead, longest_hop, _AT_ONCE = SPAN - 1, SPAN, 4_000

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self._block = self._numbered("model.blocks.0.weights.{}")
        self._halvings = self._numbered("model.halvings.{}.weight")

    def _assess(self, inputs: Singles, rows: Ints) -> Assessment:
        weights, count, steps = self.weights, len(rows), SPAN // POOLED
        samples = self._samples(inputs, rows).reshape(count * steps, POOLED, -1)
        x = _anchored(np.full(POOLED, 1 / POOLED, np.float32) @ samples)
        hidden = x @ weights["model.bottom.weights.0"]
        centred = hidden.reshape(VIEWS, count, steps, -1).transpose(2, 0, 1, 3).copy()
        centred -= centred.mean(0)
        centred /= np.sqrt(np.square(centred).mean(0) + 1e-3)
        padded = np.zeros((steps + 2, *centred.shape[1:]), np.float32)
        padded[1:-1] = relu(centred)
        around = np.concatenate([padded[:-2], padded[1:-1], padded[2:]], -1).transpose(1, 2, 0, 3)
        hidden += mlp(around.reshape(VIEWS, count * steps, -1), self._block)
        views = _masked(x, hidden, weights["model.top.weights.0"], rectify=False)
        z = views @ weights["model.stem.weight"].T
        for halving in self._halvings:
            z = relu(z).reshape(1 + VIEWS, -1, halving.shape[1]) @ halving.T
        return _dcl(relu(z) @ weights["model.head.weight"].T)


def _anchored(x: Singles) -> Singles:
    return np.concatenate([x, np.full((len(x), 1), x.shape[1] ** 0.5 / 2, np.float32)], 1)


def _masked(x: Singles, hidden: Singles, last: Singles, *, rectify: bool = True) -> Singles:
    """The views, then x itself."""
    views = np.empty((VIEWS + 1, *x.shape), np.float32)
    masks = np.matmul((relu(hidden) if rectify else hidden) / 2, last, out=views[:VIEWS])
    np.multiply(doubled_sigmoid(masks), x / 2, out=masks)
    views[VIEWS] = x
    return views


def _dcl(embeddings: Singles) -> Assessment:
    return losses(cosine_odds(embeddings, VIEWS), embeddings[VIEWS])
