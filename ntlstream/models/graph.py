"""Transformation learning on graphs (thesis 3.2): OCGTL, MOCC, and their ablation GTL."""

from itertools import pairwise
from typing import Literal, NamedTuple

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

_SIZE = 0.03  # the weight of an unusual size; at 0.1, it drowns faults in the structure


class Alike(NamedTuple):
    """Graphs that share their nodes and edges. A state is (count, graphs, nodes, width)."""

    edges: Tensor  # (nodes, nodes)

    def neighbours(self, state: Tensor) -> Tensor:
        return self.edges @ state

    def mean(self, state: Tensor) -> Tensor:
        return state.mean(2, keepdim=True)

    def total(self, state: Tensor) -> Tensor:
        return state.sum(2)


class Packed(NamedTuple):
    """Graphs of any sizes, laid end to end. A state is (count, 1, all their nodes, width)."""

    edges: Tensor  # sparse (nodes, nodes)
    members: Tensor  # (graphs, nodes): 1 where the node is the graph's

    def neighbours(self, state: Tensor) -> Tensor:
        side_by_side = state[:, 0].transpose(0, 1)  # one sparse product serves every network
        summed = self.edges @ side_by_side.flatten(1)
        return summed.view(side_by_side.shape).transpose(0, 1)[:, None]

    def mean(self, state: Tensor) -> Tensor:
        return self.members.T @ (self.members / self.members.sum(1, keepdim=True) @ state)

    def total(self, state: Tensor) -> Tensor:
        return self.members @ state[:, 0]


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

    def forward(self, nodes: Tensor, edges: Tensor | Packed) -> Tensor:
        """(graphs, nodes, features) and (nodes, nodes) -> (graphs, count, layers * width)

        Packed graphs come as (1, all their nodes, features).
        """
        graphs = edges if isinstance(edges, Packed) else Alike(edges)
        state, pooled = nodes[None], []
        for layer, (update, readout) in enumerate(zip(self.updates, self.readouts, strict=True)):
            gathered = state + graphs.neighbours(state)
            state = update(gathered.flatten(1, 2)).unflatten(1, nodes.shape[:2])
            centred = state - self.mean_share[layer] * graphs.mean(state)
            scale = self.scale[layer] * (graphs.mean(centred.square()) + 1e-3).rsqrt()
            state = torch.addcmul(self.shift[layer], centred, scale).relu()
            pooled.append(graphs.total(readout(state.flatten(1, 2)).view_as(state)))
        return torch.cat(pooled, -1).transpose(0, 1)  # eq. 3.14


class GraphNtl(nn.Module):
    """The thesis gives these no anomalous loss. Ours is eq. 4.8 on their softmax terms, and an
    inverse distance for the one-class term.

    Eq. 3.15 falls as embeddings grow, and they grow with the graph, so it takes every large graph
    for normal. `reach` adds to Z a negative at that fixed distance, so that too large an embedding
    costs as too small a one does. Graphs of one size need none.

    OCGTL's centre ends at zero, whatever its start, so eq. 3.11 takes every small graph for normal.
    `log_nodes`, the usual log size and its deviation, adds a cost for straying further than that.
    """

    def __init__(
        self,
        features: int,
        objective: Objective,
        views: int = 3,
        width: int = 12,
        layers: int = 2,
        typical_nodes: int = 1,
        reach: float | None = None,
        log_nodes: tuple[float, float] | None = None,
    ) -> None:
        super().__init__()
        self.objective, self.reach, self.log_nodes = objective, reach, log_nodes
        self.unit = 1 / (4 * typical_nodes)  # keeps the first distances near the temperature
        self.gins = Gins(1 + views, features, width, layers)
        self.centre = nn.Parameter(torch.zeros(layers * width))

    def embed(self, nodes: Tensor, edges: Tensor | Packed) -> Tensor:
        embeddings: Tensor = self.gins(nodes, edges) * self.unit
        return embeddings

    def forward(self, nodes: Tensor, edges: Tensor | Packed) -> Losses:
        embeddings = self.embed(nodes, edges)
        views, reference = embeddings[:, 1:], embeddings[:, :1]
        if self.objective == "mocc":  # eq. 3.15
            odds = distance_contrast(views, reference)
            if self.reach is not None:
                beyond = distance(views, reference) - self.reach
                odds = odds.logaddexp(beyond[..., None] / TEMPERATURE)
            normal, anomalous = TEMPERATURE * normal_loss(odds), TEMPERATURE * anomalous_loss(odds)
        else:  # eq. 3.10
            odds = contrast(views, reference)
            normal, anomalous = normal_loss(odds), anomalous_loss(odds)
        if self.objective == "ocgtl":  # eq. 3.9 and 3.11
            distances = distance(views, self.centre)
            normal, anomalous = normal + distances.sum(1), anomalous + (1 / distances).sum(1)
        if self.log_nodes is not None:
            usual, deviation = self.log_nodes
            size = edges.members.sum(1) if isinstance(edges, Packed) else torch.tensor(len(edges))
            normal = normal + _SIZE * (((size.log() - usual) / deviation).square() - 1).relu()
        return Losses(normal, anomalous, reference[:, 0])
