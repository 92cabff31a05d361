"""LNT at the thesis's sizes for SWaT, beside its equations worked through term by term.

Both use the same weights and the same encoder, and must give the same numbers.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as fn

from ntlstream.models.fit import joint_loss
from ntlstream.models.lnt import Lnt
from ntlstream.models.losses import Losses
from ntlstream.models.sizes import TEMPERATURE, THESIS_SWAT
from tools.benchmarks.speed.bench import Bench

TAGS, ROWS = 50, 10_000
WINDOWS, STEPS = 4, 1024  # of a training batch; STEPS come after each window's lead


def term_by_term(model: Lnt, x: Tensor) -> Losses:
    """Eq. 3.2 to 3.5 and 4.8. Each view is made only once, and all steps go together."""
    z, predictions = model.encode(x)
    views = []
    for mask in range(model.sizes.views):
        hidden = z
        for depth, weight in enumerate(model.masks.weights):
            hidden = (hidden.relu() if depth else hidden) @ weight[mask]
        views.append(hidden.sigmoid() * z)

    def h(a: Tensor, b: Tensor) -> Tensor:
        return (fn.cosine_similarity(a, b, -1) / TEMPERATURE).exp()

    normal = anomalous = predictive = torch.zeros(z.shape[:2])
    for prediction in predictions.unbind(2):
        for view in views:
            positive = h(view, prediction)
            negatives = sum(h(view, other) for other in views if other is not view)
            normal = normal - (positive / (positive + negatives)).log()
            anomalous = anomalous - (negatives / (positive + negatives)).log()
        if model.training:
            logits = torch.einsum("btw,ntw->tbn", prediction, z).log_softmax(-1)
            predictive = predictive - logits.diagonal(dim1=1, dim2=2).T / model.sizes.horizons
    return Losses(normal, anomalous, z, predictive if model.training else None)


def against_the_equations(bench: Bench) -> Iterator[str]:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, lead = Lnt(TAGS, THESIS_SWAT).eval(), THESIS_SWAT.lead
    rows = torch.randn(1, lead + ROWS, TAGS)
    with torch.no_grad():
        yield _pair(
            f"scoring {ROWS:,} rows",
            lambda: model(rows).normal,
            lambda: term_by_term(model, rows).normal,
        )

    batch, labels = torch.randn(WINDOWS, lead + STEPS, TAGS), torch.rand(WINDOWS, STEPS) / 2
    optimiser = torch.optim.AdamW(model.train().parameters(), lr=0, fused=True)

    def step(losses: Callable[[Tensor], Losses]) -> Tensor:
        optimiser.zero_grad()
        joint_loss(losses(batch), labels).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        return torch.stack(
            [each.grad.norm() for each in model.parameters() if each.grad is not None]
        )

    yield _pair(
        f"a training step on {WINDOWS * STEPS:,} rows",
        lambda: step(model),
        lambda: step(lambda x: term_by_term(model, x)),
    )


def _pair(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> str:
    seconds, results = [], []
    for work in (ours, theirs):
        results.append(np.asarray(work()))
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    np.testing.assert_allclose(results[0], results[1], rtol=1e-3)
    return (
        f"{name}: {seconds[0]:.2f} against {seconds[1]:.2f} s, {seconds[1] / seconds[0]:.1f} times"
    )
