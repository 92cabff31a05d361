"""The networks of the suite, each fitted to a plant's rows behind one interface."""

from abc import ABC, abstractmethod
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from ntlstream.detection.profile import CHANNELS
from ntlstream.detection.views import Singles
from ntlstream.models.graph import GraphNtl, Objective
from ntlstream.models.lnt import Lnt, Sizes
from ntlstream.models.losses import TEMPERATURE, Losses
from ntlstream.models.ntl import RowNtl, SequenceNtl
from ntlstream.records import Floats, Ints
from ntlstream.times import MINUTE

SPAN = 16  # rows in a window
VIEWS = 3
NEIGHBOURS = 3
_STALEST = 5 * MINUTE
_AT_ONCE = 150_000  # input values in one call; more would leave the processor's cache


class Member(nn.Module, ABC):
    """A sample is a row with the `lead` rows before it."""

    lead: int
    longest_hop: int
    terms: float  # how many softmax terms its loss sums

    def hop(self, period: int) -> int:
        """Ticks between its scores. A slow plant has few rows, and can afford a score at each."""
        return min(self.longest_hop, 1 << max((_STALEST // period).bit_length() - 1, 0))

    def log_odds(self, normal_loss: Floats) -> Floats:
        """The loss with its softplus undone, which has an even tail to calibrate."""
        mean = np.maximum(normal_loss / self.terms, 1e-6)
        return np.asarray(mean + np.log(-np.expm1(-mean)))

    @abstractmethod
    def forward(self, samples: Tensor) -> Losses:
        """(samples, lead + 1, CHANNELS, tags) -> losses of shape (samples,)"""

    def lesson(self, windows: Tensor, labels: Tensor) -> tuple[Losses, Tensor]:
        """The losses that it learns from in windows of `SPAN` rows, and their labels.

        A label is 0 for normal, above 0 for a fault, and NaN where neither is fair to ask.
        """
        recent = labels[:, SPAN // 2 :].amin(1)
        clean = labels.amax(1) == 0
        return self(windows), torch.where((recent > 0) | clean, recent, torch.nan)

    @torch.inference_mode()
    def assess(self, inputs: Singles, rows: Ints) -> tuple[Floats, Floats, Singles]:
        """The normal loss, the anomalous loss and the embedding of the samples at these rows."""
        parts = [self._at(torch.from_numpy(inputs), part) for part in self._parts(inputs, rows)]
        fields = zip(
            *((each.normal, each.anomalous, each.embedding) for each in parts), strict=True
        )
        normal, anomalous, embedding = (torch.cat(field).cpu().numpy() for field in fields)
        return normal.astype(np.float64), anomalous.astype(np.float64), embedding

    def _parts(self, inputs: Singles, rows: Ints) -> list[Ints]:
        size = max(_AT_ONCE // inputs[0].size // min(self.longest_hop, self.lead + 1), 16)
        return [rows[first : first + size] for first in range(0, len(rows), size)]

    def _at(self, inputs: Tensor, rows: Ints) -> Losses:
        samples = inputs[torch.from_numpy(rows[:, None] + np.arange(-self.lead, 1))]
        losses: Losses = self(samples.to(next(self.parameters()).device))
        return losses


class LntMember(Member):
    longest_hop = 1

    def __init__(self, tags: int) -> None:
        super().__init__()
        sizes = Sizes()
        self.model = Lnt(CHANNELS * tags, sizes)
        self.lead, self.terms = sizes.lead, sizes.views * sizes.horizons

    def forward(self, samples: Tensor) -> Losses:
        """A longer run gives a sample for every row after the lead, which share their work."""
        *each, cpc = self.model(samples.flatten(2))
        normal, anomalous, embedding = (part.flatten(0, 1) for part in each)
        return Losses(normal, anomalous, embedding, None if cpc is None else cpc.flatten())

    def lesson(self, windows: Tensor, labels: Tensor) -> tuple[Losses, Tensor]:
        return self(windows[:, 2:]), labels[:, 2 + self.lead :].flatten()

    def _at(self, inputs: Tensor, rows: Ints) -> Losses:
        if rows[-1] - rows[0] >= self.lead * len(rows):
            return super()._at(inputs, rows)
        run = inputs[None, rows[0] - self.lead : rows[-1] + 1].to(next(self.parameters()).device)
        return Losses(*(part[rows - rows[0]] for part in self(run)[:3]))


class RowMember(Member):
    lead, longest_hop, terms = 0, 4, VIEWS

    def __init__(self, tags: int) -> None:
        super().__init__()
        self.model = RowNtl(CHANNELS * tags + 1, VIEWS)

    def forward(self, samples: Tensor) -> Losses:
        losses: Losses = self.model(_anchored(samples[:, 0].flatten(1)))
        return losses

    def lesson(self, windows: Tensor, labels: Tensor) -> tuple[Losses, Tensor]:
        rows = slice(SPAN // 2 + 3, None, 4)
        return self(windows[:, rows].flatten(0, 1)[:, None]), labels[:, rows].flatten()


class WindowMember(Member):
    lead, longest_hop, terms = SPAN - 1, SPAN, VIEWS
    _POOLED = 4  # rows averaged into one step

    def __init__(self, tags: int) -> None:
        super().__init__()
        self.model = SequenceNtl(CHANNELS * tags + 1, SPAN // self._POOLED, VIEWS)

    def forward(self, samples: Tensor) -> Losses:
        steps = torch.unflatten(samples.flatten(2), 1, (-1, self._POOLED)).mean(2)
        losses: Losses = self.model(_anchored(steps))
        return losses


class GraphMember(Member):
    """Tags are the nodes, each joined to the few that it moves with most."""

    lead, longest_hop = SPAN - 1, 2 * SPAN
    _NAME = 4  # learned features that tell a node which tag it is

    edges: Tensor

    def __init__(self, tags: int, objective: Objective) -> None:
        super().__init__()
        self.names = nn.Parameter(torch.randn(tags, self._NAME))
        self.model = GraphNtl(2 * CHANNELS + self._NAME, objective, VIEWS, typical_nodes=tags)
        self.terms = VIEWS * (TEMPERATURE if objective == "mocc" else 1)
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


def _anchored(x: Tensor) -> Tensor:
    """With no bias and a cosine score, a network sees size only against a constant input."""
    return torch.cat([x, torch.full_like(x[..., :1], x.shape[-1] ** 0.5 / 2)], -1)
