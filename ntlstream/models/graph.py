"""Transformation learning on graphs (thesis 3.2): OCGTL, MOCC, and their ablation GTL."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from ntlstream.models.layers import Parallel
from ntlstream.models.losses import (
    TEMPERATURE,
    Losses,
    anomalous_loss,
    contrast,
    distance,
    distance_contrast,
    normal_loss,
)

Objective = Literal["ocgtl", "mocc", "gtl"]


class Gins(nn.Module):
    """`count` graph isomorphism networks, each with graph normalisation and add pooling."""

    def __init__(self, count: int, features: int, width: int, layers: int) -> None:
        super().__init__()
        self.updates = nn.ModuleList(
            Parallel(count, wide, narrow, narrow)
            for wide, narrow in pairwise([features] + [width] * layers)
        )
        self.readouts = nn.ModuleList(Parallel(count, width, width, width) for _ in range(layers))
        shape = (layers, count, 1, 1, width)
        self.mean_share = nn.Parameter(torch.ones(shape))
        self.scale = nn.Parameter(torch.ones(shape))
        self.shift = nn.Parameter(torch.zeros(shape))

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        """(graphs, nodes, features) and (nodes, nodes) -> (graphs, count, layers * width)"""
        state, pooled = nodes[None], []
        for layer, (update, readout) in enumerate(zip(self.updates, self.readouts, strict=True)):
            gathered = state + edges @ state
            state = update(gathered.flatten(1, 2)).unflatten(1, nodes.shape[:2])
            centred = state - self.mean_share[layer] * state.mean(2, keepdim=True)
            scale = self.scale[layer] * (centred.square().mean(2, keepdim=True) + 1e-3).rsqrt()
            state = torch.addcmul(self.shift[layer], centred, scale).relu()
            pooled.append(readout(state.flatten(1, 2)).view_as(state).sum(2))
        return torch.cat(pooled, -1).transpose(0, 1)  # eq. 3.14


class GraphNtl(nn.Module):
    """The thesis gives these no anomalous loss. Ours is eq. 4.8 on their softmax terms, and an
    inverse distance for the one-class term."""

    def __init__(
        self,
        features: int,
        objective: Objective,
        views: int = 3,
        width: int = 12,
        layers: int = 2,
        typical_nodes: int = 1,
    ) -> None:
        super().__init__()
        self.objective = objective
        self.unit = 1 / (4 * typical_nodes)  # keeps the first distances near the temperature
        self.gins = Gins(1 + views, features, width, layers)
        self.centre = nn.Parameter(torch.zeros(layers * width))

    def embed(self, nodes: Tensor, edges: Tensor) -> Tensor:
        embeddings: Tensor = self.gins(nodes, edges) * self.unit
        return embeddings

    def forward(self, nodes: Tensor, edges: Tensor) -> Losses:
        embeddings = self.embed(nodes, edges)
        views, reference = embeddings[:, 1:], embeddings[:, :1]
        if self.objective == "mocc":  # eq. 3.15
            odds = distance_contrast(views, reference)
            normal, anomalous = TEMPERATURE * normal_loss(odds), TEMPERATURE * anomalous_loss(odds)
        else:  # eq. 3.10
            odds = contrast(views, reference)
            normal, anomalous = normal_loss(odds), anomalous_loss(odds)
        if self.objective == "ocgtl":  # eq. 3.9 and 3.11
            distances = distance(views, self.centre)
            normal, anomalous = normal + distances.sum(1), anomalous + (1 / distances).sum(1)
        return Losses(normal, anomalous, reference[:, 0])
