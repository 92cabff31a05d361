"""The networks of the suite as they learn, each fitted to a plant's rows behind one interface."""

from abc import ABC, abstractmethod
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from ntlstream.detection.detectors import neural
from ntlstream.detection.detectors.neural.network import SPAN, VIEWS, Network
from ntlstream.detection.detectors.neural.ntl import POOLED
from ntlstream.detection.profile import CHANNELS
from ntlstream.models.graph import GraphNtl, Objective
from ntlstream.models.lnt import Lnt
from ntlstream.models.losses import Losses
from ntlstream.models.ntl import RowNtl, SequenceNtl, anchored
from ntlstream.models.sizes import PLANT
from ntlstream.records import Floats

NEIGHBOURS = 3


class Member(nn.Module, ABC):
    name: str

    def network(self) -> Network:
        """What scores with its weights as they are now."""
        weights = {key: each.cpu().numpy().copy() for key, each in self.state_dict().items()}
        return neural.load(self.name, weights)

    @abstractmethod
    def forward(self, samples: Tensor) -> Losses:
        """(samples, rows, CHANNELS, tags) -> losses of shape (samples,)"""

    def lesson(self, windows: Tensor, labels: Tensor) -> tuple[Losses, Tensor]:
        """The losses that it learns from in windows of `SPAN` rows, and their labels.

        A label is 0 for normal, above 0 for a fault, and NaN where neither is fair to ask.
        """
        recent = labels[:, SPAN // 2 :].amin(1)
        clean = labels.amax(1) == 0
        return self(windows), torch.where((recent > 0) | clean, recent, torch.nan)


class LntMember(Member):
    name = "lnt"

    def __init__(self, tags: int) -> None:
        super().__init__()
        self.model = Lnt(CHANNELS * tags, PLANT)

    def forward(self, samples: Tensor) -> Losses:
        """A longer run gives a sample for every row after the lead, which share their work."""
        *each, cpc = self.model(samples.flatten(2))
        normal, anomalous, embedding = (part.flatten(0, 1) for part in each)
        return Losses(normal, anomalous, embedding, None if cpc is None else cpc.flatten())

    def lesson(self, windows: Tensor, labels: Tensor) -> tuple[Losses, Tensor]:
        return self(windows[:, 2:]), labels[:, 2 + PLANT.lead :].flatten()


class RowMember(Member):
    name = "ntl-rows"

    def __init__(self, tags: int) -> None:
        super().__init__()
        self.model = RowNtl(CHANNELS * tags + 1, VIEWS)

    def forward(self, samples: Tensor) -> Losses:
        losses: Losses = self.model(anchored(samples[:, 0].flatten(1)))
        return losses

    def lesson(self, windows: Tensor, labels: Tensor) -> tuple[Losses, Tensor]:
        rows = slice(SPAN // 2 + 3, None, 4)
        return self(windows[:, rows].flatten(0, 1)[:, None]), labels[:, rows].flatten()


class WindowMember(Member):
    name = "ntl-windows"

    def __init__(self, tags: int) -> None:
        super().__init__()
        self.model = SequenceNtl(CHANNELS * tags + 1, SPAN // POOLED, VIEWS)

    def forward(self, samples: Tensor) -> Losses:
        steps = torch.unflatten(samples.flatten(2), 1, (-1, POOLED)).mean(2)
        losses: Losses = self.model(anchored(steps))
        return losses


class GraphMember(Member):
    """Tags are the nodes, each joined to the few that it moves with most."""

    _NAME = 4  # learned features that tell a node which tag it is

    edges: Tensor

    def __init__(self, tags: int, objective: Objective) -> None:
        super().__init__()
        self.name = objective
        self.names = nn.Parameter(torch.randn(tags, self._NAME))
        self.model = GraphNtl(2 * CHANNELS + self._NAME, objective, VIEWS, typical_nodes=tags)
        self.register_buffer("edges", torch.zeros(tags, tags))

    def connect(self, precision: Floats) -> None:
        """By partial correlation, which leaves out tags that only share a cause."""
        root = np.sqrt(precision.diagonal())
        closeness = np.abs(precision / root / root[:, None]) - np.eye(len(root))
        nearest = np.argsort(-closeness, 1, kind="stable")[:, : min(NEIGHBOURS, len(root) - 1)]
        edges = np.zeros_like(closeness)
        np.put_along_axis(edges, nearest, 1, 1)
        self.edges.copy_(torch.from_numpy(np.maximum(edges, edges.T) * closeness))

    def forward(self, samples: Tensor) -> Losses:
        recent = samples[:, SPAN // 2 :].mean(1)
        variation = (samples[:, 1:] - samples[:, :-1]).abs().mean(1)
        nodes = torch.cat([recent.mT, variation.mT, self.names.expand(len(samples), -1, -1)], -1)
        losses: Losses = self.model(nodes, self.edges)
        return losses


def build(name: str, tags: int) -> Member:
    if name == "lnt":
        return LntMember(tags)
    if name == "ntl-rows":
        return RowMember(tags)
    if name == "ntl-windows":
        return WindowMember(tags)
    return GraphMember(tags, cast(Objective, name))
