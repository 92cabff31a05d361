"""The contrastive losses, per sample. Equation numbers are those of the thesis."""

import torch
from torch import Tensor
from torch.nn import functional as fn

TEMPERATURE = 0.1


def contrast(views: Tensor, anchors: Tensor) -> Tensor:
    """The log odds against each view resembling each anchor, not the other views (eq. 2.1).

    (samples, K, width) and (samples, J, width) -> (samples, K, J)
    """
    views = _unit(views)
    itself = torch.eye(views.shape[1], dtype=torch.bool, device=views.device)
    # Views do not depend on the anchor, so their similarities are shared by all J terms (eq. 3.3).
    similarities = (views @ views.mT / TEMPERATURE).masked_fill(itself, -torch.inf)
    return similarities.logsumexp(-1, keepdim=True) - views @ _unit(anchors).mT / TEMPERATURE


def normal_loss(odds: Tensor) -> Tensor:
    """Minus log p, summed over views and anchors: DDCL, which is also the score (eq. 3.5)."""
    return fn.softplus(odds).sum((-2, -1))


def anomalous_loss(odds: Tensor) -> Tensor:
    """Minus log (1 - p), summed likewise: the opposite pull, for abnormal samples (eq. 4.8)."""
    return fn.softplus(-odds).sum((-2, -1))


def cpc_loss(embeddings: Tensor, predictions: Tensor) -> Tensor:
    """Eq. 3.2, averaged over horizons. The negatives are the other windows at the same step.

    (windows, steps, width) and (windows, steps, J, width) -> (windows, steps)
    """
    logits = torch.einsum("btjw,ntw->tjbn", predictions, embeddings)
    return -logits.log_softmax(-1).diagonal(dim1=-2, dim2=-1).mean(1).T


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(-1, keepdim=True) + 1e-12).rsqrt()
