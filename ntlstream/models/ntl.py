"""Neural Transformation Learning (thesis 2.1): K learned views of a sample, and one encoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as fn

from ntlstream.models.layers import Form, Parallel, shifted, transform
from ntlstream.models.losses import Losses, anomalous_loss, contrast, normal_loss


class RowNtl(nn.Module):
    """On single rows (thesis 2.3.3.2)."""

    def __init__(
        self,
        width: int,
        views: int = 4,
        mask: int = 16,
        encoder: tuple[int, ...] = (64, 24),
        form: Form = "multiplicative",
    ) -> None:
        super().__init__()
        self.form: Form = form
        self.transformations = Parallel(views, width, mask, width)
        self.encoder = Parallel(1, width, *encoder)

    def forward(self, x: Tensor) -> Losses:
        """(samples, width)"""
        views = torch.cat([x[None], transform(x, self.transformations(x), self.form)])
        return _dcl(self.encoder(views.flatten(0, 1)).view(*views.shape[:2], -1))


class SequenceNtl(nn.Module):
    """On whole sequences (thesis 2.3.2.2), with convolutions along time."""

    def __init__(
        self,
        width: int,
        length: int,
        views: int = 4,
        mask: int = 8,
        blocks: int = 1,
        encoder: tuple[int, ...] = (32, 32, 32),
        embedding: int = 24,
        form: Form = "multiplicative",
        kernel: int = 2,  # of the encoder's convolutions, whose stride is 2; an even number
    ) -> None:
        super().__init__()
        self.form: Form = form
        self.kernel = kernel
        self.bottom = Parallel(views, width, mask)
        self.blocks = nn.ModuleList(Parallel(views, 3 * mask, mask, mask) for _ in range(blocks))
        self.top = Parallel(views, mask, width)
        self.stem = nn.Linear(width, encoder[0], bias=False)
        self.halvings = nn.ModuleList(
            nn.Linear(kernel * wide, narrow, bias=False) for wide, narrow in pairwise(encoder)
        )
        for _ in self.halvings:
            length = -(-length // 2)
        self.head = nn.Linear(length * encoder[-1], embedding, bias=False)

    def forward(self, x: Tensor) -> Losses:
        """(samples, length, width)"""
        hidden = self.bottom(x.flatten(0, 1)).unflatten(
            1, x.shape[:2]
        )  # (K, samples, length, mask)
        for block in self.blocks:
            around = torch.cat(shifted(fn.pad(_normalised(hidden).relu(), (0, 0, 1, 1)), 3), -1)
            hidden = hidden + block(around.flatten(1, 2)).view_as(hidden)
        learned = self.top(hidden.flatten(1, 2)).unflatten(1, x.shape[:2])
        z = self.stem(torch.cat([x[None], transform(x, learned, self.form)]))
        for halving in self.halvings:
            pairs = fn.pad(z.relu(), (0, 0, z.shape[2] % 2 + self.kernel - 2, 0))
            pairs = pairs.reshape(*z.shape[:2], -1, 2 * z.shape[3])
            z = halving(
                pairs if self.kernel == 2 else torch.cat(shifted(pairs, self.kernel // 2), -1)
            )
        return _dcl(self.head(z.relu().flatten(2)))


class ImageNtl(nn.Module):
    """On pixels (thesis 2.3.4.2). To be cheap, the transformations share all but a last layer."""

    def __init__(
        self,
        shape: tuple[int, int, int],  # height, width, colours
        views: int,
        mask: int,
        encoder: tuple[int, ...],  # each layer halves the height and the width
        embedding: int,
        form: Form,
    ) -> None:
        super().__init__()
        self.form: Form = form
        height, width, colours = shape
        self.bottom = _convolution(colours, mask, stride=2)
        self.block = _convolution(mask, mask)
        self.top = _convolution(mask, 4 * views * colours)  # 2 by 2 pixels from each place
        self.halvings = nn.ModuleList(
            _convolution(wide, narrow, stride=2) for wide, narrow in pairwise((colours, *encoder))
        )
        for _ in self.halvings:
            height, width = -(-height // 2), -(-width // 2)
        self.head = nn.Linear(height * width * encoder[-1], embedding, bias=False)

    def views(self, x: Tensor) -> Tensor:
        """(images, colours, height, width) -> (K, images, colours, height, width)"""
        hidden = self.bottom(x)
        hidden = hidden + self.block(_normalised_image(hidden).relu())
        learned = fn.pixel_shuffle(self.top(_normalised_image(hidden).relu()), 2)
        learned = torch.unflatten(learned[..., : x.shape[2], : x.shape[3]], 1, (-1, x.shape[1]))
        return transform(x, learned.transpose(0, 1), self.form)

    def forward(self, x: Tensor) -> Losses:
        """(images, height, width, colours)"""
        x = x.permute(0, 3, 1, 2)
        z = torch.cat([x[None], self.views(x)]).flatten(0, 1)
        for halving in self.halvings:
            z = halving(z).relu_()
        return _dcl(torch.unflatten(self.head(z.flatten(1)), 0, (-1, len(x))))


class TokenNtl(nn.Module):
    """On texts, as their tokens' embeddings (thesis 2.3.6.2)."""

    def __init__(
        self, width: int, views: int, mask: int, encoder: tuple[int, ...], form: Form
    ) -> None:
        super().__init__()
        self.form: Form = form
        self.transformations = Parallel(views, width, mask, width)
        self.attention = nn.Sequential(
            nn.Linear(width, mask, bias=False), nn.Tanh(), nn.Linear(mask, 1, bias=False)
        )
        self.encoder = Parallel(1, width, *encoder)

    def forward(self, tokens: Tensor, members: Tensor) -> Losses:
        """(all tokens, width), and (texts, all tokens) with 1 where the token is the text's"""
        weights = members * self.attention(tokens).sigmoid().T  # eq. 2.18
        views = weights @ transform(tokens, self.transformations(tokens), self.form)
        pooled = torch.cat([(weights @ tokens)[None], views])
        return _dcl(self.encoder(pooled.flatten(0, 1)).view(*pooled.shape[:2], -1))


def anchored(x: Tensor, size: float = 0.5) -> Tensor:
    """With no bias and a cosine score, a network sees size only against a constant input."""
    return torch.cat([x, torch.full_like(x[..., :1], size * x.shape[-1] ** 0.5)], -1)


def _normalised(x: Tensor) -> Tensor:
    """Instance normalisation over time, with no learned scale."""
    centred = x - x.mean(-2, keepdim=True)
    return centred * (centred.square().mean(-2, keepdim=True) + 1e-3).rsqrt()


def _normalised_image(x: Tensor) -> Tensor:
    """The same over height and width."""
    return _normalised(x.flatten(2).mT).mT.view_as(x)


def _convolution(wide: int, narrow: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(wide, narrow, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(layer.weight)
    layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)  # for speed
    return layer


def _dcl(embeddings: Tensor) -> Losses:
    """(1 + K, samples, width), the untransformed sample's first."""
    odds = contrast(embeddings[1:].transpose(0, 1), embeddings[0, :, None])
    return Losses(normal_loss(odds), anomalous_loss(odds), embeddings[0])
