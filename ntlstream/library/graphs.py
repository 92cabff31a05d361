"""OCGTL and MOCC: anomalies among whole graphs (thesis 3.2)."""

from collections.abc import Sequence, Sized
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from ntlstream.library.estimator import Contamination, Estimator, Pace, Seed
from ntlstream.library.exposure import Strategy
from ntlstream.library.samples import Array, Samples, listed, numbers, ragged
from ntlstream.library.scaling import Scaling
from ntlstream.models.graph import GraphNtl, Objective, Packed
from ntlstream.models.losses import Losses
from ntlstream.records import Ints


class _OnGraphs(Estimator):
    _objective: ClassVar[Objective]

    def __init__(
        self,
        *,
        contamination: Contamination = 0.0,
        strategy: Strategy = "loe-soft",
        views: int = 3,
        steps: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.contamination = contamination
        self.strategy = strategy
        self.views = views
        self.steps = steps
        self.random_state = random_state

    def _samples(self, X: Any) -> Samples:
        return graphs(X)

    def _scaling(self, samples: Samples) -> Scaling:
        return Scaling.sparing_flags(samples.values)

    def _sizes(self, samples: Samples) -> dict[str, Any]:
        return {
            "features": samples.shape[-1] + 1,
            "views": int(self.views),
            "width": 32,
            "layers": 3,
            "typical_nodes": round(len(samples.values) / len(samples)),
        }

    def _network(self, sizes: dict[str, Any]) -> nn.Module:
        return GraphNtl(objective=self._objective, **sizes)

    def _pace(self, samples: Samples) -> Pace:
        return Pace(min(max(len(samples), 500), 3000), 32, 4e-3)

    def _losses(self, samples: Samples, chosen: Ints) -> Losses:
        nodes, members = samples.packed(chosen)
        firsts = members.argmax(1).tolist()
        pairs = np.concatenate([samples.edges[i] + n for i, n in zip(chosen, firsts, strict=True)])
        edges = torch.sparse_coo_tensor(
            torch.from_numpy(pairs.T.copy()),
            torch.ones(len(pairs)),
            (len(nodes), len(nodes)),
            check_invariants=False,
            is_coalesced=True,
        )
        # A constant feature, summed over a node's neighbours, is its degree.
        nodes = torch.cat([nodes, torch.ones(len(nodes), 1)], 1)
        losses: Losses = self.network_(nodes[None], Packed(edges, members))
        return losses


class OCGTL(_OnGraphs):
    """One-Class Graph Transformation Learning (thesis 3.2.1).

    X is a list of undirected graphs, each a pair: its nodes' features as (nodes, features), and
    its edges as (edges, 2) node numbers.
    """

    _objective = "ocgtl"

    def _sizes(self, samples: Samples) -> dict[str, Any]:
        logs = np.log(np.diff(samples.starts))
        deviation = max(logs.std(), 0.1)  # graphs of one size may still gain a node in ten
        return super()._sizes(samples) | {"log_nodes": (float(logs.mean()), float(deviation))}


class MOCC(_OnGraphs):
    """Multi-view One-Class Classification (thesis 3.2.2). X is as for `OCGTL`."""

    _objective = "mocc"

    def _sizes(self, samples: Samples) -> dict[str, Any]:
        return super()._sizes(samples) | {"reach": 0.3}


def graphs(X: Any) -> Samples:
    """A list of (nodes, edges), checked."""
    nodes, edges = [], []
    for name, graph in listed(X, "graphs"):
        if not isinstance(graph, Sequence) or len(graph) != 2:
            raise ValueError(f"{name} is no graph. Give each as a pair, (nodes, edges).")
        nodes.append(numbers(graph[0], f"{name}[0]", ("nodes", "features")))
        edges.append(_both_ways(graph[1], len(nodes[-1]), f"{name}[1]"))
    return ragged(nodes, edges)


def _both_ways(given: Any, nodes: int, name: str) -> Ints:
    """Each edge once in each direction, in order."""
    if isinstance(given, Sized) and not len(given):
        return np.zeros((0, 2), np.int64)
    pairs: Array = numbers(given, name, ("edges", "2"))
    if pairs.shape[1] != 2:
        raise ValueError(f"{name} has shape {pairs.shape}. Reshape your data to (edges, 2).")
    if (wrong := (pairs < 0) | (pairs >= nodes) | (pairs % 1 != 0)).any():
        raise ValueError(
            f"{name} names the node {pairs[wrong][0]:g}. Number this graph's from 0 to {nodes - 1}."
        )
    one, other = pairs.astype(np.int64).T
    return np.column_stack(np.divmod(np.unique([one * nodes + other, other * nodes + one]), nodes))
