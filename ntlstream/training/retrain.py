"""One round of training: choose the rows, hold back the newest, train, and ask the gate."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.budget import steadying
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.features.running import while_running, with_stops
from ntlstream.detection.features.trailing import runs
from ntlstream.detection.profile import WINDOW
from ntlstream.errors import UserError
from ntlstream.records import Flags, Label, Rows
from ntlstream.training import gate, suite, warm
from ntlstream.training.gate import Decision
from ntlstream.training.gate.data import JudgedRows, TestData
from ntlstream.training.history import repeats
from ntlstream.training.history.labels import surroundings
from ntlstream.training.history.latent import SUSPECT
from ntlstream.training.history.past import Past
from ntlstream.training.history.prepared import marked, usable_values
from ntlstream.training.history.sampling import joined, rare_spans_among, reader, with_breaks
from ntlstream.training.history.told import Told
from ntlstream.training.history.unjudged import unjudged
from ntlstream.training.limits import MIN_ROWS, max_rows

HELD_BACK = 0.15  # of the rows: they are the newest, so the candidate can spare few
# The gate needs a quiet run to inject faults into, and more rows only make its replay slower.
FEWEST_HELD_BACK, MOST_HELD_BACK = 64, 20_000


def retrain(
    config: Config,
    active: Bundle | None,
    past: Past,
    recorded: Rows | None = None,
    progress: suite.Progress = suite.quietly,
    told: Told | None = None,
) -> tuple[Bundle, Decision]:
    """Trains afresh on the `recorded` rows if there are any, and else goes on from the past.

    If a warm round fails or is refused, the networks are trained from nothing after all.
    """
    told = told or Told()
    if active and recorded is None:
        told = told.after(active.origin)
        if warm.can_go_on(active, config, past.tags, told, told.among(past.labels)):
            with suppress(UserError):
                candidate, decision = _round(
                    config, active, past, None, progress, told, going_on=True
                )
                if decision.promoted:
                    return candidate, replace(
                        decision, reason=f"It goes on from {active.version}. {decision.reason}"
                    )
    return _round(config, active, past, recorded, progress, told, going_on=False)


def _round(
    config: Config,
    active: Bundle | None,
    past: Past,
    recorded: Rows | None,
    progress: suite.Progress,
    told: Told,
    *,
    going_on: bool,
) -> tuple[Bundle, Decision]:
    earlier = active if recorded is None else None
    # Asked for now, a span may reach back beyond the training window.
    until = told.until or past.last
    span = told.since or until - config.training_window, until
    said, rows = told.among(past.labels), recorded
    if rows is None:
        known = (earlier.origin.start, earlier.origin.end) if earlier and going_on else None
        rows = replace(past, labels=said).sample(config, span, known)
    rows = told.kept(with_stops(rows, config))
    if active is None:
        first = suite.train(rows, config, progress, said)
        return told.noted(first, said), Decision(True, "There was no working model.")

    labels, remembered = [*said, *unjudged(rows, said, active)], list[Label]()
    later = _later(rows, past, labels, config, fresh=recorded is not None)
    withheld = [Label(a, b, "unfit") for a, b in later.rows.time[runs(later.judged)].tolist()]
    if earlier:
        rows, remembered = _with_memory(rows, earlier, config.period)
        remembered += surroundings(labels, rows, config.period)
    running = while_running(rows).has_reading
    spare = running & ~marked(rows, remembered + labels + withheld, "fault", "suspect", "unfit")
    # With too few rows to spare any, it is tried on rows that it has seen.
    withheld *= int(spare.sum() >= MIN_ROWS)
    candidate = suite.train(
        rows, config, progress, remembered + labels, earlier, withheld, going_on=going_on
    )
    candidate = told.noted(candidate, said)
    if earlier:
        candidate = _steadied(candidate, earlier, config)

    progress("trying it beside the active model", 1)

    def read(start: int, end: int) -> Rows:
        both = joined(past.rows(config, start, end), reader(rows)(start, end))
        return usable_values(both, config, labels)

    data = TestData.of(later, read, labels, config, active.origin)
    return candidate, gate.judge(candidate, active, data, config)


def _steadied(candidate: Bundle, earlier: Bundle, config: Config) -> Bundle:
    then, now = earlier.origin, candidate.origin
    if warm.has_learned_a_fault(then, now.confirmed):
        return candidate
    passed = (now.end - then.end) / config.alerts.budget.interval
    raised = steadying(earlier.hmm(config), candidate.hmm(config), passed)
    return replace(candidate, origin=replace(now, raised=raised)) if raised else candidate


def _later(
    rows: Rows, past: Past, labels: Sequence[Label], config: Config, *, fresh: bool
) -> JudgedRows:
    """The plant as it runs now is the best test, also of a model that was trained on older rows."""
    if fresh and past.tags and len(rows):
        recent = past.rows(
            config, past.last - _most_held_back(past.tags) * config.period, past.last
        )
        recent = usable_values(recent[recent.time > rows.time[-1]], config, labels)
        if _unlabelled(recent, labels).sum() >= FEWEST_HELD_BACK:
            return _newest(recent, labels, config, all_of_it=True)
    return _newest(usable_values(rows, config, labels), labels, config, all_of_it=False)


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
