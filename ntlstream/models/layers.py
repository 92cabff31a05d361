"""Learned transformations, and the layers that the models share."""

import math
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

Form = Literal["multiplicative", "residual", "forward"]


class Parallel(nn.Module):
    """`count` separate MLPs with no bias (Proposition 5), run as one batched product a layer."""

    def __init__(self, count: int, *widths: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            torch.randn(count, wide, narrow) * math.sqrt(2 / wide)
            for wide, narrow in pairwise(widths)
        )

    def forward(self, x: Tensor) -> Tensor:
        """(samples, width) or (count, samples, width) -> (count, samples, width)"""
        for depth, weight in enumerate(self.weights):
            x = torch.matmul(x.relu() if depth else x, weight)
        return x


def transform(x: Tensor, learned: Tensor, form: Form) -> Tensor:
    """The ways in which a network's output makes a view of x (thesis 2.3.2.2)."""
    if form == "multiplicative":
        return learned.sigmoid() * x
    return learned + x if form == "residual" else learned


def shifted(x: Tensor, count: int, spacing: int = 1) -> list[Tensor]:
    """`count` equally long stretches of the steps (axis -2), each `spacing` after the last."""
    steps = x.shape[-2] - (count - 1) * spacing
    return [x[..., index * spacing : index * spacing + steps, :] for index in range(count)]
