"""OCGTL, MOCC and GTL on the graph of tags, as in `models.graph`.

States are (networks, width, nodes, samples), since the widths are too small to loop over.
"""

import numpy as np

from ntlstream.detection.detectors.neural.network import (
    SPAN,
    VIEWS,
    Assessment,
    Network,
    Weights,
    cosine_odds,
    losses,
    relu,
)
from ntlstream.detection.features.residuals import Singles
from ntlstream.models.sizes import TEMPERATURE
from ntlstream.records import Ints

_RECENT = np.repeat(np.array([0, 2 / SPAN], np.float32), SPAN // 2)
_EVEN = np.full(SPAN - 1, 1 / (SPAN - 1), np.float32)


class GraphNetwork(Network):
    lead, longest_hop, _AT_ONCE = SPAN - 1, 2 * SPAN, 2_400

    def __init__(self, weights: Weights, objective: str) -> None:
        super().__init__(weights)
        self._objective = objective
        self.terms = VIEWS * (TEMPERATURE if objective == "mocc" else 1)

    def _assess(self, inputs: Singles, rows: Ints) -> Assessment:
        embeddings = self._embed(self._nodes(inputs, rows))
        reference, views = embeddings[0], embeddings[1:]
        if self._objective == "mocc":  # eq. 3.15
            similar = _distance(views[:, None], embeddings) / -TEMPERATURE
            similar[np.arange(VIEWS), np.arange(1, VIEWS + 1)] = -np.inf
            odds = np.logaddexp.reduce(similar[:, 1:], 1) - similar[:, 0]
            normal, anomalous, _ = losses(odds, reference)
            return Assessment(TEMPERATURE * normal, TEMPERATURE * anomalous, reference.T)
        vectors = np.ascontiguousarray(np.roll(embeddings, -1, 0).mT)
        normal, anomalous, _ = losses(cosine_odds(vectors, VIEWS), reference)
        if self._objective == "ocgtl":  # eq. 3.9 and 3.11
            distances = _distance(views, self.weights["model.centre"][:, None])
            normal, anomalous = normal + distances.sum(0), anomalous + (1 / distances).sum(0)
        return Assessment(normal, anomalous, reference.T)

    def _nodes(self, inputs: Singles, rows: Ints) -> Singles:
        samples = self._samples(inputs, rows).reshape(len(rows), SPAN, -1)
        variation = samples[:, 1:] - samples[:, :-1]
        seen = np.concatenate([_RECENT @ samples, _EVEN @ np.abs(variation, out=variation)], 1)
        names = self.weights["names"].T[..., None].repeat(len(rows), 2)
        return np.concatenate([seen.T.reshape(-1, *names.shape[1:]), names])[None]

    def _embed(self, state: Singles) -> Singles:
        """-> (networks, layers * width, samples)"""
        weights, pooled, nodes = self.weights, [], state.shape[2]
        shape = (1 + VIEWS, -1, *state.shape[2:])
        ones = np.ones((1, nodes), np.float32)
        norms = (weights[f"model.gins.{name}"] for name in ("mean_share", "scale", "shift"))
        for layer, norm in enumerate(zip(*norms, strict=True)):
            share, scale, shift = (each.swapaxes(1, 3) for each in norm)
            inner, outer = self._numbered(f"model.gins.updates.{layer}.weights.{{}}")
            gathered = weights["edges"] @ state
            gathered += state
            hidden = inner.mT @ gathered.reshape(*state.shape[:2], -1)
            state = (outer.mT @ relu(hidden)).reshape(shape)
            state -= ones @ state * (share / nodes)
            state *= scale / np.sqrt(ones @ np.square(state) / nodes + 1e-3)
            state += shift
            inner, outer = self._numbered(f"model.gins.readouts.{layer}.weights.{{}}")
            hidden = relu(inner.mT @ relu(state).reshape(*state.shape[:2], -1))
            pooled.append(outer.mT @ (ones @ hidden.reshape(shape))[:, :, 0])
        return np.asarray(np.concatenate(pooled, 1) / (4 * nodes))


def _distance(a: Singles, b: Singles) -> Singles:
    return np.asarray(np.sqrt(np.square(a - b).sum(-2) + 1e-12))
