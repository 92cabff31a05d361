"""LNT, as in `models.lnt`. Neighbouring samples share their embeddings and contexts."""

import numpy as np

from ntlstream.detection.detectors.neural.network import (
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
from ntlstream.models.sizes import PLANT, Sizes
from ntlstream.records import Ints


class LntNetwork(Network):
    longest_hop, _AT_ONCE = 1, 25_000

    def __init__(self, weights: Weights, sizes: Sizes = PLANT) -> None:
        super().__init__(weights)
        self._sizes, self.lead, self.terms = sizes, sizes.lead, sizes.views * sizes.horizons
        kernels = zip(self._numbered("model.convolutions.{}.weight"), sizes.kernels, strict=True)
        self._convolutions = list(
            zip(
                [_by_part(weight.T, kernel, 0) for weight, kernel in kernels],
                self._numbered("model.convolutions.{}.bias"),
                sizes.dilations,
                strict=True,
            )
        )
        # The GRU's reset, update and new gates, scaled to go with `doubled_sigmoid`.
        fed, kept, fed_bias, kept_bias = (
            _by_part(np.atleast_2d(weights[f"model.gru.{name}_l0"].T), 3, 1) / 2
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        fed[2] *= 2
        fed_bias[2] *= 2
        fed_bias[:2] += kept_bias[:2]
        self._gru = fed, kept, fed_bias, kept_bias[2]
        self._forecasts = [each.T.copy() for each in self._numbered("model.forecasts.{}.weight")]
        *hidden, last = self._numbered("model.masks.weights.{}")
        self._masks = [*hidden, last * np.float32(0.5)]

    def _assess(self, inputs: Singles, rows: Ints) -> Assessment:
        first, last = rows[0], rows[-1]
        if last - first < (self.lead + 1) * len(rows):
            run, places = inputs[first - self.lead : last + 1], rows - first
        else:
            run, places = self._samples(inputs, rows), np.arange(len(rows)) * (self.lead + 1)
        normal, anomalous, embedding = self._along(run.reshape(-1, inputs[0].size))
        return Assessment(normal[places], anomalous[places], embedding[places])

    def _along(self, run: Singles) -> Assessment:
        """For every row after the lead."""
        hop, views, steps = self._sizes.hop, self._sizes.views, len(run) - self.lead
        z = self._embed(run)
        contexts, z = self._contexts(z[:-hop]), z[-steps:]
        vectors = np.empty((views + len(self._forecasts), *z.shape), np.float32)
        np.matmul(relu(mlp(z, self._masks[:-1])), self._masks[-1], out=vectors[:views])
        np.multiply(doubled_sigmoid(vectors[:views]), z / 2, out=vectors[:views])
        for back, forecast in enumerate(self._forecasts):
            stop = len(contexts) - back * hop
            np.matmul(contexts[stop - steps : stop], forecast, out=vectors[views + back])
        return losses(cosine_odds(vectors, views), z)

    def _embed(self, x: Singles) -> Singles:
        for depth, (taps, bias, dilation) in enumerate(self._convolutions):
            below, steps = relu(x) if depth else x, len(x) - (len(taps) - 1) * dilation
            x = below[:steps] @ taps[0]
            for tap in range(1, len(taps)):
                x += below[tap * dilation :][:steps] @ taps[tap]
            x += bias
        return x

    def _contexts(self, z: Singles) -> Singles:
        """The GRU's state after each `memory` embeddings, from zero."""
        (fed, kept, fed_bias, new_bias), hop = self._gru, self._sizes.hop
        given, steps = z @ fed, len(z) - (self._sizes.memory - 1) * hop
        given += fed_bias
        state = np.zeros((steps, kept.shape[1]), np.float32)
        for step in range(self._sizes.memory):
            own = given[:, step * hop :][:, :steps]
            gates = np.asarray(state @ kept if step else np.zeros_like(own), np.float32)
            gates[:2] += own[:2]
            (reset, update), new = doubled_sigmoid(gates[:2]), gates[2]
            new += new_bias
            new *= reset
            new += own[2]
            state -= np.tanh(new, out=new)
            state *= update
            state *= 0.5
            state += new
        return state


def _by_part(weight: Singles, parts: int, axis: int) -> Singles:
    return np.ascontiguousarray(np.split(weight, parts, axis))
