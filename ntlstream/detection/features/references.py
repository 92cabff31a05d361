"""The plant as it was when new, against which wear is measured. No retraining moves it.

A reference holds the relations between tags, and not their levels: a season moves many tags
together, and wear moves one against the rest.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ntlstream.detection.features.kinds import Kinds
from ntlstream.detection.features.regimes import Regimes
from ntlstream.detection.features.relations import without_holes
from ntlstream.detection.features.residuals import FOLDS
from ntlstream.detection.features.scaling import Scaler
from ntlstream.detection.features.trailing import zeroed
from ntlstream.detection.stored import stored
from ntlstream.records import Flags, Floats, Ints, Rows
from ntlstream.times import DAY, MINUTE

_MOST_ROWS = 20_000
_WILD = 8  # deviations
# Noise hides a weak relation, which a season then stretches. So rows are averaged over about this
# time, and relations are trusted so many times further than a detector's.
_SMOOTHED, _FINER = 20 * MINUTE, 4
_FEWEST_DAYS = 3  # a reference that is shorter has not shown how days differ, and is fitted anew
# A departure is clear beyond so many times the spread of a day's mean, and beyond that of one row.
_DAYS_SPREADS = 3.0
_SMALLEST = 0.1  # deviations: less is within any instrument's accuracy
# Relations that were fitted over a few days understate a season's effect by about this share.
# Without twins, which also carry a part of it, they may miss all of it.
_EXTRAPOLATED, _EXTRAPOLATED_THINNED = 0.4, 1.2
_ITSELF = 0.6  # of that, for a tag's own move: what drives a season is never wholly explained
ON_ITS_WAY, BACK = 2 / 3, 1 / 3  # of a clear departure
_PREFERRED = 1.25  # of two tags that explain a departure about equally, the one that has moved
_DISTINCT = 0.6  # of a tag's effect, at most, may look like that of the tags already found
_TWIN = 0.15  # of its deviation is all that other tags leave unexplained
_EXPLAINED = 0.4  # the same, for a tag whose wear can still be told without them
_HIDDEN = 0.3  # deviations that a twin moves with one of a tag's, for it to hide that tag's wear
_MOST_CAUSES = 32
_NO_ENDS = np.array([[-np.inf], [np.inf]])


def day_of(period: int) -> int:
    """Whole days, which hold the plant's daily round, and enough rows to average."""
    return -(-128 * period // DAY) * DAY


def smoothed(signal: Floats, chosen: Ints, period: int) -> Floats:
    """The mean up to each of the chosen rows, for the tags that have a reading there."""
    sums, counts = np.zeros((2, len(chosen), signal.shape[1]))
    for back in range(min(max(_SMOOTHED // period, 1), 16)):
        earlier = signal[np.maximum(chosen - back, 0)]
        sums += zeroed(earlier)
        counts += earlier == earlier
    return np.where(np.isnan(signal[chosen]), np.nan, sums / np.maximum(counts, 1))


@dataclass(frozen=True)
class Reference:
    scaler: Scaler
    regimes: Regimes
    span: Ints = stored("span")  # its first and last tick
    columns: Ints = stored("columns")  # of its tags among the model's; -1 where that lacks one
    own: Flags = stored("own")  # the tags whose wear it tells of; the others only explain them
    counting: Flags = stored("counting")
    clear: Floats = stored("clear")  # a departure, in deviations
    ends: Floats = stored("ends")  # (2, tags): the range of each, in its own unit
    leeway: float = stored("leeway")  # of the effect of a move beyond the usual range

    @classmethod
    def fit(cls, rows: Rows, normal: Flags, kinds: Kinds, own: Flags, period: int) -> list[Self]:
        """One of all the tags, and one without the near twins of others, if there are any.

        A turbine's current falls with its power, so each explains the other however worn it is.
        Only with one of them left out does the power show against the wind.
        """
        chosen = np.flatnonzero(normal)
        chosen = chosen[:: -(-len(chosen) // _MOST_ROWS)]
        signal = np.where(normal[:, None], kinds.signal(kinds.fresh(rows)), np.nan)
        scaler = Scaler.fit(signal[chosen], kinds.moving & ~np.isnan(signal[chosen]).all(0))
        standard = scaler.standardise(smoothed(signal, chosen, period)).clip(-_WILD, _WILD)
        del signal
        filled = without_holes(standard, np.ones(len(chosen), bool), _WILD)
        own, every = own & (scaler.unit > 0), np.flatnonzero(scaler.unit)
        distinct = _without_twins(filled, every[np.argsort(kinds.judged[every], kind="stable")])
        return [
            cls._of(rows.time[chosen], standard, filled, scaler, kinds, own, columns, period)
            for columns in [every, distinct][: 1 + (1 < len(distinct) < len(every))]
            if own[columns].any()
        ]

    @classmethod
    def _of(
        cls,
        time: Ints,
        standard: Floats,
        filled: Floats,
        scaler: Scaler,
        kinds: Kinds,
        own: Flags,
        columns: Ints,
        period: int,
    ) -> Self:
        twins = filled[:, np.setdiff1d(np.flatnonzero(scaler.unit), columns)]
        thinned = bool(twins.size)
        standard, filled = standard[:, columns], filled[:, columns]
        scaler = Scaler(scaler.centre[columns], scaler.scale[columns])
        fold = np.arange(len(time)) * FOLDS // len(time)
        whole, *without = (
            replace(each, means=each.means / _FINER, precisions=each.precisions * _FINER**2)
            for each in Regimes.fit(_FINER * filled, fold, FOLDS, several=True, for_any=True)
        )
        pull = np.concatenate([each.pull(standard[fold == n]) for n, each in enumerate(without)])
        misses, known = pull / whole.mean_precision.diagonal(), ~np.isnan(standard)

        days = (time - time[0]) // min(day_of(period), (time[-1] - time[0]) // _FEWEST_DAYS + 1)
        firsts = np.unique(days, return_index=True)[1]
        sums, counts = np.add.reduceat(misses, firsts), np.add.reduceat(known, firsts, dtype=int)
        readings = np.maximum(counts.sum(0), 1)
        of_days = np.sqrt((np.square(sums) / np.maximum(counts, 1)).sum(0) / readings)
        of_rows = np.sqrt(np.square(misses).sum(0) / readings)
        clear = np.maximum(_DAYS_SPREADS * (1 + 1 / len(firsts)) * of_days, of_rows)
        ends = np.quantile(zeroed(standard), [0.01, 0.99], axis=0) * scaler.unit + scaler.centre
        own, counting = own[columns], kinds.counting[columns]
        if thinned:  # it tells only of tags that a twin could hide, and that others explain
            hidden = np.abs(np.linalg.lstsq(filled, twins)[0]).max(1) > _HIDDEN
            clear[(of_rows > _EXPLAINED) | ~hidden] = np.inf
        clear = np.maximum(clear, _SMALLEST)
        leeway = _EXTRAPOLATED_THINNED if thinned else _EXTRAPOLATED
        return cls(scaler, whole, time[[0, -1]], columns, own, counting, clear, ends, leeway)

    @cached_property
    def name(self) -> str:
        return "-".join(map(str, [*self.span.tolist(), len(self.own)]))

    def pull(self, standard: Floats) -> Floats:
        """A tag that only explains others stays within its range, beyond which no regime holds."""
        return self.regimes.pull(standard.clip(*self._range))

    def departures(
        self, pull: Floats, level: Floats, movable: Flags, standing: Flags
    ) -> tuple[Floats, Floats]:
        """Offsets of as few `movable` tags as account for a mean pull, and how clear each is.

        `level` is where the tags have been. Those with a `standing` trend are chosen first.
        """
        precision = self.regimes.mean_precision
        own, chosen = precision.diagonal(), np.flatnonzero(standing & movable).tolist()
        offsets = self.offsets(pull, chosen)
        for _ in range(_MOST_CAUSES):
            left = (pull - precision @ offsets) / own
            # It must stand out with the chosen tags as they are too: they may have moved for real.
            least = np.minimum(np.abs(left), np.sign(left) * pull / own)
            enough = least > ON_ITS_WAY * self._bar(level - offsets)
            if not (enough & movable).any():
                break
            among = precision[chosen]
            shared = (among * np.linalg.solve(among[:, chosen], among)).sum(0) / own
            enough &= shared < _DISTINCT
            gain = np.abs(left) * np.sqrt(own) * (enough & movable & (offsets == 0))
            gain *= np.where(level * left > np.square(left) / 2, _PREFERRED, 1)
            if not gain.any():
                break
            chosen.append(int(gain.argmax()))
            offsets = self.offsets(pull, chosen)
        return offsets, np.abs(offsets) / self._bar(level - offsets)

    def offsets(self, pull: Floats, tags: list[int]) -> Floats:
        """Those of these tags that best account for the pull."""
        offsets, precision = np.zeros(len(pull)), self.regimes.mean_precision
        if tags:
            offsets[tags] = np.linalg.solve(precision[tags][:, tags], pull[tags])
        return offsets

    def _bar(self, level: Floats) -> Floats:
        """A clear departure of each tag, where those that explain it are at this level."""
        stretched = np.sqrt(np.square(np.maximum(np.abs(level) - 1, 0)) @ self._carried)
        return np.asarray(self.clear + self.leeway * stretched)

    @cached_property
    def _carried(self) -> Floats:
        precision = self.regimes.mean_precision
        weights = precision / precision.diagonal()
        np.fill_diagonal(weights, _ITSELF)
        return np.asarray(np.square(weights))

    @cached_property
    def _range(self) -> Floats:
        return np.where(np.isinf(self.clear), self.scaler.standardise(self.ends), _NO_ENDS)


def _without_twins(rows: Floats, order: Ints) -> Ints:
    """Takes each tag in this order, unless those already taken all but fix its value."""
    left, kept = np.atleast_2d(np.cov(rows.T)), []
    for tag in order.tolist():
        if left[tag, tag] > _TWIN**2 * rows[:, tag].var():
            kept.append(tag)
            left -= np.outer(left[tag], left[tag]) / left[tag, tag]
    return np.array(sorted(kept), np.int64)


def carried(
    earlier: Sequence[Reference], tags: tuple[str, ...], to: tuple[str, ...], kinds: Kinds
) -> list[Reference]:
    """The references of a model with these `tags`, for the next one."""
    place = {tag: column for column, tag in enumerate(to)}
    moved, found = np.array([*(place.get(tag, -1) for tag in tags), -1]), []
    for each in earlier:
        columns = moved[each.columns]
        columns[kinds.counting[columns] != each.counting] = -1  # its signal is another now
        found.append(replace(each, columns=columns, own=each.own & (columns >= 0)))
    return [each for each in found if each.own.any()]


def completed(
    earlier: Collection[Reference], rows: Rows, normal: Flags, kinds: Kinds, period: int
) -> tuple[Reference, ...]:
    """With a new reference for the tags that have none."""
    least = _FEWEST_DAYS * day_of(period) * 0.9
    kept = [each for each in earlier if each.span[1] - each.span[0] >= least]
    lacking = kinds.analogue & kinds.judged
    for each in kept:
        lacking[each.columns[each.own]] = False
    new = Reference.fit(rows, normal, kinds, lacking, period) if lacking.any() else []
    return (*kept, *new)
