"""The gate: a candidate is replayed beside the active bundle before it may take its place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import poisson

from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.ensemble import LINEAR
from ntlstream.detection.features.trailing import flags, runs, streak
from ntlstream.detection.profile import WARM_UP, WINDOW
from ntlstream.records import Flags, Rows
from ntlstream.times import format_duration
from ntlstream.training.networks.faults import inject
from ntlstream.wording import moment

FAULTS, FAULT_ROWS = 150, 24
FEWER_CAUGHT = 0.1  # of the injected faults; chance alone gives about a third of this
LEAST_OF_ITS_OWN = 0.4  # of what the active bundle caught when it was new, if it is no measure now
MOST_IN_ALARM = 0.05
_CLEARLY = 0.25  # of a stretch


@dataclass(frozen=True)
class Decision:
    promoted: bool
    reason: str


@dataclass(frozen=True)
class Stretch:
    rows: Rows
    judged: Flags  # the other rows only lead up to these


@dataclass(frozen=True)
class Grounds:
    later: Stretch  # time without alerts that the candidate has not learned from
    vouched: Sequence[Stretch]  # that operators have called normal
    incidents: Sequence[Stretch]  # that they have confirmed


class _Replay:
    def __init__(self, bundle: Bundle, config: Config) -> None:
        self.bundle, self._hmm = bundle, bundle.hmm(config)
        # Configured limits are the same for both bundles, so they are left out.
        self._limits = np.full((2, len(bundle.tags)), np.nan)

    def watch(self, rows: Rows, count: int) -> tuple[Flags, Flags]:
        """Which of the last rows lie in an anomalous region, and which have a score."""
        score = self.bundle.score(rows.with_tags(self.bundle.tags), count, self._limits)[0]
        found = np.array(list(self._hmm.regions(np.nan_to_num(score)))).reshape(-1, 2)
        return flags(found.astype(np.int64), count), ~np.isnan(score)

    def share_in_alarm(self, stretch: Stretch) -> float:
        return float(self.watch(stretch.rows, len(stretch.rows))[0][stretch.judged].mean())


def judge(candidate: Bundle, active: Bundle, grounds: Grounds, config: Config) -> Decision:
    new, old = _Replay(candidate, config), _Replay(active, config)
    later = grounds.later
    (loud, scored), (was_loud, was_scored) = (
        each.watch(later.rows, len(later.rows)) for each in (new, old)
    )
    if 2 * scored[later.judged].sum() <= was_scored[later.judged].sum():
        return Decision(
            False,
            "It scores few of the recent rows: they lack its tags. List those in use under tags.",
        )
    relief = [old.share_in_alarm(each) - new.share_in_alarm(each) for each in grounds.vouched]
    if min(relief, default=0) < -_CLEARLY:
        return Decision(False, "It alerts on time that was marked normal, and the active one less.")
    outdated = max(relief, default=0) > _CLEARLY
    checks = [
        _budget(loud, was_loud, later.judged, config),
        _injected(new, old, later, later.judged & scored & ~loud, was_scored & ~was_loud, outdated),
        _incidents(new, old, grounds.incidents),
    ]
    failed = [check for check in checks if not check.promoted]
    return Decision(not failed, " ".join(check.reason for check in failed or checks).strip())


def _budget(loud: Flags, was_loud: Flags, judged: Flags, config: Config) -> Decision:
    """A fault that nobody has labelled shows in both bundles, and is held against neither."""
    span = int(judged.sum()) * config.period
    alerts, had = (int(judged[runs(each)[:, 0]].sum()) for each in (loud, was_loud))
    share, had_share = (float(each[judged].mean()) for each in (loud, was_loud))
    allowed = int(poisson.ppf(0.95, span / config.alerts.budget.interval))
    keeps = alerts <= max(allowed, had) and share <= had_share + MOST_IN_ALARM
    return Decision(
        keeps,
        f"It {'keeps' if keeps else 'breaks'} the budget on {format_duration(span)} of held-out "
        f"time: {alerts} alerts and {share:.0%} in alarm, against {had} and {had_share:.0%}.",
    )


def _injected(
    new: _Replay, old: _Replay, later: Stretch, quiet: Flags, was_quiet: Flags, outdated: bool
) -> Decision:
    """Both get the same faults, sized by the active bundle's idea of the tags."""
    ends, was_ends = (streak(each) >= FAULT_ROWS + WARM_UP for each in (quiet, was_quiet))
    if not ends.any():
        return Decision(False, "It is never quiet for long enough to be tried on injected faults.")
    fair = not outdated and 2 * (ends & was_ends).sum() >= ends.sum()
    rng = np.random.default_rng(0)
    chosen = rng.choice(np.flatnonzero(ends & was_ends if fair else ends), (2, FAULTS))
    sizer = old.bundle if set(old.bundle.tags) <= set(new.bundle.tags) else new.bundle
    caught = np.zeros(2)
    for end, other in chosen.T:
        rows = _faulty(later.rows, end, other, sizer, rng)
        caught += [each.watch(rows, FAULT_ROWS)[0].any() for each in (new, old)]
    share, had = caught / FAULTS
    if fair:
        enough, against = share >= had - FEWER_CAUGHT, f"against {had:.0%}"
    else:
        least = LEAST_OF_ITS_OWN * old.bundle.ensemble.voices[LINEAR].recall
        enough, against = share >= least, f"where {least:.0%} is asked now that the plant differs"
    only = "" if enough else "only "
    return Decision(bool(enough), f"It catches {only}{share:.0%} of injected faults, {against}.")


def _faulty(rows: Rows, end: int, other: int, sizer: Bundle, rng: np.random.Generator) -> Rows:
    window, profile = rows[max(end - WINDOW, 0) : end + 1], sizer.ensemble.profile
    names = tuple(np.array(sizer.tags)[profile.scaler.moving].tolist())
    own, donor = (
        rows[last + 1 - FAULT_ROWS : last + 1].with_tags(names).values / profile.scaler.scale
        for last in (end, other)
    )
    wrong = inject(own[None], donor[None], np.zeros(1, np.int64), profile.views.correlation, rng)[0]
    change = replace(window[-FAULT_ROWS:], tags=names, values=(wrong - own) * profile.scaler.scale)
    values = window.values.copy()
    values[-FAULT_ROWS:] += np.nan_to_num(change.with_tags(window.tags).values)
    return replace(window, values=values)


def _incidents(new: _Replay, old: _Replay, incidents: Sequence[Stretch]) -> Decision:
    known = [each for each in incidents if old.share_in_alarm(each)]
    missed = [each for each in known if not new.share_in_alarm(each)]
    if missed:
        when = moment(missed[0].rows.time[missed[0].judged][0])
        return Decision(
            False,
            f"It misses {len(missed)} of {len(known)} confirmed incidents, such as at {when}.",
        )
    return Decision(True, f"It catches all {len(known)} confirmed incidents." if known else "")
