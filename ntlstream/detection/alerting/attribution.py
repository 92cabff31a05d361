"""Which tags are behind a high score, and what was expected of them.

A tag's value, its expected range and its direction all come from one feature at one row, so the
value always lies outside the range, on the side that is named.
"""

from dataclasses import dataclass, replace
from math import isnan
from typing import NamedTuple

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.detectors.guards import Rule
from ntlstream.detection.ensemble import Assessment, Ensemble
from ntlstream.detection.features.kinds import near
from ntlstream.detection.features.means import LENGTHS
from ntlstream.detection.features.residuals import BALANCE, BASES, JITTER, LEVEL, MOTION
from ntlstream.detection.features.sizes import USUAL
from ntlstream.detection.features.trailing import streak, trailing_mean
from ntlstream.detection.profile import EARLIER, LARGEST
from ntlstream.records import Evidence, Floats, Reason, Rows

LIMIT_NATS = 100.0  # a passed limit leads whatever else is wrong
_LISTED = 6
_FAINT = 0.25  # of the strongest tag's evidence; a tag with less is not named
_FAR_BEHIND = 4.0  # nats; nor is one with so much less, which is several times nearer its range
_PLAIN = 1.5  # a value this many times as far out as its range reaches needs no subtler basis
# (lengths, rows): the rows that each mean is of.
_WITHIN = (np.arange(LENGTHS[-1])[::-1] < np.array(LENGTHS)[:, None]).astype(np.float64)
# Places in a `_Stray`. A lasting offset comes first: the later bases also react as a fault ends.
_PLAINEST = [
    JITTER * length + basis for length in range(len(LENGTHS)) for basis in (BALANCE, LEVEL)
]


class _Stray(NamedTuple):
    """How one tag has strayed. The lists go by length, and within that by basis, without jitter."""

    rows: int  # for which it has
    erratic: bool
    misses: list[float]  # in its own unit
    reach: list[float]  # of its expected range
    out: list[float]  # how many times as far it is


@dataclass(frozen=True)
class Explainer:
    """For the rows of one assessment, which are the last of `rows`."""

    config: Config
    ensemble: Ensemble
    rows: Rows
    found: Assessment
    limits: Floats

    def strengths(self, row: int | slice) -> Floats:
        return np.where(self.found.past_limit[row], LIMIT_NATS, self.found.evidence[row])

    def suspects(self, row: int) -> list[tuple[int, float]]:
        """The columns that stand out in a row and their evidence, the strongest first.

        A tag is left out if the others imply an impossible value for it: one of them is wrong.
        """
        features = self.found.features
        level, balance = features.residuals[row - features.count, [LEVEL, BALANCE]]
        possible = np.maximum(self.ensemble.profile.sizes.reach[0, LEVEL], np.abs(level))
        misled = (np.abs(level - balance) > possible) & ~self.found.past_limit[row]
        strengths = self.strengths(row) * ~misled
        strongest = self.found.evidence[row].max()
        floor = max(_FAINT * strongest, strongest - _FAR_BEHIND)
        order = np.argsort(-strengths, kind="stable")[:_LISTED].tolist()
        return [(tag, float(strengths[tag])) for tag in order if strengths[tag] > floor]

    def evidence(self, row: int, columns: list[int]) -> list[Evidence]:
        if not columns:
            return []
        back, kinds = row - self.found.features.count, self.ensemble.profile.kinds
        tick, past = int(self.rows.time[back]), self.found.past_limit[row]
        found = []
        for column, stray in zip(columns, self._strays(back, columns), strict=True):
            tag, value = self.rows.tags[column], float(self.rows.values[back, column])
            if kinds.turn[column] and not past[column]:
                value = float(near(np.array(value), kinds.bearing[column], kinds.turn[column]))
            unit = self.config.tag(tag).unit
            plain = Evidence(tag, 0, "erratic", value, value, value, unit, tick, tick, False)
            if past[column]:
                found.append(self._past_limit(plain, column))
            elif self.found.guarded[row, column]:
                found.append(self._guarded(plain, row, column))
            else:
                found.append(self._strayed(plain, stray, back, column))
        return found

    def _past_limit(self, plain: Evidence, column: int) -> Evidence:
        """A limit that is not set is shown as that end of the tag's usual range."""
        (floor, ceiling), profile = self.limits[:, column], self.ensemble.profile
        reach = profile.sizes.reach[0, LEVEL, column] * profile.scaler.unit[column]
        moving = profile.kinds.moving[column] and not profile.kinds.counting[column]
        centre = profile.scaler.centre[column] if moving else np.nan
        low = np.fmin(centre - reach, ceiling) if np.isnan(floor) else floor
        high = np.fmax(centre + reach, floor) if np.isnan(ceiling) else ceiling
        return replace(plain, reason="limit", expected_low=float(low), expected_high=float(high))

    def _guarded(self, plain: Evidence, row: int, column: int) -> Evidence:
        guards, features = self.ensemble.guards, self.found.features
        rule, back = self.found.by_rule[row, :, column].argmax(), row - features.count
        if rule == Rule.FROZEN:
            values = self.rows.values[: back + 1 or None, column][-guards.context :]
            run = int(streak((values == plain.value) | np.isnan(values))[-1]) - 1
            return replace(plain, reason="frozen", moved_at=plain.at - run * self.config.period)
        if rule == Rule.NEW_STATE:
            low, high = np.nanquantile(guards.states[:, column], [0, 1]).tolist()
            if low < plain.value < high:  # between two states, so the nearer one is named
                low = high = _nearest(guards.states[:, column], plain.value)
            return _expecting(plain, low, high, "new_state")
        if rule == Rule.OVERDUE:
            stay, baseline = guards.routines.allowed[:, column], features.baseline
            lasted = int(stay[baseline.stay[:, column] >= stay].max()) * self.config.period
            low, high = guards.routines.usual[:, column] + baseline.offset[column]
            return _expecting(replace(plain, moved_at=plain.at - lasted), low, high, "overdue")
        ends = plain.value - features.signal[back, column] + guards.increases[:, column]
        if np.isnan(ends[0]) or ends[0] <= plain.value <= ends[1]:
            ends[:] = np.fmax.reduce(guards.totals[:, column])
        return _expecting(plain, *ends)

    def _strays(self, back: int, columns: list[int]) -> list[_Stray]:
        profile, features, end = self.ensemble.profile, self.found.features, back + 1 or None
        unit, window = profile.scaler.unit[columns], features.window
        known = ~np.isnan(features.signal[:end][-LENGTHS[-1] :, columns])
        within = _WITHIN[:, -len(known) :]
        residuals = features.residuals[:end][-len(known) :, :JITTER, columns] * unit
        sums = (within @ residuals.reshape(len(known), -1)).reshape(-1, *residuals.shape[1:])
        misses = sums / np.maximum(within @ known, 1)[:, None]
        reach = profile.sizes.reach[:, :JITTER, columns] * unit
        reach *= features.baseline.widening[:JITTER, columns]
        if window.after_switch is not None:
            reach *= window.after_switch[back, columns]
        if window.in_rare_state is not None:
            reach *= window.in_rare_state[back][:JITTER, columns]
        lately = features.z[:end][-EARLIER - 1 :, ..., columns]
        z, sizes = lately[-1], np.abs(lately)
        out = np.abs(misses) / np.maximum(reach, 1e-300) * (sizes[-1, :, :JITTER] > USUAL / 2)
        erratic = z[1:, JITTER].max(0) > 1.5 * sizes[-1, 1:, :JITTER].max((0, 1))
        erratic &= z[2, JITTER] > USUAL
        rows = np.logical_and.accumulate(sizes.max((1, 2))[::-1] > USUAL).sum(0)
        tables = (each.reshape(-1, len(columns)).T.tolist() for each in (misses, reach, out))
        return list(map(_Stray, rows.tolist(), erratic.tolist(), *tables))

    def _strayed(self, plain: Evidence, stray: _Stray, back: int, column: int) -> Evidence:
        """From the plainest feature that shows the trouble: a single reading rather than a mean."""
        profile, period = self.ensemble.profile, self.config.period
        moved_at, furthest = plain.at - max(stray.rows - 1, 0) * period, max(stray.out)
        if furthest <= 1 or stray.erratic:
            centre, half = plain.value - stray.misses[MOTION], stray.reach[MOTION]
            plain = replace(plain, moved_at=moved_at, basis="jitter")
            return _expecting(plain, centre - half, centre + half, "erratic")
        plainly = (each for each in _PLAINEST if stray.out[each] > max(_PLAIN, furthest / 4))
        place = next(plainly, stray.out.index(furthest))
        (length, basis), miss, value = divmod(place, JITTER), stray.misses[place], plain.value
        if length:
            features, end = self.found.features, back + 1 or None
            signal, fresh = (
                each[:end, column][-LENGTHS[length] :] for each in (features.signal, features.fresh)
            )
            value = float(fresh[signal == signal].mean())
        # Residuals stop at a million deviations, and a wilder value must not take its range along.
        seen = value if profile.kinds.counting[column] else profile.scaler.within(value, column)
        low, high = seen - miss - stray.reach[place], seen - miss + stray.reach[place]
        states = self.ensemble.guards.states[:, column]
        dwells = not length and not isnan(states[0])
        if dwells and len(others := states[(value - states) * miss > 0]):
            low = high = _nearest(others, seen - miss)
        reason: Reason = "high" if value > high else "low"
        where = plain.unit, plain.at, moved_at, False
        span = LENGTHS[length] * period if length else 0
        return Evidence(plain.tag, 0, reason, value, low, high, *where, BASES[basis], span)


def expected(ensemble: Ensemble, rows: Rows, evidence: Evidence) -> tuple[Floats, Floats]:
    """The range of the evidence's tag in each row, on its basis. At its tick, that is its range.

    The baseline of that time is not stored, but it only shifts the range, so the evidence gives it.
    """
    ends = np.array([evidence.expected_low, evidence.expected_high])[:, None]
    at = int(rows.time.searchsorted(evidence.at))
    shift = np.zeros(len(rows))
    if evidence.basis and at < len(rows) and evidence.tag in rows.tags:
        column, profile = rows.tags.index(evidence.tag), ensemble.profile
        signal = profile.kinds.signal(fresh := profile.kinds.fresh(rows).clip(-LARGEST, LARGEST))
        basis = MOTION if evidence.basis == "jitter" else BASES.index(evidence.basis)
        standard, own = profile.scaler.standardise(signal), slice(column, column + 1)
        misses = profile.residuals.on(basis, standard, own)[:, 0] * profile.scaler.unit[column]
        centre = np.where(np.isnan(signal[:, column]), np.nan, fresh[:, column] - misses)
        centre = trailing_mean(centre, max(evidence.averaged_over // ensemble.period, 1))
        shift = centre - centre[at]
    low, high = ends + shift
    return low, high


def _nearest(states: Floats, value: float) -> float:
    return float(states[np.nanargmin(np.abs(states - value))])


def _expecting(plain: Evidence, low: float, high: float, reason: Reason | None = None) -> Evidence:
    reason = reason or ("high" if plain.value > high else "low")
    return replace(plain, reason=reason, expected_low=float(low), expected_high=float(high))
