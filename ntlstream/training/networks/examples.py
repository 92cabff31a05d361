"""The samples that the networks learn from: the history as it was, and with injected faults."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.detector import pooled
from ntlstream.detection.detectors import neural
from ntlstream.detection.detectors.linear import Linear
from ntlstream.detection.features.residuals import BALANCE, RECENT
from ntlstream.detection.profile import WINDOW, Features, Profile
from ntlstream.records import Flags, Floats, Ints, Singles
from ntlstream.training.history.replay import Replay, parts
from ntlstream.training.networks.faults import SPACING, sprinkle

_MOST_SAMPLES = 60_000  # of the history: about as many as the longest training draws
# A sample is drawn in proportion to its linear odds to this power, since rare ones teach most.
_HARD = 0.5
_FAULTS = 1_200  # at most: each takes a window of features, which costs time
_FEWEST_FAULTS = 200
_FAULTS_AT_ONCE = 24  # in one run, so that the runs are many and lie all over the history
_FAULT_SIZE = 5  # times a residual's size, so that faults run from 1.5 to 30 times it
_MATERIAL = 2.5  # an injected fault that moves no feature of a tag this far gets no label


@dataclass(frozen=True)
class Examples:
    inputs: Singles
    rows: Ints  # of the history
    tags: Ints
    linear: Singles  # that detector's evidence

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Flags | Ints) -> Self:
        return type(self)(*(each[which] for each in vars(self).values()))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))


@dataclass(frozen=True)
class Injected:
    """A run of history, as it was and with faults."""

    first: int
    clean: Features
    faulty: Features
    wrong: Flags  # (rows, tags): where a fault is material


def of_history(
    replay: Replay, neighbours: Ints, rng: np.random.Generator
) -> tuple[Examples, Floats, Floats]:
    """A sample of the tags that stir, how much each counts, and every row's linear score."""
    spans, chosen, weights, raw = list(parts(replay.rows)), [], [], []
    for first, end in spans:
        features = replay.features(first, end)
        evidence, (rows, tags) = Linear().evidence(features), neural.stirring(features)
        # Priority sampling: what is sure to be kept keeps its weight, and the rest share one.
        weight = np.exp(_HARD * evidence[rows, tags], dtype=np.float64)
        priority = weight / (1 - rng.random(len(rows)))
        kept, dropped = np.split(np.argsort(-priority), [_MOST_SAMPLES // len(spans) + 1])
        weights.append(np.maximum(weight[kept], priority[dropped].max(initial=0)))
        chosen.append(_samples(features, first, neighbours, rows[kept], tags[kept], evidence))
        raw.append(pooled(evidence))
    return Examples.concat(chosen), np.concatenate(weights), np.concatenate(raw)


def of_faults(run: Injected, neighbours: Ints) -> Examples:
    rows, tags = neural.stirring(run.faulty)
    wrong, evidence = run.wrong[rows, tags], Linear().evidence(run.faulty)
    return _samples(run.faulty, run.first, neighbours, rows[wrong], tags[wrong], evidence)


def injected(
    replay: Replay, normal: Flags, rng: np.random.Generator, share: float = 1
) -> Iterator[Injected]:
    """Runs from all over the history, each with faults in its normal rows."""
    profile, tags = replay.profile, len(replay.rows.tags)
    count = min(_FAULTS_AT_ONCE, max(2000 // tags, 2), len(normal) // SPACING - 1)
    faults = min(_FAULTS, max(int(normal.sum()) // 4, _FEWEST_FAULTS), 100_000 // tags + 100)
    faults = max(int(share * faults), min(faults, _FEWEST_FAULTS))
    for middle in rng.choice(np.flatnonzero(normal), -(-faults // count)).tolist():
        first = min(max(middle - count * SPACING // 2, 0), len(normal) - count * SPACING)
        end = first + count * SPACING
        clean = replay.features(first, end)
        before = profile.scaler.standardise(clean.signal)
        added = sprinkle(
            before[first - end :], fault_unit(profile), profile.residuals.correlation, rng
        )[0]
        added *= profile.kinds.watched
        after, rows = before.copy(), replay.rows[:end][first - end - WINDOW :]
        after[first - end :] += added
        # Relations fit their own rows better than new ones, so only the fault's effect is taken.
        residuals = clean.residuals + profile.residuals(after, len(clean.residuals))
        residuals -= profile.residuals(before, len(residuals))
        faulty = profile.features(rows, end - first, clean.baseline, None, residuals)
        material = np.abs(faulty.z - clean.z)[first - end :].max((1, 2)) > _MATERIAL
        yield Injected(first, clean, faulty, material & (added != 0) & normal[first:end, None])


def fault_unit(profile: Profile) -> Floats:
    """For each tag, in deviations."""
    sizes = profile.sizes.unit * profile.sizes.size[0]
    return np.asarray(_FAULT_SIZE * np.minimum(sizes[BALANCE], sizes[RECENT]), np.float64)


def _samples(
    features: Features, first: int, neighbours: Ints, rows: Ints, tags: Ints, linear: Singles
) -> Examples:
    inputs = neural.samples(features, neighbours, rows, tags)
    return Examples(inputs, first + rows, tags, linear[rows, tags])
