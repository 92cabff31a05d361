"""Which tags are behind a high score, and what was expected of them.

A tag's value, its expected range and its direction all come from one feature at one row, so the
value always lies outside the range, on the side that is named.
"""

from dataclasses import dataclass, replace

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.detectors.guards import Rule
from ntlstream.detection.ensemble import Assessment, Ensemble
from ntlstream.detection.features.kinds import near
from ntlstream.detection.features.residuals import BALANCE, BASES, JITTER, LEVEL, MOTION
from ntlstream.detection.features.sizes import LENGTHS, USUAL
from ntlstream.detection.features.trailing import streak, trailing_mean
from ntlstream.detection.profile import EARLIER, LARGEST
from ntlstream.records import Evidence, Floats, Reason, Rows

LIMIT_NATS = 100.0  # a passed limit leads whatever else is wrong
_LISTED = 6
_FAINT = 0.25  # of the strongest tag's evidence; a tag with less is not named
_FAR_BEHIND = 4.0  # nats; nor is one with so much less, which is several times nearer its range
_PLAIN = 1.5  # a value this many times as far out as its range reaches needs no subtler basis


@dataclass(frozen=True)
class Explainer:
    """For the rows of one assessment, which are the last of `rows`."""

    config: Config
    ensemble: Ensemble
    rows: Rows
    found: Assessment
    limits: Floats

    def strengths(self, row: int) -> Floats:
        return np.where(self.found.past_limit[row], LIMIT_NATS, self.found.evidence[row])

    def suspects(self, row: int) -> list[tuple[int, float]]:
        """The columns that stand out in a row and their evidence, the strongest first.

        A tag is left out if the others imply an impossible value for it: one of them is wrong.
        """
        features = self.found.features
        level, balance = features.residuals[row - features.count, [LEVEL, BALANCE]]
        possible = np.maximum(self.ensemble.profile.sizes.reach()[0, LEVEL], np.abs(level))
        misled = (np.abs(level - balance) > possible) & ~self.found.past_limit[row]
        strengths = self.strengths(row) * ~misled
        strongest = self.found.evidence[row].max()
        floor = max(_FAINT * strongest, strongest - _FAR_BEHIND)
        order = np.argsort(-strengths, kind="stable")[:_LISTED].tolist()
        return [(tag, float(strengths[tag])) for tag in order if strengths[tag] > floor]

    def evidence(self, row: int, column: int) -> Evidence:
        back, tag = row - self.found.features.count, self.rows.tags[column]
        tick, value = int(self.rows.time[back]), float(self.rows.values[back, column])
        kinds = self.ensemble.profile.kinds
        if kinds.turn[column] and not self.found.past_limit[row, column]:
            value = float(near(np.array(value), kinds.bearing[column], kinds.turn[column]))
        unit = self.config.tag(tag).unit
        plain = Evidence(tag, 0, "erratic", value, value, value, unit, tick, tick, False)
        if self.found.past_limit[row, column]:
            return self._past_limit(plain, column)
        if self.found.guarded[row, column]:
            return self._guarded(plain, row, column)
        z = self.found.features.z[: back + 1 or None, ..., column][-EARLIER - 1 :]
        strayed = max(int(streak(np.abs(z).max((1, 2)) > USUAL)[-1]) - 1, 0)
        plain = replace(plain, moved_at=tick - strayed * self.config.period)
        return self._strayed(plain, z[-1], back, column)

    def _past_limit(self, plain: Evidence, column: int) -> Evidence:
        """A limit that is not set is shown as that end of the tag's usual range."""
        (floor, ceiling), profile = self.limits[:, column], self.ensemble.profile
        reach = profile.sizes.reach()[0, LEVEL, column] * profile.scaler.unit[column]
        moving = profile.kinds.moving[column] and not profile.kinds.counting[column]
        centre = profile.scaler.centre[column] if moving else np.nan
        low = np.fmin(centre - reach, ceiling) if np.isnan(floor) else floor
        high = np.fmax(centre + reach, floor) if np.isnan(ceiling) else ceiling
        return replace(plain, reason="limit", expected_low=float(low), expected_high=float(high))

    def _guarded(self, plain: Evidence, row: int, column: int) -> Evidence:
        guards, features = self.ensemble.guards, self.found.features
        rule, back = guards.by_rule(features)[:, row, column].argmax(), row - features.count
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

    def _strayed(self, plain: Evidence, z: np.ndarray, back: int, column: int) -> Evidence:
        """From the plainest feature that shows the trouble: a single reading rather than a mean."""
        profile, features = self.ensemble.profile, self.found.features
        unit, end = profile.scaler.unit[column], back + 1 or None
        known = ~np.isnan(features.signal[:end, column][-LENGTHS[-1] :])
        residuals = features.residuals[:end, :JITTER, column][-len(known) :] * unit
        counts = np.array([max(known[-length:].sum(), 1) for length in LENGTHS])
        misses = np.array([residuals[-length:].sum(0) for length in LENGTHS]) / counts[:, None]
        reach = profile.sizes.reach()[:, :JITTER, column] * unit
        reach *= features.baseline.widening[:JITTER, column]
        reach *= profile.switching.after(self.rows.values[:end], 1)[0, column]
        reach *= profile.rare.during(self.rows.values[:end], 1)[0, :JITTER, column]
        out = np.abs(misses) / np.maximum(reach, 1e-300) * (np.abs(z[:, :JITTER]) > USUAL / 2)
        erratic = z[1:, JITTER].max() > 1.5 * np.abs(z[1:, :JITTER]).max()
        if out.max() <= 1 or (erratic and z[2, JITTER] > USUAL):
            centre, half = plain.value - misses[0, MOTION], reach[0, MOTION]
            return replace(
                _expecting(plain, centre - half, centre + half, "erratic"), basis="jitter"
            )
        # A lasting offset comes first. The later bases also react as a fault ends.
        order = [(length, basis) for basis in (BALANCE, LEVEL) for length in range(len(LENGTHS))]
        order.sort(key=lambda place: place[0])
        best = np.unravel_index(out.argmax(), out.shape)
        length, basis = next(
            (each for each in order if out[each] > max(_PLAIN, out.max() / 4)), best
        )
        values = features.fresh[:end, column][-LENGTHS[length] :]
        value = float(values[known[-len(values) :]].mean()) if length else plain.value
        # Residuals stop at a million deviations, and a wilder value must not take its range along.
        seen = value if profile.kinds.counting[column] else profile.scaler.within(value, column)
        centre = seen - misses[length, basis]
        ends = centre + reach[length, basis] * np.array([-1, 1])
        states = self.ensemble.guards.states[:, column]
        if not length and len(others := states[(value - states) * misses[0, basis] > 0]):
            ends[:] = _nearest(others, centre)
        span = LENGTHS[length] * self.config.period if length else 0
        return _expecting(
            replace(plain, value=value, basis=BASES[basis], averaged_over=span), *ends
        )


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
        residuals = profile.residuals(profile.scaler.standardise(signal), len(rows))
        basis = MOTION if evidence.basis == "jitter" else BASES.index(evidence.basis)
        misses = residuals[:, basis, column] * profile.scaler.unit[column]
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
