"""Local Neural Transformations (thesis 3.1): a CPC encoder with learned masks on its embeddings."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ntlstream.models.layers import Parallel, shifted, transform
from ntlstream.models.losses import Losses, anomalous_loss, contrast, cpc_loss, normal_loss
from ntlstream.models.sizes import THESIS_SWAT, Sizes

__all__ = ["THESIS_SWAT", "Encoded", "Lnt", "Sizes", "StridedLnt"]


class Encoded(NamedTuple):
    """For each window, every step after the lead."""

    embeddings: Tensor  # (windows, steps, embedding): z(t)
    predictions: Tensor  # (windows, steps, J, embedding): W(j) c(t - j)


class Lnt(nn.Module):
    def __init__(self, inputs: int, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.spacing = sizes.hop  # of the embeddings that the GRU reads, among those of `embed`
        widths = [inputs, *[sizes.channels] * (len(sizes.kernels) - 1), sizes.embedding]
        self.convolutions = nn.ModuleList(
            nn.Linear(kernel * widths[layer], widths[layer + 1])
            for layer, kernel in enumerate(sizes.kernels)
        )
        self.gru = nn.GRU(sizes.embedding, sizes.context)
        self.forecasts = nn.ModuleList(
            nn.Linear(sizes.context, sizes.embedding, bias=False) for _ in range(sizes.horizons)
        )
        self.masks = Parallel(sizes.views, sizes.embedding, *sizes.mask_layers, sizes.embedding)

    def embed(self, x: Tensor) -> Tensor:
        """The strided convolutions, at every phase: a stride becomes the next layer's dilation."""
        layers = zip(self.convolutions, self.sizes.kernels, self.sizes.dilations, strict=True)
        for depth, (convolution, kernel, dilation) in enumerate(layers):
            x = convolution(torch.cat(shifted(x.relu() if depth else x, kernel, dilation), -1))
        return x

    def encode(self, x: Tensor) -> Encoded:
        """(windows, lead + steps, inputs). No state is carried, so any cut of the rows agrees."""
        sizes, spacing = self.sizes, self.spacing
        z = self.embed(x)
        recent = torch.stack(shifted(z[:, :-spacing], sizes.memory, spacing))
        contexts = self.gru(recent.flatten(1, 2))[1].view(*recent.shape[1:3], -1)
        earlier = reversed(shifted(contexts, sizes.horizons, spacing))  # c(t - 1), c(t - 2), ...
        predictions = torch.stack([w(c) for w, c in zip(self.forecasts, earlier, strict=True)], 2)
        return Encoded(z[:, -predictions.shape[1] :], predictions)

    def views(self, z: Tensor) -> Tensor:
        """(samples, embedding) -> (K, samples, embedding)"""
        return transform(z, self.masks(z), "multiplicative")

    def forward(self, x: Tensor) -> Losses:
        """(windows, lead + steps, inputs) -> losses of shape (windows, steps)"""
        z, predictions = self.encode(x)
        views = self.views(z.flatten(0, 1)).transpose(0, 1)
        odds = torch.unflatten(contrast(views, predictions.flatten(0, 1)), 0, z.shape[:2])
        cpc = cpc_loss(z, predictions) if self.training else None
        return Losses(normal_loss(odds), anomalous_loss(odds), z, cpc)


class StridedLnt(Lnt):
    """For waveforms: the same weights and losses, at only every `hop`th row from row `lead` on."""

    def __init__(self, inputs: int, sizes: Sizes) -> None:
        super().__init__(inputs, sizes)
        self.spacing = 1
        for name, weights in self.convolutions.named_parameters():
            # From torch's smaller start, embeddings are mostly bias, and training collapses them.
            (nn.init.zeros_ if name.endswith("bias") else nn.init.kaiming_normal_)(weights)

    def embed(self, x: Tensor) -> Tensor:
        layers = zip(self.convolutions, self.sizes.kernels, self.sizes.strides, strict=True)
        for depth, (convolution, kernel, stride) in enumerate(layers):
            x = convolution((x.relu() if depth else x).unfold(-2, kernel, stride).mT.flatten(-2))
        return x
