"""Learned transformations."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn


class Masks(nn.Module):
    """K views z * M_k(z). Each M_k is an MLP with a sigmoid on top and no bias (Proposition 5)."""

    def __init__(self, count: int, width: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            torch.randn(count, wide, narrow) * math.sqrt(2 / wide)
            for wide, narrow in pairwise((width, *hidden, width))
        )

    def forward(self, z: Tensor) -> Tensor:
        """(samples, width) -> (samples, K, width), with one batched product a layer."""
        first, *rest = self.weights
        mask: Tensor = z @ first
        for weight in rest:
            mask = mask.relu() @ weight
        return (mask.sigmoid() * z).transpose(0, 1)
