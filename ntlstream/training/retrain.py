"""One round of training: choose the rows, hold back the newest, train, and ask the gate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ntlstream.bundle import Bundle
from ntlstream.config.schema import Config
from ntlstream.detection.profile import WINDOW
from ntlstream.detection.trailing import runs
from ntlstream.records import Flags, Label, Rows, Verdict
from ntlstream.training import gate, suite
from ntlstream.training.gate import Decision, Stretch
from ntlstream.training.history import marked
from ntlstream.training.limits import MIN_ROWS, Read, gather, max_rows

HELD_BACK = 0.15  # of the rows
FEWEST_HELD_BACK, MOST_HELD_BACK = 64, 20_000
PROVEN_ROWS = 5_000  # history this long is enough, however long the active bundle's was
_STRETCHES, _STRETCH_ROWS = 20, 2_000  # of each verdict, the newest are replayed


@dataclass(frozen=True)
class Past:
    """The plant's own recorded history."""

    read: Read
    tags: tuple[str, ...]
    first: int
    last: int
    labels: Sequence[Label]

    def sample(self, config: Config) -> Rows:
        start = max(self.first, self.last - config.training_window)
        rows = gather(self.read, start, self.last, config.period, len(self.tags), self.labels)
        return rows.with_tags(self.tags)


def retrain(
    config: Config,
    active: Bundle | None,
    past: Past,
    recorded: Rows | None = None,
    progress: suite.Progress = suite.quietly,
) -> tuple[Bundle, Decision]:
    """Trains on the `recorded` rows if there are any, and otherwise on the past."""
    rows = past.sample(config) if recorded is None else recorded
    if active is None:
        return suite.train(rows, config, progress, past.labels), Decision(
            True, "There was no working model."
        )

    # The plant as it runs now is the best test, also of a model that was trained on a file.
    recent = past.read(past.last - _most_held_back(past.tags) * config.period, past.last)
    own = recorded is None or _unlabelled(recent, past.labels).sum() < FEWEST_HELD_BACK
    later = _newest(rows if own else recent, past.labels, config, all_of_it=not own)
    withheld = [Label(a, b, "unfit") for a, b in later.rows.time[runs(later.judged)].tolist()]
    labels = [*past.labels, *withheld]
    if (_has_readings(rows) & ~marked(rows, labels, "fault", "suspect", "unfit")).sum() < MIN_ROWS:
        labels = list(past.labels)  # too short to spare any; it is tried on rows that it has seen
    candidate = suite.train(rows, config, progress, labels)

    progress("trying it beside the active model", 1)
    vouched, incidents = (_stretches(past, each, config.period) for each in ("normal", "fault"))
    decision = gate.judge(candidate, active, gate.Grounds(later, vouched, incidents), config)
    needed = min(active.origin.rows // 2, PROVEN_ROWS, config.training_window // config.period // 2)
    if decision.promoted and recorded is None and not vouched and candidate.origin.rows < needed:
        reason = (
            f"It has seen {candidate.origin.rows:,} rows and the active model "
            f"{active.origin.rows:,}. It takes {needed:,} to replace that."
        )
        return candidate, Decision(False, reason)
    return candidate, decision


def _most_held_back(tags: Sequence[str]) -> int:
    return min(MOST_HELD_BACK, max_rows(len(tags)) // 10)


def _has_readings(rows: Rows) -> Flags:
    return np.asarray(~np.all(np.isnan(rows.values), axis=1))


def _unlabelled(rows: Rows, labels: Sequence[Label]) -> Flags:
    return _has_readings(rows) & ~marked(rows, labels, "fault", "normal", "suspect", "unfit")


def _newest(rows: Rows, labels: Sequence[Label], config: Config, *, all_of_it: bool) -> Stretch:
    """Little enough that a retraining still learns most of what is new since the last one."""
    free = _unlabelled(rows, labels)
    if free.sum() < FEWEST_HELD_BACK:
        free = _has_readings(rows) & ~marked(rows, labels, "fault", "suspect", "unfit")
    count = free.sum() if all_of_it else HELD_BACK * free.sum()
    if config.training.retrain_every and not all_of_it:
        count = min(count, config.training.retrain_every / config.period / 4)
    chosen = np.flatnonzero(free)[
        -int(np.clip(count, FEWEST_HELD_BACK, _most_held_back(rows.tags))) :
    ]
    judged = np.zeros(len(rows), bool)
    judged[chosen] = True
    part = slice(max(chosen[0] - WINDOW, 0), chosen[-1] + 1) if len(chosen) else slice(0)
    return Stretch(rows[part], judged[part])


def _stretches(past: Past, verdict: Verdict, period: int) -> list[Stretch]:
    found = []
    for label in [each for each in past.labels if each.verdict == verdict][-_STRETCHES:]:
        rows = past.read(
            label.start - WINDOW * period, min(label.end, label.start + _STRETCH_ROWS * period)
        )
        judged = (rows.time >= label.start) & marked(rows, past.labels, verdict)
        if judged.any():
            found.append(Stretch(rows, judged))
    return found
