"""What normal running looks like, as far as it can be said without a network."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection.detectors.guards import Guards, Sensed
from ntlstream.detection.detectors.linear import Residuals, soften, unseen_time
from ntlstream.detection.features import held_values as stillness
from ntlstream.detection.features import uncertainty as doubt
from ntlstream.detection.features.held_values import Stillness
from ntlstream.detection.features.residuals import LEVEL, Singles, Views
from ntlstream.detection.features.scaling import Scaler
from ntlstream.detection.features.trailing import streak
from ntlstream.detection.features.uncertainty import Doubt
from ntlstream.records import Codes, Flags, Floats, Ints, Status

WINDOW = stillness.LEAD + 4  # rows before a row that its score depends on
FEATURE_LEAD = doubt.LEAD + 52  # the same without the guards: a slow member looks back 47
_SIGNAL_LEAD = stillness.HELD_AT_MOST + 4
WARM_UP = 8
CHANNELS = 3  # inputs of the networks a tag
_LOUDEST_INPUT = 8
LARGEST = 1e150  # its square is still a float
_ROAMING = 20  # more spans for a tag that has not shown its range, for each unit of unseen time
_STATUS = np.array([Status.STALE, *[Status.WARMING_UP] * (WARM_UP - 1), Status.OK], np.uint8)


@dataclass(frozen=True)
class Profile:
    stillness: Stillness
    scaler: Scaler
    views: Views
    doubt: Doubt
    residuals: Residuals
    guards: Guards
    bounds: Floats  # (2, moving tags): the networks' level input stays within these
    needed: int  # moving tags with a reading, without which a row is stale

    @classmethod
    def fit(
        cls, values: Floats, normal: Flags, period: int, vouched: Flags
    ) -> tuple[Self, Singles]:
        """Learns from the `normal` rows. Also gives every row's held-out views.

        Rows that are `vouched` for are never held out: they may be all there is of a mode.
        """
        still = Stillness.fit(values, normal)
        fresh = still.fresh(values)
        scaler = Scaler.fit(fresh, normal)
        signal = scaler.signal(fresh)
        standard = scaler.standardise(signal)
        views, held_out = Views.fit(standard, normal, vouched)
        unseen = unseen_time(int(normal.sum()) * period)
        level = views.steady_level(standard, len(standard))[normal]
        roaming = np.where(views.wandering, _ROAMING * unseen, 0)
        profile = cls(
            still,
            scaler,
            views,
            Doubt.fit(standard, views),
            Residuals.fit(held_out, normal, unseen),
            Guards.fit(signal[normal], scaler.moving, scaler.totaliser, roaming),
            np.stack([level.min(0) - 1, level.max(0) + 1]),
            -(-int(np.median((~np.isnan(values[normal][:, scaler.moving])).sum(1))) // 2),
        )
        return profile, held_out

    def usable_run(self, values: Floats) -> Ints:
        """How many rows in a row have had enough readings."""
        known = (values == values).astype(np.float32) @ self.scaler.moving.astype(np.float32)
        return streak(known >= max(self.needed, 1))

    def sense(self, values: Floats, count: int) -> Sensed:
        """Of the last `count` rows, or of all if there are fewer."""
        count = min(count, len(values))
        recent = values[-count - _SIGNAL_LEAD :].clip(-LARGEST, LARGEST)
        signal = self.scaler.signal(self.stillness.fresh(recent))
        return Sensed(recent[-count:], signal[-count:])

    def breaches(self, values: Floats, sensed: Sensed, limits: Floats, count: int) -> Codes:
        """A `Breach` for each tag in the last `count` rows."""
        return self.guards.check(sensed, self.stillness.frozen(values, count), limits)

    def standardise(self, values: Floats) -> Floats:
        return self.scaler.standardise(self.sense(values, len(values)).signal)

    def look(self, standard: Floats, count: int | None = None) -> Singles:
        """The views of the last `count` rows, or of all."""
        return self.doubt.discount(self.views(standard, count or len(standard)), standard)

    def inputs(self, standard: Floats, views: Singles) -> Singles:
        """(rows, CHANNELS, moving tags) for the networks, which never see a value far out.

        `views` are those of the last rows.
        """
        inputs = soften(views)
        inputs /= self.residuals.size[0, :CHANNELS]
        inputs.clip(-_LOUDEST_INPUT, _LOUDEST_INPUT, out=inputs)
        level = self.views.steady_level(standard, len(views))
        inputs[:, LEVEL] = np.minimum(np.maximum(level, self.bounds[0]), self.bounds[1])
        return inputs


def status(usable_run: Ints) -> Codes:
    return _STATUS[np.minimum(usable_run, WARM_UP)]
