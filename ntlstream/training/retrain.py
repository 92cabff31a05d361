"""One round of training: choose the rows, hold back the newest, train, and ask the gate."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.budget import steadying
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.features.trailing import runs
from ntlstream.detection.profile import WINDOW
from ntlstream.records import Flags, Label, Rows, Verdict
from ntlstream.training import gate, suite
from ntlstream.training.gate import Decision, JudgedRows
from ntlstream.training.history import repeats
from ntlstream.training.history.labels import surroundings
from ntlstream.training.history.latent import SUSPECT
from ntlstream.training.history.past import Past
from ntlstream.training.history.prepared import marked
from ntlstream.training.history.sampling import joined, rare_spans_among, with_breaks
from ntlstream.training.limits import MIN_ROWS, max_rows

HELD_BACK = 0.15  # of the rows: they are the newest, so the candidate can spare few
# The gate needs a quiet run to inject faults into, and more rows only make its replay slower.
FEWEST_HELD_BACK, MOST_HELD_BACK = 64, 20_000
# Of each verdict only the newest stretches are replayed, so the gate does not slow over the years.
_STRETCHES, _STRETCH_ROWS = 20, 2_000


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
        first = suite.train(rows, config, progress, past.labels)
        return first, Decision(True, "There was no working model.")

    # The plant as it runs now is the best test, also of a model that was trained on a file.
    recent = past.read(past.last - _most_held_back(past.tags) * config.period, past.last)
    own = recorded is None or _unlabelled(recent, past.labels).sum() < FEWEST_HELD_BACK
    later = _newest(rows if own else recent, past.labels, config, all_of_it=not own)
    withheld = [Label(a, b, "unfit") for a, b in later.rows.time[runs(later.judged)].tolist()]
    labels = list(past.labels)
    if recorded is None:
        rows, remembered = _with_memory(rows, active, config.period)
        labels = remembered + surroundings(labels, rows, config.period) + labels
    spare = rows.has_reading & ~marked(rows, labels + withheld, "fault", "suspect", "unfit")
    # With too few rows to spare any, it is tried on rows that it has seen.
    candidate = suite.train(
        rows, config, progress, labels + withheld * int(spare.sum() >= MIN_ROWS)
    )
    if recorded is None:
        passed = (candidate.origin.end - active.origin.end) / config.alerts.budget.interval
        raised = steadying(active.hmm(config), candidate.hmm(config), passed)
        candidate = replace(candidate, origin=replace(candidate.origin, raised=raised))

    progress("trying it beside the active model", 1)
    vouched, incidents = (_stretches(past, each, config.period) for each in ("normal", "fault"))
    return candidate, gate.judge(
        candidate, active, gate.TestData(later, vouched, incidents), config
    )


def _with_memory(rows: Rows, active: Bundle, period: int) -> tuple[Rows, list[Label]]:
    """What is rare among the remembered rows passed for normal before, and is not doubted anew.

    Where the active bundle is calm about it, the next is to be so too. What still stands out may be
    a fault that slipped by, and must blunt nothing.
    """
    memory = active.memory.with_tags(rows.tags)
    slow = list(compress(active.tags, active.ensemble.profile.kinds.usually_held))
    rows = repeats.marked_as_held(joined(rows, memory), np.isin(rows.tags, slow))
    spans = rare_spans_among(rows, memory, period)
    replayed = with_breaks(active.memory, period)
    loud = replayed.time[active.score(replayed) >= SUSPECT]
    return rows, [
        Label(first, last, "familiar" if ((first <= loud) & (loud <= last)).any() else "normal")
        for first, last in spans
    ]


def _most_held_back(tags: Sequence[str]) -> int:
    return min(MOST_HELD_BACK, max_rows(len(tags)) // 16)


def _unlabelled(rows: Rows, labels: Sequence[Label]) -> Flags:
    return rows.has_reading & ~marked(rows, labels, "fault", "normal", "suspect", "unfit")


def _newest(rows: Rows, labels: Sequence[Label], config: Config, *, all_of_it: bool) -> JudgedRows:
    """Little enough that a retraining still learns most of what is new since the last one."""
    free = _unlabelled(rows, labels)
    if free.sum() < FEWEST_HELD_BACK:
        free = rows.has_reading & ~marked(rows, labels, "fault", "suspect", "unfit")
    count = free.sum() if all_of_it else HELD_BACK * free.sum()
    if config.training.retrain_every and not all_of_it:
        count = min(count, config.training.retrain_every / config.period / 4)
    count = int(np.clip(count, FEWEST_HELD_BACK, _most_held_back(rows.tags)))
    chosen = np.flatnonzero(free)[-count:]
    part = rows[max(chosen[0] - WINDOW, 0) : chosen[-1] + 1] if len(chosen) else rows[:0]
    part = with_breaks(part, config.period)
    return JudgedRows(part, np.isin(part.time, rows.time[chosen]))


def _stretches(past: Past, verdict: Verdict, period: int) -> list[JudgedRows]:
    found = []
    for label in [each for each in past.labels if each.verdict == verdict][-_STRETCHES:]:
        end = min(label.end, label.start + _STRETCH_ROWS * period)
        rows = past.read(label.start - WINDOW * period, end)
        judged = (rows.time >= label.start) & marked(rows, past.labels, verdict)
        if judged.any():
            found.append(JudgedRows(rows, judged))
    return found
