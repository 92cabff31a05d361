"""What normal running looks like, and the features that set new rows against it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.features import means as lengths
from ntlstream.detection.features import residuals as bases
from ntlstream.detection.features import uncertainty
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.kinds import Kind, Kinds
from ntlstream.detection.features.rare_states import RareStates
from ntlstream.detection.features.residuals import BASES, Residuals
from ntlstream.detection.features.scaling import Scaler
from ntlstream.detection.features.sizes import FeatureSizes
from ntlstream.detection.features.switching import Switching
from ntlstream.detection.features.trailing import streak
from ntlstream.detection.features.uncertainty import Uncertainty
from ntlstream.detection.stored import stored
from ntlstream.records import Codes, Flags, Floats, Rows, Singles, Status
from ntlstream.system.compiled import Singles4, compiled

EARLIER = 8  # rows of features before a row that a detector may read
WINDOW = EARLIER + lengths.CONTEXT + bases.CONTEXT + 4  # rows before a row that its score rests on
_RESIDUALS = EARLIER + lengths.CONTEXT  # rows of them before a row that its score rests on
WARM_UP = 8  # rows
LARGEST = 1e150  # its square is still a float
_STATUS = np.array([Status.STALE, *[Status.WARMING_UP] * (WARM_UP - 1), Status.OK], np.uint8)


@dataclass(frozen=True)
class Signals:
    """What guards read of the last `count` rows. Each array, here and below, ends with those."""

    count: int
    baseline: Baseline
    fresh: Floats  # (rows, tags): readings; NaN where there is none, or the tag is set aside
    signal: Floats  # see `Kinds.signal`

    def part(self, later: int, count: int) -> Self:
        """For the `count` rows that so many `later` ones follow."""
        if not later and count == self.count:
            return self
        values = (getattr(self, name) for name in self.__match_args__[1:])
        return type(self)(count, *(before(each, later) for each in values))


@dataclass(frozen=True)
class Window(Signals):
    """All that is the same whichever tags are set aside."""

    steady: Floats  # see `Residuals.steady`
    own: Singles  # see `Residuals.own`
    missing: Flags
    rounding: Singles
    after_switch: Singles | None  # (rows, tags)
    in_rare_state: Singles | None  # (rows, bases, tags)


@dataclass(frozen=True)
class Features(Signals):
    """What detectors read."""

    residuals: Singles  # (rows, bases, tags), in deviations
    z: Singles  # (rows, lengths, bases, tags), in units of their normal size
    window: Window

    @cached_property
    def loudest(self) -> Singles:
        """(rows, lengths, tags): the largest square of any basis."""
        return _loudest(self.z)


@compiled
def _loudest(z: Singles4) -> Singles:
    rows, lengths, bases, tags = z.shape
    own, loudest = z.reshape(-1, bases, tags), np.empty((rows * lengths, tags), np.float32)
    for place in range(len(own)):
        for tag in range(tags):
            most = np.float32(0)
            for basis in range(len(BASES)):
                most = max(most, abs(own[place, basis, tag]))
            loudest[place, tag] = most * most
    return loudest.reshape(rows, lengths, tags)


def before(value: Any, later: int) -> Any:
    """An array or a window without its last rows; anything else as it is."""
    if isinstance(value, Signals):
        return value.part(later, value.count - later)
    return value[: len(value) - later] if isinstance(value, np.ndarray) else value


@dataclass(frozen=True)
class Profile:
    kinds: Kinds
    scaler: Scaler
    residuals: Residuals
    uncertainty: Uncertainty
    sizes: FeatureSizes
    switching: Switching
    rare: RareStates
    needed: int = stored("needed")  # moving tags with a reading, without which a row is stale

    @classmethod
    def fit(
        cls,
        rows: Rows,
        normal: Flags,
        config: Config,
        vouched: Flags,
        steady: Collection[str],
        glitchy: Collection[str],
        *,
        regimes: bool = True,
    ) -> tuple[Self, Singles]:
        """Learns from the `normal` rows. Also gives every row's held-out residuals.

        The `steady` tags have shown their range before. If one drifts now, it still explains the
        others, which would go deaf without it.
        """
        kinds = Kinds.fit(rows, normal, config)
        signal = kinds.signal(kinds.fresh(rows))
        scaler = Scaler.fit(signal[normal], kinds.moving)
        standard = scaler.standardise(signal)
        del signal
        may_wander = kinds.analogue & ~np.isin(rows.tags, list(steady))
        residuals, held_out = Residuals.fit(
            standard,
            may_wander,
            np.isin(rows.tags, list(glitchy)),
            normal,
            vouched,
            regimes=regimes,
        )
        steps = np.abs(np.diff(standard, axis=0))
        finest = np.min(steps, 0, where=steps > 1e-6, initial=8)
        del steps
        # One step of a coarse sensor is no news, but one step of an actuator is all there is.
        resolution = np.where(kinds.are(Kind.STATE), finest / 10, finest)
        readings = (~np.isnan(rows.values[normal][:, kinds.watched])).sum(1)
        profile = cls(
            kinds,
            scaler,
            residuals,
            Uncertainty.fit(standard, residuals),
            FeatureSizes.fit(held_out, normal, resolution, config.period),
            Switching.none(len(rows.tags)),
            RareStates.none(len(rows.tags)),
            -(-int(np.median(readings)) // 2),
        )
        return profile, held_out

    @cached_property
    def reach(self) -> Floats:
        """Half the width of each tag's expected range in training, in its own unit."""
        reach = self.sizes.reach[0]
        own = np.where(self.residuals.wandering, reach[bases.LEVEL], reach[bases.BALANCE])
        return np.asarray(own * self.scaler.unit)

    def status(self, rows: Rows, count: int) -> Codes:
        """Tags that are stopped are not missed, unless they leave nothing to judge."""
        rows, watched = rows[-count - WARM_UP :], self.kinds.watched.astype(np.float32)
        known, needed = rows.values == rows.values, max(self.needed, 1)
        if rows.stopped is None:
            enough = known.astype(np.float32) @ watched >= needed
        else:
            running = (known & ~rows.stopped) @ watched
            stopped = ~rows.stopped @ watched == 0
            enough = (running + rows.stopped @ watched >= needed) & (running > 0) | stopped
        status: Codes = _STATUS[np.minimum(streak(enough)[-count:], WARM_UP)]
        if rows.stopped is not None:
            status[stopped[-count:]] = Status.STOPPED
        return status

    def features(
        self,
        rows: Rows,
        count: int,
        baseline: Baseline,
        aside: Flags | None = None,
        residuals: Singles | None = None,
    ) -> Features:
        """Of the last `count` rows, without the tags that are set `aside`.

        Training passes in the `residuals` of all rows, since it needs held-out ones.
        """
        window = self.window(rows, count, baseline, residuals)
        return self.features_of(window, aside, residuals)

    def window(
        self, rows: Rows, count: int, baseline: Baseline, residuals: Singles | None = None
    ) -> Window:
        rows = rows[-count - WINDOW :]
        fresh = self.kinds.fresh(rows).clip(-LARGEST, LARGEST)
        signal = self.kinds.signal(fresh)
        standard = self.scaler.standardise(signal, baseline.at(rows.time))
        judged, needed = (min(count + more, len(rows)) for more in (EARLIER, _RESIDUALS))
        steady = self.residuals.steady(standard, needed + bases.LAGS)
        own = self.residuals.own(standard, needed) if residuals is None else residuals[-needed:]
        standard = standard[-needed - uncertainty.CONTEXT :]
        if baseline.slope.any():  # it would hide that a rounded reading repeats
            standard = self.scaler.standardise(signal[-len(standard) :])
        return Window(
            count,
            baseline,
            fresh,
            signal,
            steady,
            own,
            np.isnan(standard),
            self.uncertainty.rounding(standard, needed),
            self.switching.after(rows.values, judged) if len(self.switching.actuator) else None,
            self.rare.during(rows.values, judged) if len(self.rare.actuator) else None,
        )

    def features_of(
        self, window: Window, aside: Flags | None, residuals: Singles | None = None
    ) -> Features:
        count, baseline = window.count, window.baseline
        fresh, signal = window.fresh[-count - WINDOW :], window.signal[-count - WINDOW :]
        own, missing = window.own[-count - _RESIDUALS :], window.missing
        steady = window.steady[-len(own) - bases.LAGS :]
        if aside is not None:
            kept = np.where(aside, np.nan, 1)
            fresh, signal, aside = fresh * kept, signal * kept, aside & (self.scaler.unit > 0)
            steady, missing = steady * np.where(aside, np.nan, 1), missing | aside
        if residuals is None:
            own = self.residuals.related(own, steady, aside)
        unit = self.sizes.unit
        scaled = self.uncertainty.scaled(own, unit, baseline.widening, window.rounding, missing)
        z = self.sizes.features(scaled, min(count + EARLIER, len(fresh)))
        if window.after_switch is not None:
            z /= window.after_switch[-len(z) :, None, None]
        if window.in_rare_state is not None:
            z /= window.in_rare_state[-len(z) :, None]
        if not self.kinds.judged.all():
            z *= self.kinds.judged
        return Features(count, baseline, fresh, signal, own, z, window)
