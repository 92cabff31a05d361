"""The one training loop, and the loss of eq. 4.1 that every model is trained on."""

import math
import time
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ntlstream.models.losses import Losses

LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.05
PREDICTIVE = 1.8  # the weight of LNT's CPC term against its DDCL
_WARM_UP = 0.1


def joint_loss(losses: Losses, labels: Tensor) -> Tensor:
    """Labels run from 0 (normal) to 1 (anomalous); NaN leaves a sample out."""
    normal = losses.normal
    if losses.predictive is not None:  # without it, LNT can collapse (Proposition 7)
        normal = normal + PREDICTIVE * losses.predictive
    known, share = ~labels.isnan(), labels.nan_to_num()
    each = (1 - share) * normal + share * losses.anomalous
    return (each * known).sum() / known.sum().clamp(min=1)


class _AdamW:
    """Torch's own class imports its compiler, which takes as long as a retraining's steps."""

    def __init__(self, model: nn.Module) -> None:
        self._states = [
            (
                each,
                torch.zeros_like(each),
                torch.zeros_like(each),
                each.new_zeros((), dtype=torch.float32),
            )
            for each in model.parameters()
        ]

    def clear(self) -> None:
        for weights, *_ in self._states:
            weights.grad = None

    @torch.no_grad()
    def step(self, rate: float) -> None:
        used = [(own, own.grad, *rest) for own, *rest in self._states if own.grad is not None]
        weights, gradients, means, squares, steps = map(list, zip(*used, strict=True))
        adamw(
            *(weights, gradients, means, squares, [], steps),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=WEIGHT_DECAY,
            eps=1e-8,
            maximize=False,
        )


def fit(
    model: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    seconds: float = math.inf,
    learning_rate: float = LEARNING_RATE,
) -> Iterator[float]:
    """Takes steps on `loss`, and yields the share that is done after each.

    Short of time, the schedule runs faster, so that it still ends with small steps.
    """
    optimiser = _AdamW(model)
    started, step, done = time.monotonic(), 0, 0.0
    while done < 1:
        rate = (done + 1 / steps) / _WARM_UP if done < _WARM_UP else _cosine(done)
        model.train()
        optimiser.clear()
        loss().backward()  # type: ignore[no-untyped-call]
        optimiser.step(learning_rate * min(rate, 1))
        model.eval()
        step += 1
        # The clock has a say only from halfway, so a slow start does not change a seeded run.
        done = min(max(step / steps, 2 * (time.monotonic() - started) / seconds - 1), 1)
        yield done


def _cosine(done: float) -> float:
    return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
