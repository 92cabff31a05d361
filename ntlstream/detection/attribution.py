"""Which tags are behind a high score.

A wrong tag also upsets the residuals of every tag that is predicted from it. So suspects are
taken one at a time, and each is treated as missing before the next is sought.
"""

from dataclasses import dataclass
from math import sinh

import numpy as np

from ntlstream.detection.guards import Breach
from ntlstream.detection.profile import FEATURE_LEAD, Profile
from ntlstream.detection.residuals import JITTER, SOFT
from ntlstream.detection.trailing import streak
from ntlstream.detection.views import BALANCE, LEVEL, Singles
from ntlstream.records import Floats, Reason

STRONG = 10.0  # evidence, in nats, of a tag that is clearly wrong
DEVIATIONS = 3  # on either side, in an expected range
_GUARD = 200.0
_ROUNDS = 3
_LISTED = 5
_STRAYED = 4.5
_ECHO = 0.5  # what is left of a tag's evidence when an earlier suspect explains it
_LOOKED_BACK = 32


@dataclass(frozen=True)
class Suspect:
    column: int
    strength: float
    on_its_own: bool  # still clearly wrong with the stronger suspects set aside
    reason: Reason
    value: float
    expected_low: float
    expected_high: float
    strayed_for: int  # rows before this one


def suspects(profile: Profile, values: Floats, limits: Floats) -> list[Suspect]:
    """For the last row, the strongest first."""
    signal = profile.scaler.signal(values)
    found = _guarded(profile, values, signal, limits)
    columns = np.flatnonzero(profile.scaler.moving)
    standard = profile.scaler.standardise(signal[-FEATURE_LEAD - _LOOKED_BACK :])
    first = _Look(profile, values, standard, _LOOKED_BACK)
    look = first
    for round_ in range(_ROUNDS):
        aside = np.isin(columns, list(found))
        if aside.any():
            look = _Look(profile, values, np.where(aside, np.nan, standard)[-FEATURE_LEAD:], 1)
        tag = int(look.strength[-1].argmax())
        if look.strength[-1, tag] < (STRONG / 2 if found or round_ else 1e-9):
            break
        found[columns[tag]] = look.suspect(tag, first.strayed_for(tag), echo=False)
    for tag in np.argsort(-first.strength[-1], kind="stable")[:_LISTED].tolist():
        if columns[tag] not in found and first.strength[-1, tag] > _STRAYED:
            found[columns[tag]] = first.suspect(tag, first.strayed_for(tag), echo=True)
    return sorted(found.values(), key=lambda suspect: -suspect.strength)


def expected(profile: Profile, values: Floats) -> tuple[Floats, Floats]:
    """Each tag's range in each row, given the other tags then."""
    signal = profile.scaler.signal(values)
    standard = profile.scaler.standardise(signal)
    views, moving = profile.views, profile.scaler.moving
    unit = views.spread[BALANCE] / views.gain * profile.scaler.scale
    centre = signal[:, moving] - views(standard)[:, BALANCE] * unit
    reach = _harden(DEVIATIONS * profile.residuals.size[0, BALANCE]) * unit
    low, high = (
        np.tile(end, (len(values), 1)) for end in (profile.guards.low, profile.guards.high)
    )
    low[:, moving], high[:, moving] = centre - reach, centre + reach
    before = values - signal  # a totaliser's last reading
    return low + before, high + before


def _guarded(
    profile: Profile, values: Floats, signal: Floats, limits: Floats
) -> dict[int, Suspect]:
    guards = profile.guards
    rows = min(_LOOKED_BACK, len(values))
    breaches = guards.check(values, signal, profile.scaler, limits, rows)
    found = {}
    for column in np.flatnonzero(breaches[-1]).tolist():
        value, breach = float(values[-1, column]), Breach(breaches[-1, column])
        before = value - signal[-1, column] if profile.scaler.totaliser[column] else 0
        low, high = guards.low[column] + before, guards.high[column] + before
        since = int(streak(breaches[:, column] > 0)[-1]) - 1
        reason: Reason = "high" if value > high else "low"
        if breach == Breach.LIMIT:
            # A limit that is not set is shown as that end of the known range.
            floor, ceiling = limits[:, column]
            low = np.fmin(low, ceiling) if np.isnan(floor) else floor
            high = np.fmax(high, floor) if np.isnan(ceiling) else ceiling
            reason = "limit"
        elif breach == Breach.NEW_STATE:
            reason = "new_state"
        elif breach == Breach.FROZEN:
            reason, since = "frozen", int(streak(signal[:, column] == signal[-1, column])[-1]) - 1
        # Of several, the one furthest out leads: the rest may only follow from it.
        span = guards.high[column] - guards.low[column]
        out = max(low - value, value - high, 0) / span if span > 0 else 10
        strength = _GUARD + 10 * float(np.log1p(min(out, 1e6)))
        found[column] = Suspect(
            column, strength, True, reason, value, float(low), float(high), since
        )
    return found


class _Look:
    def __init__(self, profile: Profile, values: Floats, standard: Floats, rows: int) -> None:
        self._profile, self._values = profile, values[-1, profile.scaler.moving]
        features = profile.residuals.features(profile.look(standard), min(rows, len(standard)))
        self._features = features[-1]
        self._evidence = profile.residuals.evidence(features)
        self.strength = np.where(np.isnan(standard[-1]), 0, self._evidence.max((1, 2)))

    def strayed_for(self, tag: int) -> int:
        return max(int(streak(self.strength[:, tag] > _STRAYED)[-1]) - 1, 0)

    def suspect(self, tag: int, strayed_for: int, *, echo: bool) -> Suspect:
        profile, evidence = self._profile, self._evidence[-1, ..., tag]
        # A steady offset makes the motion residual jump too, so "erratic" is the last resort.
        erratic = evidence[:, JITTER].max() > 2 * evidence[:, :JITTER].max()
        length, view = (
            (0, BALANCE) if erratic else divmod(int(evidence[:, :JITTER].argmax()), JITTER)
        )
        unit = profile.views.spread[view, tag] * profile.scaler.scale[tag]
        unit /= 1 if view == LEVEL else profile.views.gain[tag]
        size, feature = profile.residuals.size[length, view, tag], self._features[length, view, tag]
        value, strength = float(self._values[tag]), float(self.strength[-1, tag])
        centre = value - SOFT * sinh(feature * size / SOFT) * unit
        reach = SOFT * sinh(DEVIATIONS * size / SOFT) * unit
        return Suspect(
            int(np.flatnonzero(profile.scaler.moving)[tag]),
            strength * (_ECHO if echo else 1),
            strength >= STRONG and not echo,
            "erratic" if erratic else "high" if feature > 0 else "low",
            value,
            float(centre - reach),
            float(centre + reach),
            strayed_for,
        )


def _harden(softened: Singles) -> Floats:
    return np.asarray(SOFT * np.sinh(softened.astype(np.float64) / SOFT))
