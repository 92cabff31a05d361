"""What normal running looks like, as far as it can be said without a network."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.detection import doubt, stillness
from ntlstream.detection.doubt import Doubt
from ntlstream.detection.guards import Guards, Sensed
from ntlstream.detection.residuals import Residuals, soften, unseen_time
from ntlstream.detection.scaling import Scaler
from ntlstream.detection.stillness import Stillness
from ntlstream.detection.trailing import streak
from ntlstream.detection.views import BALANCE, Singles, Views
from ntlstream.records import Codes, Flags, Floats, Ints, Status

WINDOW = stillness.LEAD + 4  # rows before a row that its score depends on
FEATURE_LEAD = doubt.LEAD + 52  # the same without the guards: a slow member looks back 47
WARM_UP = 8
CHANNELS = 3  # inputs of the networks a tag
_LOUDEST_INPUT = 8
LARGEST = 1e150  # its square is still a float
_ROAMING = 20  # more spans for a tag that has not shown its range, for each unit of unseen time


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

        Rows that a person has `vouched` for are never held out: they may be all there is of a mode.
        """
        still = Stillness.fit(values, normal)
        fresh = still.fresh(values, still.run(values))
        scaler = Scaler.fit(fresh, normal)
        signal = scaler.signal(fresh)
        standard = scaler.standardise(signal)
        views, held_out = Views.fit(standard, normal, vouched)
        unseen = unseen_time(int(normal.sum()) * period)
        level = views.steady_level(standard)[normal]
        roaming = np.where(views.wandering, _ROAMING * unseen, 0)
        profile = cls(
            still,
            scaler,
            views,
            Doubt.fit(standard, views),
            Residuals.fit(held_out, normal, unseen).covering(held_out, normal & vouched),
            Guards.fit(signal[normal], scaler.moving, scaler.totaliser, roaming),
            np.stack([level.min(0) - 1, level.max(0) + 1]),
            -(-int(np.median((~np.isnan(values[normal][:, scaler.moving])).sum(1))) // 2),
        )
        return profile, held_out

    def usable_run(self, values: Floats) -> Ints:
        """How many rows in a row have had enough readings."""
        return streak((~np.isnan(values[:, self.scaler.moving])).sum(1) >= max(self.needed, 1))

    def sense(self, values: Floats) -> Sensed:
        values = values.clip(-LARGEST, LARGEST)
        run = self.stillness.run(values)
        signal = self.scaler.signal(self.stillness.fresh(values, run))
        return Sensed(values, signal, self.stillness.frozen(values, run))

    def standardise(self, values: Floats) -> Floats:
        return self.scaler.standardise(self.sense(values).signal)

    def look(self, standard: Floats) -> Singles:
        return self.doubt.discount(self.views(standard), standard)

    def inputs(self, standard: Floats, views: Singles) -> Singles:
        """(rows, CHANNELS, moving tags) for the networks, which never see a value far out."""
        inputs = (soften(views) / self.residuals.size[0, :CHANNELS]).clip(
            -_LOUDEST_INPUT, _LOUDEST_INPUT
        )
        inputs[:, :BALANCE] = self.views.steady_level(standard).clip(*self.bounds)[:, None]
        return inputs


def status(usable_run: Ints) -> Codes:
    causes = [usable_run == 0, usable_run < WARM_UP]
    return np.select(causes, [Status.STALE, Status.WARMING_UP], Status.OK).astype(np.uint8)
