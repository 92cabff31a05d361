"""Trains every network of the suite on the same batches, with latent outlier exposure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ntlstream.detection.detectors.neural.network import SPAN
from ntlstream.models.fit import fit, joint_loss
from ntlstream.records import Flags, Ints
from ntlstream.training.history.prepared import History
from ntlstream.training.networks.examples import Examples
from ntlstream.training.networks.members import Member

BATCH = 40  # normal windows; each has a twin with an injected fault
EXTRA = 8  # windows with latent labels, and as many with people's verdicts
RELABEL_AT = (0.4, 0.7)
LATENT_LABEL = {"loe-hard": 1.0, "loe-soft": 0.5}
VERDICT_WEIGHT = 0.25


def steps_for(rows: int) -> int:
    return min(max(round(6 * rows**0.5), 120), 900)


@dataclass
class Course:
    """What the networks learn from. `latent` changes as they learn."""

    examples: Examples
    history: History
    taught: Flags  # the rest is held out
    latent: Flags
    latent_label: float | None  # None: rows with a latent label are only left out
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.assign(self.latent)

    def assign(self, latent: Flags) -> None:
        history = self.history
        self.latent = latent
        self._normal = self.examples.ends(history.usable & self.taught & ~history.fault & ~latent)
        within = self.examples.ends(history.usable)
        exposed = self.latent_label is not None
        self._doubted = within[latent[within] & exposed]
        self._judged = within[(history.fault & exposed | history.normal & self.taught)[within]]
        self._labels = np.where(latent, self.latent_label or np.nan, 0).astype(np.float32)
        self._labels[history.fault] = 1

    def loss(self, members: list[Member], device: str) -> Tensor:
        """Eq. 4.10: the mean over windows with a verdict, and the mean over all the others."""
        doubted, judged = self._draw(self._doubted, EXTRA), self._draw(self._judged, EXTRA)
        others = np.concatenate([doubted, judged])
        inputs, injected = self.examples.batch(self._draw(self._normal, BATCH), others, self.rng)
        real = self._labels[others[:, None] + np.arange(1 - SPAN, 1)]
        labels = torch.from_numpy(np.concatenate([np.zeros_like(injected), injected, real]))
        windows, labels = torch.from_numpy(inputs).to(device), labels.to(device)
        total = torch.zeros((), device=device)
        for member in members:
            losses, own = member.lesson(windows, labels)
            has_verdict = torch.arange(len(own), device=device) >= len(own) // len(windows) * (
                len(windows) - len(judged)
            )
            total = total + joint_loss(losses, own.masked_fill(has_verdict, torch.nan))
            if len(judged):
                verdicts = joint_loss(losses, own.masked_fill(~has_verdict, torch.nan))
                total = total + VERDICT_WEIGHT * verdicts
        return total

    def _draw(self, ends: Ints, count: int) -> Ints:
        return self.rng.choice(ends, count) if len(ends) else ends


def teach(
    members: list[Member],
    course: Course,
    relabel: Callable[[], Flags],
    steps: int,
    seconds: float,
    device: str,
) -> Iterator[float]:
    """Alternates between the networks' weights and the latent labels (thesis, algorithm 2)."""
    suite = torch.nn.ModuleList(members).to(device)
    due = list(RELABEL_AT)
    for done in fit(suite, lambda: course.loss(members, device), steps, seconds):
        if due and done >= due[0]:
            due.pop(0)
            course.assign(relabel())
        yield done
