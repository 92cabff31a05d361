"""What both training and scoring must know of the models, without torch."""

import math
from dataclasses import dataclass

TEMPERATURE = 0.1


@dataclass(frozen=True)
class Sizes:
    kernels: tuple[int, ...] = (1, 2)
    strides: tuple[int, ...] = (1, 1)
    channels: int = 96
    embedding: int = 48
    context: int = 32
    memory: int = 3  # embeddings that the GRU reads, starting from zero
    horizons: int = 3  # J
    views: int = 6  # K
    mask_layers: tuple[int, ...] = (16,)

    @property
    def hop(self) -> int:
        """Rows between the embeddings that the GRU reads."""
        return math.prod(self.strides)

    @property
    def dilations(self) -> list[int]:
        return [math.prod(self.strides[:layer]) for layer in range(len(self.strides))]

    @property
    def field(self) -> int:
        """Rows before a step that its embedding depends on."""
        return sum((k - 1) * d for k, d in zip(self.kernels, self.dilations, strict=True))

    @property
    def lead(self) -> int:
        """Rows before a step that its score depends on."""
        return self.field + (self.memory - 1 + self.horizons) * self.hop


PLANT = Sizes()
# The thesis's hop of 10 ms at 16 kHz. A wide first kernel learns sooner than many layers do.
SOUND = Sizes(
    kernels=(80, 4, 4),
    strides=(40, 2, 2),
    channels=64,
    embedding=32,
    memory=4,
    horizons=4,
    views=12,
)
THESIS_SWAT = Sizes(
    kernels=(3, 3, 4, 2),
    strides=(3, 3, 4, 2),
    channels=128,
    embedding=128,
    horizons=12,
    views=12,
    mask_layers=(24, 24),
)
