"""Injected faults. They show the networks what abnormal looks like, and measure every detector."""

import numpy as np

from ntlstream.records import Floats, Ints

# The share of each kind. Most go to a wrong value that looks plausible, which no guard catches.
_KINDS = {"offset": 0.3, "ramp": 0.1, "frozen": 0.1, "noise": 0.15, "replay": 0.25, "stuck": 0.1}
SPACING = 96  # rows: a third of them is enough for the features to calm down between faults
_TOGETHER = 0.3  # the share of faults that hit tags that move together, and so keep their relation


def inject(
    windows: Floats, donors: Floats, onsets: Ints, kinship: Floats, rng: np.random.Generator
) -> Floats:
    """A copy of standardised (windows, rows, tags), each with a fault from its onset on.

    `donors` are normal windows from other times. `kinship` is the tags' correlation.
    """
    count, rows, tags = windows.shape
    lead = rng.integers(tags, size=count)
    together = np.less(rng.random(count), _TOGETHER)
    closeness = np.where(together[:, None], np.abs(kinship[lead]), rng.random((count, tags)))
    closeness[np.arange(count), lead] = 2
    many = np.where(together, rng.integers(2, 6, count), rng.geometric(0.65, count))
    many = np.minimum(many, max(tags // 2, 1))
    width = int(many.max())
    hit = np.argsort(-closeness, 1)[:, None, :width]  # (windows, 1, width)

    own, other = (np.take_along_axis(each, hit, 2) for each in (windows, donors))
    sign = np.sign(np.take_along_axis(kinship[lead][:, None], hit, 2))
    size = np.exp(rng.uniform(np.log(0.3), np.log(6), (count, 1, 1)))
    size = size * sign * rng.choice([-1, 1], (count, 1, 1))
    elapsed = (np.arange(rows) - onsets[:, None])[:, :, None] + 1
    versions = [
        own + size,
        own + size * elapsed / elapsed[:, -1:],
        np.take_along_axis(own, onsets[:, None, None], 1),
        own + size * rng.normal(size=own.shape) / 2,
        other,
        other[:, :1],
    ]
    kind = rng.choice(len(_KINDS), (count, 1, 1), p=list(_KINDS.values()))
    wrong = np.choose(kind, versions)
    active = (elapsed > 0) & (np.arange(width) < many[:, None, None]) & ~np.isnan(own + wrong)
    faulty = windows.copy()
    np.put_along_axis(faulty, hit, np.where(active, wrong, own), 2)
    return faulty


def sprinkle(
    standard: Floats, unit: Floats, kinship: Floats, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """What to add to a run of standardised rows for a fault in every `SPACING` of them.

    Also each fault's first row and the row after its last. Sizes are in each tag's `unit`.
    """
    count = len(standard) // SPACING
    windows = standard[: count * SPACING].reshape(count, SPACING, -1) / unit
    lengths = np.exp(rng.uniform(np.log(3), np.log(SPACING * 2 / 3), count)).astype(np.int64)
    onsets = SPACING - lengths  # so that a ramp reaches its full size
    faulty = inject(windows, rng.permutation(windows)[:, ::-1], onsets, kinship, rng)
    added = np.zeros(standard.shape)
    added[: count * SPACING] = np.nan_to_num(faulty - windows).reshape(-1, len(unit)) * unit
    return added, np.arange(count)[:, None] * SPACING + np.column_stack([onsets, onsets + lengths])
