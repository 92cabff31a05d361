"""Scores a plant's rows with one model, follows its baseline, and keeps its alerts.

Alerts hold the baseline still, and the baseline decides the scores. So rows are taken in stretches
that end wherever either changes. A row's score follows from the rows before it and the state at
that row alone, and so does not depend on where else the rows are cut.
"""

from collections import deque
from dataclasses import replace
from typing import Protocol

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting import trips
from ntlstream.detection.alerting.assessments import Assessments
from ntlstream.detection.alerting.outcome import Outcome
from ntlstream.detection.alerting.said import Said
from ntlstream.detection.alerting.stretch import LOOKS_BACK, Stretch
from ntlstream.detection.alerting.tracker import Tracker
from ntlstream.detection.alerting.viterbi import Hmm
from ntlstream.detection.alerting.wear import Trends
from ntlstream.detection.ensemble import Ensemble
from ntlstream.detection.features.baseline import Baseline, block_ticks
from ntlstream.detection.stored import from_arrays, to_arrays
from ntlstream.detection.watch_state import CONTEXT, WatchState
from ntlstream.records import Breaches, Floats, Rows, Scores, Status

_CELLS_AT_ONCE = 50_000  # with fewer, the calls' own cost shows; more leave the processor's cache
_AFTER_A_CHANGE = 64  # rows in the next stretch, then twice as many: changes come in bursts


class Model(Protocol):
    @property
    def version(self) -> str: ...

    @property
    def tags(self) -> tuple[str, ...]: ...

    @property
    def ensemble(self) -> Ensemble: ...

    def hmm(self, config: Config) -> Hmm: ...

    def redefined(self, config: Config) -> set[str]: ...


class Watch:
    def __init__(self, config: Config, model: Model) -> None:
        self._config, self.model, self._hmm = config, model, model.hmm(config)
        self._limits = limits_of(config, model.tags)
        self._redefined = np.isin(model.tags, [*model.redefined(config)])
        self._block = block_ticks(config.period) * config.period

    def follow(
        self,
        state: WatchState,
        rows: Rows,
        count: int,
        breaches: Breaches,
        said: Said,
        *,
        until_news: bool = False,
    ) -> tuple[Scores, Outcome]:
        """The last `count` rows are new. With none, it only acts on what operators have said.

        With `until_news` it stops after a row that changes an alert. The state is of no use if
        that was not the last.
        """
        outcome, version, start = Outcome(), self.model.version, len(rows) - count
        config, ensemble, limits = self._config, self.model.ensemble, state.tracker.limits
        tracker = Tracker(
            config, state.tracker, self._hmm, version, said.verdicts, outcome, until_news
        )
        trends = Trends(
            config, state.wear, ensemble, version, state.tracker.shifts.stepped, outcome
        )
        self._heed(state, tracker, trends, said)
        score, ddcl, alerting = np.empty(count), np.empty(count), np.empty(count, bool)
        status, first = np.empty(count, np.uint8), start
        if not count:
            return Scores(rows.time[start:], score, ddcl, alerting, status, version), outcome
        marked, halts = state.outages.mark(rows, config, CONTEXT)
        rows = marked.with_tags(self.model.tags)
        if self._redefined.any():
            rows = replace(rows, values=np.where(self._redefined, np.nan, rows.values))
        turns = trips.turns(marked, halts, ensemble.stops) if halts else []
        passes = deque(state.limit_turns(config, marked, count, breaches, ensemble.stops))
        # Where an area stops or starts, and where a tag passes its limit or is back.
        cuts = np.sort([*turns, *(each.row for each in passes), len(rows)])
        size = most = max(_CELLS_AT_ONCE // len(self.model.tags), 4 * _AFTER_A_CHANGE)
        assessed, end = None, first  # it is of the rows before `end`
        while first < len(rows):
            if state.model != version:
                self._take_over(state, rows[:first], outcome)
                trends.take_over(self.model.tags, int(rows.time[first]))
            block = int(rows.time[first]) // self._block
            if state.tick is None or state.tick // self._block != block:
                self._end_block(state, rows[:first], block * self._block, outcome)
                trends.end_block(state.tick or 0)
            state.tracker.trips.follow(
                marked, first, halts, ensemble.stops, config, version, outcome
            )
            while passes and passes[0].row == first:
                limits.turn(passes.popleft(), state.tracker.open, config, version, outcome)
            stop = min(first + size, int(rows.time.searchsorted((block + 1) * self._block)))
            stop = min(stop, int(cuts[cuts.searchsorted(first, "right")]))
            if assessed is None or first >= end or not assessed.hold_for(state.baseline):
                stays = self._stays(state.baseline, rows, first, stop)
                end = first + len(stays)
                assessed = self._assessed(state, rows[:end], len(stays))
            stop = first + 1 if until_news and outcome.alerts else min(stop, end)
            stretch = Stretch(config, assessed, end - stop, stop - first)
            found, aside = stretch.without(()), state.tracker.aside
            was_open = state.tracker.alerting
            opened = [each.alert.detected_at for each in state.tracker.open]
            taken = tracker.follow(stretch)
            self._observe(stretch, taken, aside, opened, trends)
            state.baseline.stay[:, ensemble.guards.routines.tags] = stays[first + taken - 1 - end]
            part = slice(first - start, first - start + taken)
            score[part], ddcl[part], status[part] = (
                each[:taken] for each in (found.score, found.ddcl, found.status)
            )
            alerting[part], alerting[part.stop - 1] = was_open, state.tracker.alerting
            size = min(2 * size, most) if taken == stretch.count else _AFTER_A_CHANGE
            first, state.tick = first + taken, stretch.tick(taken - 1)
            if until_news and outcome.alerts:
                break
        score[status != Status.OK] = np.nan
        scores = Scores(rows.time[start:], score, ddcl, alerting, status, version)
        return scores[: first - start], outcome

    def _heed(self, state: WatchState, tracker: Tracker, trends: Trends, said: Said) -> None:
        tracker.suspend(state.suspend(self._config, said, tracker.outcome))
        if state.tick is None or not (verdicts := said.verdicts):
            return
        state.tracker.shifts.accept(said, state.tick, tracker.outcome)
        state.tracker.trips.accept(verdicts, state.tick, tracker.outcome)
        state.tracker.spending.refund(verdicts, state.baseline, tuple(state.tags))
        if state.model == self.model.version:
            trends.accept(said, state.tick)

    def _stays(self, baseline: Baseline, rows: Rows, first: int, stop: int) -> Floats:
        """How long each routine state has lasted, up to a row that makes one overdue or ends it."""
        routines = self.model.ensemble.guards.routines
        if not len(routines.tags):
            return np.empty((stop - first, 2, 0))
        rows, allowed = rows[first:stop], routines.allowed[:, routines.tags]
        values = self.model.ensemble.profile.kinds.fresh(rows) - baseline.offset
        stays = routines.stays(values, rows.is_stopped, baseline.stay)
        flips = ((stays >= allowed) != (baseline.stay[:, routines.tags] >= allowed)).any((1, 2))
        return stays[: flips.argmax() + 1] if flips.any() else stays

    def _assessed(self, state: WatchState, rows: Rows, count: int) -> Assessments:
        ensemble, level, rows = self.model.ensemble, self._hmm.level, rows[-count - CONTEXT :]
        return Assessments(ensemble, level, state.baseline, self._limits, rows, count)

    def _newest(self, state: WatchState, rows: Rows) -> Stretch:
        return Stretch.of(self._config, self._assessed(state, rows, min(LOOKS_BACK, len(rows))))

    def _observe(
        self, stretch: Stretch, rows: int, aside: set[str], opened: list[int], trends: Trends
    ) -> None:
        """A young fault's echoes in other tags are no drift, so the baseline waits for it."""
        found, time = stretch.without(aside), stretch.rows.time[-stretch.count :][:rows]
        scored = found.status[:rows] == Status.OK
        if opened:
            scored &= time > max(opened) + self._config.settle_after
        features, chosen = found.features, slice(None) if scored.all() else scored
        z, residuals = (
            each[-stretch.count :][:rows][chosen] for each in (features.z, features.residuals)
        )
        signal = features.signal[-stretch.count :][:rows][chosen]
        stretch.baseline.observe(z, residuals, ~np.isnan(signal))
        trends.observe(stretch, features.signal, np.flatnonzero(scored))

    def _end_block(self, state: WatchState, rows: Rows, start: int, outcome: Outcome) -> None:
        """The next block has this `start`."""
        tracker = state.tracker
        state.baseline.end_block(start, self._config.period, self.model.ensemble.profile)
        tracker.episodes.fade(self._block / self._config.settle_after)
        tracker.spending.pass_time(
            self._block / self._config.alerts.budget.interval, state.baseline
        )
        if len(rows):
            last = self._newest(state, rows)
            span = last.count * self._config.period
            lasting = [tag for each in tracker.open if each.watched >= span for tag in each.tags]
            state.baseline.depart(last.departure(lasting))
            tracker.shifts.review(last, outcome)

    def _take_over(self, state: WatchState, rows: Rows, outcome: Outcome) -> None:
        """A new model may or may not have learned what the baseline has followed.

        So the baseline is kept only if the newest rows look more normal with it than without.
        """
        tags, old = self.model.tags, {tag: column for column, tag in enumerate(state.tags)}
        fresh, carried = Baseline.new(len(tags)), to_arrays(Baseline.new(len(tags)))
        shared = [column for column, tag in enumerate(tags) if tag in old]
        for name, array in to_arrays(state.baseline).items():
            carried[name][..., shared] = array[..., [old[tags[column]] for column in shared]]
        state.baseline = kept = from_arrays(Baseline, carried)
        fresh.allowance, state.model, state.tags = kept.allowance, self.model.version, list(tags)
        fresh.stay = kept.stay
        for anomaly in state.tracker.open:
            anomaly.by_this_model = False
        fresh.since[:] = kept.since[:] = kept.since[shared[0]] if shared else 0
        if not len(rows) or not shared:
            return
        last = self._newest(state, rows)
        with_it, without_it = (
            np.nansum(np.square(each.without(state.tracker.aside).score))
            for each in (last, last.up_to(last.count - 1, last.count, fresh))
        )
        if without_it < with_it:
            state.baseline = fresh
            offsets = dict(zip(tags, kept.offset.tolist(), strict=True))
            state.tracker.shifts.start_afresh(offsets, int(rows.time[-1]), outcome)


def limits_of(config: Config, tags: tuple[str, ...]) -> Floats:
    pairs = [config.tag(tag).limits for tag in tags]
    return np.array(pairs, np.float64).T
