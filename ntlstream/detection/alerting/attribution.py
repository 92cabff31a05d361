"""Which tags are behind a high score.

A wrong tag also upsets the residuals of every tag that is predicted from it. So suspects are
taken one at a time, and each is treated as missing before the next is sought.
"""

from dataclasses import dataclass, replace

import numpy as np

from ntlstream.detection.detectors.guards import Breach, Sensed
from ntlstream.detection.detectors.linear import JITTER, LEAD, MOST_FREEDOM, SOFT
from ntlstream.detection.features.residuals import BALANCE, LEVEL, Singles
from ntlstream.detection.features.trailing import streak
from ntlstream.detection.profile import FEATURE_LEAD, WINDOW, Profile
from ntlstream.records import Floats, Reason

STRONG = 10.0  # evidence, in nats, of a tag that is clearly wrong
DEVIATIONS = 3  # on either side, in an expected range
_GUARD = 200.0
_ROUNDS = 3
_LISTED = 5
_STRAYED = 4.5
_ECHO = 0.5  # what is left of a tag's evidence when an earlier suspect explains it
_EXCUSED = 0.25
_TWINS = 0.97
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
    sensed = profile.sense(values, WINDOW + 1)
    values, signal, found = sensed.values, sensed.signal, _guarded(profile, sensed, limits)
    columns = np.flatnonzero(profile.scaler.moving)
    standard = profile.scaler.standardise(signal[-FEATURE_LEAD - _LOOKED_BACK :])
    first = look = _Look(profile, values, standard)
    for round_ in range(_ROUNDS):
        aside = np.array([column in found for column in columns.tolist()])
        if aside.any():
            look = _Look(profile, values, np.where(aside, np.nan, standard))
        tag = int(look.strength.argmax())
        if look.strength[tag] < (STRONG / 2 if found or round_ else 1e-9):
            break
        found[columns[tag]] = look.suspect(tag, echo=False)
    for tag in np.argsort(-first.strength, kind="stable")[:_LISTED].tolist():
        if columns[tag] not in found and first.strength[tag] > _STRAYED:
            found[columns[tag]] = first.suspect(tag, echo=True)
    return _without_repeats(list(found.values()), profile)


def _without_repeats(found: list[Suspect], profile: Profile) -> list[Suspect]:
    """A pump's state and its flow tell one story, so the weaker of such twins steps back."""
    moving, place = profile.scaler.moving, profile.scaler.moving.cumsum() - 1
    ranked: list[Suspect] = []
    told: list[int] = []
    for suspect in sorted(found, key=lambda suspect: -suspect.strength):
        if moving[suspect.column]:
            tag = place[suspect.column]
            if (np.abs(profile.views.correlation[tag, told]) > _TWINS).any():
                suspect = replace(suspect, strength=suspect.strength * _EXCUSED)
            told.append(tag)
        ranked.append(suspect)
    return sorted(ranked, key=lambda suspect: -suspect.strength)


def expected(profile: Profile, values: Floats) -> tuple[Floats, Floats]:
    """Each tag's range in each row, given the other tags then."""
    signal = profile.sense(values, len(values)).signal
    standard = profile.scaler.standardise(signal)
    views, moving = profile.views, profile.scaler.moving
    unit = views.spread[BALANCE] / views.gain * profile.scaler.scale
    centre = signal[:, moving] - views(standard, len(standard))[:, BALANCE] * unit
    reach = _harden(DEVIATIONS * profile.residuals.size[0, BALANCE]) * unit
    low, high = (
        np.tile(end, (len(values), 1)) for end in (profile.guards.low, profile.guards.high)
    )
    low[:, moving], high[:, moving] = centre - reach, centre + reach
    before = np.where(profile.scaler.totaliser, values - signal, 0)  # a totaliser's last reading
    return low + before, high + before


def _guarded(profile: Profile, sensed: Sensed, limits: Floats) -> dict[int, Suspect]:
    guards, (values, signal) = profile.guards, sensed
    breaches = profile.breaches(values, sensed, limits, min(_LOOKED_BACK, len(values)))
    found = {}
    for column in np.flatnonzero(breaches[-1]).tolist():
        value, breach = float(values[-1, column]), Breach(breaches[-1, column])
        before = (
            np.nan_to_num(value - signal[-1, column]) if profile.scaler.totaliser[column] else 0
        )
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
            reason, since = "frozen", int(streak(values[:, column] == value)[-1]) - 1
        # Of several, the one furthest out leads: the rest may only follow from it.
        span = guards.high[column] - guards.low[column]
        out = max(low - value, value - high, 0) / span if span > 0 else 10
        strength = _GUARD + 10 * float(np.log1p(min(out, 1e6)))
        found[column] = Suspect(
            column, strength, True, reason, value, float(low), float(high), since
        )
    return found


class _Look:
    """The last rows' evidence against each moving tag."""

    def __init__(self, profile: Profile, values: Floats, standard: Floats) -> None:
        self._profile, self._moving = profile, np.flatnonzero(profile.scaler.moving)
        features = profile.residuals.features(
            profile.look(standard, min(_LOOKED_BACK + LEAD, len(standard))),
            min(_LOOKED_BACK, len(standard)),
        )
        # One tail for all, or a large fault would be blamed on the tag with the lightest.
        evidence = MOST_FREEDOM / 2 * np.log1p(np.square(features) / MOST_FREEDOM)
        self._strays = evidence.max((1, 2)) > _STRAYED
        self._value = values[-1, self._moving]
        # A totaliser's range is that of its increase, on top of its last reading.
        base = self._value - (standard[-1] * profile.scaler.scale + profile.scaler.centre)
        base = np.where(profile.scaler.totaliser[self._moving], base, 0)
        self._known = np.stack([profile.guards.low, profile.guards.high])[:, self._moving] + base

        # A tag at the end of its range is not to blame when others imply a value beyond it, nor
        # an actuator when they imply a value nearer to its own state than to the next.
        pinned_low, pinned_high = self._value == self._known
        signed = features[-1, :, :JITTER]
        excused = (signed > 0) & pinned_low | (signed < 0) & pinned_high
        self._units = profile.views.spread * profile.scaler.scale
        self._units[BALANCE:] /= profile.views.gain
        self._sizes = profile.residuals.size[:, :JITTER]
        self._misses = _harden(signed * self._sizes) * self._units
        gap = np.fmin.reduce(np.diff(profile.guards.states[:, self._moving], axis=0))
        excused |= np.abs(self._misses) < gap / 2
        excused[:, LEVEL] = False
        evidence[-1, :, :JITTER][excused] *= _EXCUSED
        self._evidence = evidence[-1]
        self.strength = np.where(np.isnan(standard[-1]), 0, self._evidence.max((0, 1)))

    def suspect(self, tag: int, *, echo: bool) -> Suspect:
        strayed_for = max(int(streak(self._strays[:, tag])[-1]) - 1, 0)
        reason, low, high = self._expectation(tag)
        strength = float(self.strength[tag]) * (_ECHO if echo else 1)
        on_its_own = strength >= STRONG and not echo
        column, value = int(self._moving[tag]), float(self._value[tag])
        return Suspect(column, strength, on_its_own, reason, value, low, high, strayed_for)

    def _expectation(self, tag: int) -> tuple[Reason, float, float]:
        """From the plainest view that shows the trouble."""
        profile, evidence, value = self._profile, self._evidence[..., tag], self._value[tag]
        lowest, highest = self._known[:, tag]
        by_view = evidence.max(0)
        if by_view[LEVEL] > _STRAYED and not lowest <= value <= highest:
            return "high" if value > highest else "low", float(lowest), float(highest)
        # A steady offset makes the motion residual jump too, so "erratic" is the last resort.
        erratic = by_view[JITTER] > 2 * by_view[:JITTER].max()
        view = BALANCE if erratic or by_view[BALANCE] > _STRAYED else int(by_view[:JITTER].argmax())
        length = 0 if erratic else int(evidence[:, view].argmax())
        miss = self._misses[length, view, tag]
        centre = value - miss
        reach = _harden(DEVIATIONS * self._sizes[length, view, tag]) * self._units[view, tag]
        ends = np.array([centre - reach, centre + reach])
        states = profile.guards.states[:, self._moving[tag]]
        others = states[np.sign(miss) * (value - states) > 0]  # on the side that was expected
        if len(others):
            ends[:] = others[np.abs(others - centre).argmin()]
        elif not profile.views.wandering[tag] and ends[0] < highest and ends[1] > lowest:
            ends = ends.clip(lowest, highest)
        reason: Reason = "erratic" if erratic else "high" if miss > 0 else "low"
        return reason, float(ends[0]), float(ends[1])


def _harden(softened: Singles) -> Floats:
    return np.asarray(SOFT * np.sinh(softened.astype(np.float64) / SOFT))
