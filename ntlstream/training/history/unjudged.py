"""A verdict of "normal" covers only the tags that it was given for.

Whatever else went wrong at that time is left out of training, so that it still alerts next time.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ntlstream.detection.bundle import Bundle
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.residuals import chunks
from ntlstream.detection.features.trailing import runs, widen
from ntlstream.records import Label, Rows
from ntlstream.training.history.latent import SUSPECT

_AROUND = 16  # rows on either side, in which it builds up and fades
_CELLS_AT_ONCE = 100_000


def unjudged(rows: Rows, labels: Sequence[Label], active: Bundle) -> Iterator[Label]:
    """Where other tags stand out to the active model, with the judged ones set aside."""
    rows, baseline = rows.with_tags(active.tags), Baseline.new(len(active.tags))
    vouched = [each for each in labels if each.verdict == "normal"]
    for label in [each for each in vouched if each.tags]:
        start, stop = rows.time.searchsorted([label.start, label.end + 1]).tolist()
        judged = [
            tag for each in vouched if each.meets((label.start, label.end)) for tag in each.tags
        ]
        aside = np.isin(active.tags, judged)
        for first, end in chunks(start, stop, max(_CELLS_AT_ONCE // len(aside), 256)):
            loud = active.ensemble.assess(rows[:end], end - first, baseline, None, aside).evidence
            near = widen(
                widen(loud > SUSPECT, 1, _AROUND, np.logical_or)[::-1], 1, _AROUND, np.logical_or
            )[::-1]
            for column in np.flatnonzero(near.any(0)):
                for span in rows.time[first + runs(near[:, column])].tolist():
                    yield Label(span[0], span[1], "unfit", (active.tags[column],))
