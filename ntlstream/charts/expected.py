"""The range in which a model expects each tag, row by row, for charts of any stretch of history."""

from typing import TYPE_CHECKING

import numpy as np

from ntlstream.detection.features.kinds import Kind
from ntlstream.detection.features.residuals import BALANCE
from ntlstream.detection.features.trailing import held
from ntlstream.detection.profile import LARGEST
from ntlstream.records import Floats, Rows

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle


def ranges(bundle: "Bundle", rows: Rows) -> tuple[Floats, Floats]:
    """Low and high ends as (rows, tags), from what the other tags imply.

    They are NaN but for analogue tags that are judged. The baseline of the time is not stored, so a
    drift that the monitor has followed since the training shows as a departure.
    """
    own, profile = rows.with_tags(bundle.tags), bundle.ensemble.profile
    kinds, unit, count = profile.kinds, profile.scaler.unit, len(rows)
    fresh = kinds.fresh(own).clip(-LARGEST, LARGEST)
    standard = profile.scaler.standardise(kinds.signal(fresh))
    misses = profile.residuals.on(BALANCE, standard, slice(None)) * unit
    reach = profile.sizes.reach[0, BALANCE] * unit * profile.switching.after(own.values, count)
    if len(profile.rare.actuator):
        reach = reach * profile.rare.during(own.values, count)[:, BALANCE]
    # Residuals stop at a million deviations, and a wilder value must not take its range along.
    plain = np.where(kinds.turn > 0, own.values, profile.scaler.centre + standard * unit)
    centre = np.where(np.isnan(fresh), np.nan, plain - misses)
    if own.held is not None:  # a reading that is held keeps the range that it was judged by
        centre = held(centre)
    centre[np.isnan(own.values) | own.is_stopped | ~(kinds.are(Kind.ANALOGUE) & kinds.judged)] = (
        np.nan
    )
    low, high = (
        Rows(rows.time, bundle.tags, centre + side * reach).with_tags(rows.tags).values
        for side in (-1, 1)
    )
    return low, high
