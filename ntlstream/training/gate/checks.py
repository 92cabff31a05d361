"""What a candidate must do as well as the active bundle."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import compress, count

import numpy as np
from scipy.special import pdtr

from ntlstream.config.calculated import angle_parts, derived_tags, resting_on
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.ensemble import LINEAR
from ntlstream.detection.features.kinds import Kind
from ntlstream.detection.features.trailing import flags, runs, streak
from ntlstream.detection.profile import WINDOW
from ntlstream.records import Flags, Ints, Rows
from ntlstream.times import format_duration
from ntlstream.training.gate.blind_tags import blind_tags
from ntlstream.training.gate.data import JudgedRows, TestData
from ntlstream.training.networks.examples import fault_unit
from ntlstream.training.networks.faults import SPACING, sprinkle
from ntlstream.wording import some, zoned

FAULTS = 150  # injected; enough that chance moves the share caught by only a few points
_FAULT_ROWS = 32  # that must be quiet where one is injected, so that an alarm there is its own
_IN_A_RUN = 10  # faults, so that the runs are many and lie all over the held-out time
FEWER_CAUGHT = 0.1  # of the injected faults; chance alone gives about a third of this
# Of what the active bundle caught when it was new, if it is no measure now. The bar is low, since
# those faults were others, and the alternative is a model that no longer fits the plant.
LEAST_OF_ITS_OWN = 0.4
MOST_IN_ALARM = 0.05  # more of the time than the active one: a count misses one endless alert
_FEWEST_FAINT = 4  # recent warnings; of fewer, chance may decide half
_CLEARLY = 0.25  # of a stretch; a smaller difference may only be where an alert starts and ends


@dataclass(frozen=True)
class Decision:
    promoted: bool
    reason: str


class _Replay:
    """Configured limits are the same for both bundles, so they are left out."""

    def __init__(self, bundle: Bundle, config: Config, without: Collection[str] = ()) -> None:
        self._without = list(without)
        self.bundle, self.hmm, self.zone = bundle, bundle.hmm(config), config.zone

    def watch(self, rows: Rows) -> tuple[Flags, Flags]:
        """Which rows lie in an anomalous region, and which have a score."""
        if self._without:
            rows = replace(
                rows, values=np.where(np.isin(rows.tags, self._without), np.nan, rows.values)
            )
        score = self.bundle.score(rows)
        found = np.array(list(self.hmm.regions(np.nan_to_num(score))), np.int64).reshape(-1, 2)
        return flags(found, len(rows)), ~np.isnan(score)

    def share_in_alarm(self, stretch: JudgedRows) -> float:
        return float(self.watch(stretch.rows)[0][stretch.judged].mean())


def judge(candidate: Bundle, active: Bundle, data: TestData, config: Config) -> Decision:
    redefined = active.redefined(config)
    if refusal := lost_tags(
        candidate, [tag for tag in _learned(active) if tag not in redefined], config
    ):
        return refusal
    new, old = (
        _Replay(candidate, config),
        _Replay(active, config, _rethought(candidate, active, config)),
    )
    later = data.later
    if later.judged.sum() < _FAULT_ROWS:
        return Decision(False, "Recent time lies under alerts, so too little is left to try it on.")
    (loud, scored), (was_loud, was_scored) = (each.watch(later.rows) for each in (new, old))
    if 2 * scored[later.judged].sum() <= was_scored[later.judged].sum():
        return Decision(
            False,
            "It scores few of the recent rows: they lack its tags. Use --drop on those now gone.",
        )
    relief = [old.share_in_alarm(each) - new.share_in_alarm(each) for each in data.vouched]
    if min(relief, default=0) < -_CLEARLY:
        return Decision(False, "It alerts on time that was marked normal, and the active one less.")
    outdated = max(relief, default=0) > _CLEARLY
    quiet, was_quiet = later.judged & scored & ~loud, was_scored & ~was_loud
    checks = [_budget(loud, was_loud, later.judged, config)]
    if data.misled:  # what it alerts on, and the active one does not, may well be that fault
        checks = [
            Decision(True, "The active model had learned a verdict that has been taken back.")
        ]
    if not data.misled or (_calm(later.rows, quiet) >= _FAULT_ROWS).any():
        checks.append(_injected(new, old, later.rows, quiet, was_quiet, outdated))
    checks += [
        _every_tag(new, old, later.rows, quiet & was_quiet, data.excused, config),
        _incidents(new, old, data.incidents),
        _recent(new, old, data.clear, data.faint),
    ]
    failed = [check for check in checks if not check.promoted]
    return Decision(not failed, " ".join(filter(None, (each.reason for each in failed or checks))))


def _learned(bundle: Bundle) -> dict[str, None]:
    """Its tags, but for those that had too few readings."""
    return dict.fromkeys(compress(bundle.tags, ~bundle.ensemble.profile.kinds.are(Kind.UNREAD)))


def lost_tags(candidate: Bundle, watched: Sequence[str], config: Config) -> Decision | None:
    """Refuses it if it would stop watching a tag that nobody has named for that."""
    kept = {
        *_learned(candidate),
        *resting_on([*candidate.origin.dropped, *config.not_tags], config),
    }
    kept.update(angle_parts(config).values())  # their parts stand in for them
    wanted = {*config.chosen_tags, *derived_tags(config)} if config.chosen_tags else set(watched)
    if not (lost := [tag for tag in watched if tag in wanted and tag not in kept]):
        return None
    return Decision(
        False,
        f"It would leave {len(lost)} of the tags unwatched, as its history lacks them: "
        f"{some(lost)}. Train on data that has them, or name each after --drop.",
    )


def _rethought(candidate: Bundle, active: Bundle, config: Config) -> set[str]:
    """The tags that the engineer no longer wants judged as the active bundle does."""
    new, old = (
        dict(zip(each.tags, zip(kinds.judged, kinds.turn, strict=True), strict=True))
        for each in (candidate, active)
        for kinds in [each.ensemble.profile.kinds]
    )
    return active.redefined(config) | {tag for tag in old if new.get(tag) != old[tag]}


def _budget(loud: Flags, was_loud: Flags, judged: Flags, config: Config) -> Decision:
    """A fault that nobody has labelled shows in both bundles, and is held against neither."""
    span = int(judged.sum()) * config.period
    alerts, had = (int(judged[runs(each)[:, 0]].sum()) for each in (loud, was_loud))
    share, had_share = (float(each[judged].mean()) for each in (loud, was_loud))
    due = span / config.alerts.budget.interval
    allowed = next(
        each for each in count(int(due)) if pdtr(each, due) >= 0.95
    )  # Poisson's quantile
    keeps = alerts <= max(allowed, had) and share <= had_share + MOST_IN_ALARM
    return Decision(
        keeps,
        f"It {'keeps' if keeps else 'breaks'} the budget on {format_duration(span)} of held-out "
        f"time: {alerts} alerts and {share:.0%} in alarm, against {had} and {had_share:.0%}.",
    )


def _calm(rows: Rows, quiet: Flags) -> Ints:
    """How long it has been quiet, at each quiet row. A stop does not break that."""
    return np.asarray(streak(quiet | rows.is_stopped.all(1)) * quiet)


def _injected(
    new: _Replay, old: _Replay, rows: Rows, quiet: Flags, was_quiet: Flags, outdated: bool
) -> Decision:
    """Both get the same faults, sized by the active bundle's idea of the tags."""
    fair = not outdated and 2 * (quiet & was_quiet).sum() >= quiet.sum()
    quiet = quiet & was_quiet if fair else quiet
    calm = _calm(rows, quiet)
    if not (calm[SPACING:] >= _FAULT_ROWS).any():
        return Decision(False, "It is never quiet for long enough to be tried on injected faults.")
    sizer = old.bundle if set(old.bundle.tags) <= set(new.bundle.tags) else new.bundle
    caught: list[list[np.bool_]] = []
    for end, faulty, spans in _with_faults(rows, calm, sizer):
        louds = [each.watch(faulty)[0] & quiet[end - len(faulty) : end] for each in (new, old)]
        spans = spans[[quiet[end - len(faulty) : end][first:stop].any() for first, stop in spans]]
        caught += [[loud[first:stop].any() for loud in louds] for first, stop in spans]
        if len(caught) >= FAULTS:
            break
    share, had = np.mean(caught, 0)
    if fair:
        enough, against = share >= had - FEWER_CAUGHT, f"against {had:.0%}"
    else:
        least = LEAST_OF_ITS_OWN * old.bundle.origin.recall[LINEAR]
        enough, against = share >= least, f"where {least:.0%} is asked now that the plant differs"
    only = "" if enough else "only "
    return Decision(bool(enough), f"It catches {only}{share:.0%} of injected faults, {against}.")


def _with_faults(rows: Rows, calm: Ints, sizer: Bundle) -> Iterator[tuple[int, Rows, Ints]]:
    """Runs of quiet time with faults: where each ends, its rows, and its faults' spans in those.

    Each keeps the rows that lead up to it, since a seam would look like a leap of the plant.
    """
    rng, profile = np.random.default_rng(0), sizer.ensemble.profile
    ends = SPACING + 1 + np.flatnonzero(calm[SPACING:] >= _FAULT_ROWS)
    while True:
        end = int(rng.choice(ends))
        length = SPACING * min(max(calm[end - 1] // SPACING, 1), _IN_A_RUN)
        run = rows[:end][-length - WINDOW :]
        standard = profile.scaler.standardise(run[-length:].with_tags(sizer.tags).values)
        added, spans = sprinkle(standard, fault_unit(profile), profile.residuals.correlation, rng)
        added *= profile.scaler.unit * (profile.kinds.judged & ~profile.kinds.counting)
        values = run.values.copy()
        values[-length:] += np.nan_to_num(
            Rows(run.time[-length:], sizer.tags, added).with_tags(run.tags).values
        )
        yield end, replace(run, values=values), spans + len(run) - length


def _every_tag(
    new: _Replay, old: _Replay, rows: Rows, quiet: Flags, excused: frozenset[str], config: Config
) -> Decision:
    found = blind_tags(
        new.bundle, old.bundle, (new.hmm.level, old.hmm.level), rows, _calm(rows, quiet)
    )
    if blind := [tag for tag in found if tag not in excused and config.tag(tag).role != "input"]:
        return Decision(
            False,
            f"It has gone blind on {some(blind)}: it misses a step that the active one sees.",
        )
    return Decision(True, "")


def _recent(
    new: _Replay, old: _Replay, clear: Sequence[JudgedRows], faint: Sequence[JudgedRows]
) -> Decision:
    """It must raise each critical alert again, and half of the warnings, since some are false.

    Replays have no baseline. So an alert counts only if the active bundle is calm just before it.
    """
    clear, faint = (
        [each for each in stretches if _raises(old, each)] for stretches in (clear, faint)
    )
    missed = [each for each in faint if not new.share_in_alarm(each)]
    missed *= len(faint) >= _FEWEST_FAINT and 2 * len(missed) > len(faint)
    missed = [each for each in clear if not new.share_in_alarm(each)] + missed
    if not missed:
        return Decision(True, "")
    return Decision(
        False,
        f"It misses {len(missed)} of {len(clear) + len(faint)} recent alerts, such as at "
        f"{_when(missed[0], new.zone)}. If they were false, say so with `ntlstream feedback`.",
    )


def _raises(replay: _Replay, stretch: JudgedRows) -> bool:
    loud = replay.watch(stretch.rows)[0]
    before = loud[: max(int(stretch.judged.argmax()) - _FAULT_ROWS, 0)]
    return bool(loud[stretch.judged].any() and not before[-1:].any())


def _when(stretch: JudgedRows, zone: tzinfo) -> str:
    return zoned(stretch.rows.time[stretch.judged][0], zone)


def _incidents(new: _Replay, old: _Replay, incidents: Sequence[JudgedRows]) -> Decision:
    known = [each for each in incidents if old.share_in_alarm(each)]
    missed = [each for each in known if not new.share_in_alarm(each)]
    if missed:
        when = _when(missed[0], new.zone)
        return Decision(
            False,
            f"It misses {len(missed)} of {len(known)} confirmed incidents, such as at {when}.",
        )
    return Decision(True, f"It catches all {len(known)} confirmed incidents." if known else "")
