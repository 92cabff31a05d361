"""The contrastive losses, per sample. Equation numbers are those of the thesis."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as fn

from ntlstream.models.sizes import TEMPERATURE as TEMPERATURE


class Losses(NamedTuple):
    """What every model gives for each sample."""

    normal: Tensor  # also the anomaly score (eq. 2.4, 4.6)
    anomalous: Tensor
    embedding: Tensor
    predictive: Tensor | None = None  # LNT's CPC term: trained on normal samples, never a score


def contrast(views: Tensor, anchors: Tensor) -> Tensor:
    """The log odds against each view resembling each anchor, not the other views (eq. 2.1).

    (samples, K, width) and (samples, J, width) -> (samples, K, J)
    """
    views = _unit(views)
    # Views do not depend on the anchor, so their similarities are shared by all J terms (eq. 3.3).
    return _odds(views @ views.mT, views @ _unit(anchors).mT)


def distance_contrast(views: Tensor, anchors: Tensor) -> Tensor:
    """The same with minus the Euclidean distance as the similarity (eq. 3.15)."""
    return _odds(
        -distance(views[:, :, None], views[:, None]), -distance(views[:, :, None], anchors[:, None])
    )


def distance(a: Tensor, b: Tensor) -> Tensor:
    return ((a - b).square().sum(-1) + 1e-12).sqrt()


def normal_loss(odds: Tensor) -> Tensor:
    """Minus log p, summed over views and anchors: DCL (eq. 2.2) and DDCL (eq. 3.5)."""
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


def _odds(among: Tensor, with_anchors: Tensor) -> Tensor:
    itself = torch.eye(among.shape[1], dtype=torch.bool, device=among.device)
    negatives = (among / TEMPERATURE).masked_fill(itself, -torch.inf).logsumexp(-1, keepdim=True)
    return negatives - with_anchors / TEMPERATURE


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(-1, keepdim=True) + 1e-12).rsqrt()
