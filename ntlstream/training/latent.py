"""Latent labels: which stretches of unlabelled history are faults (thesis 4.1).

The thesis labels a fixed share of every batch. A plant's faults come in long runs, so most
batches hold none and normal rows would get the label. Here labels are regions over the whole
history, and the contamination is their upper limit: clean history gets none.
"""

from collections import Counter

import numpy as np

from ntlstream.detection.calibration import GUARD_SCORE, Calibration, fuse
from ntlstream.detection.profile import Profile
from ntlstream.detection.trailing import runs, streak, widen
from ntlstream.detection.views import Singles
from ntlstream.detection.viterbi import Hmm
from ntlstream.members import SPAN, Member
from ntlstream.records import Flags, Floats, Ints
from ntlstream.training.history import History

ROUNDS = 3
SUSPECTED = 1.5  # times the contamination is set aside while the rest is measured
LEVEL = 6.0
CLEAR = 10.0  # the score that a fault's stronger half reaches
SHORTEST = 8  # rows
ROUTINE, ROUTINE_STATE = 8, 3  # so many alike are how the plant runs; fewer if an actuator shows it
_REGIONS = Hmm(LEVEL, margin=4, opens_in=2, closes_in=6)


def seed(history: History, period: int, share: float) -> Flags:
    """From the linear detector and the guards, refitted without what they suspect.

    A fault widens the very sizes that it is measured by, so it stands out only when set aside.
    """
    values, trusted = history.rows.values, history.usable & ~history.fault
    open_to_doubt = trusted & ~history.normal
    aside, actuators = np.zeros(len(values), bool), None
    if not share:
        return aside
    for round_ in range(ROUNDS + 1):
        if not _varies(values[trusted & ~aside]):
            return np.zeros(len(values), bool)
        profile, views = Profile.fit(values, trusted & ~aside, period)
        actuators = ~np.isnan(profile.guards.states[0]) if actuators is None else actuators
        score = np.where(open_to_doubt, linear_score(profile, views, values, trusted & ~aside), 0)
        if round_ < ROUNDS:
            aside = (
                _highest(score, int(min(SUSPECTED * share, 0.45) * trusted.sum())) & open_to_doubt
            )
    found = regions(score, int(SUSPECTED * share * trusted.sum()))
    routine = _routine(found, profile, views, values[:, actuators], trusted)
    return flags(found[~routine], len(values)) & open_to_doubt


def relabelled(
    member: Member, inputs: Singles, history: History, seeds: Flags, share: float
) -> Flags:
    """The seeds, and the regions that rank highest by normal minus anomalous loss (eq. 4.4).

    A network takes some of any history for odd, so it may only add to history that holds faults.
    """
    quota = int(share * history.usable.sum() - seeds.sum())
    if not seeds.any() or quota <= 0:
        return seeds
    rows = np.flatnonzero(streak(history.usable) >= SPAN)
    normal_loss, anomalous_loss, _ = member.assess(inputs, rows)
    ranked, score = (normal_loss - anomalous_loss) / member.terms, np.zeros(len(seeds))
    score[rows] = Calibration.fit(ranked[history.clear_of(seeds)[rows]])(ranked)
    open_to_doubt = history.usable & ~history.fault & ~history.normal & ~seeds
    return seeds | flags(regions(score * open_to_doubt, quota), len(seeds)) & open_to_doubt


def linear_score(profile: Profile, views: Singles, values: Floats, normal: Flags) -> Floats:
    raw = profile.residuals.score_all(views)
    score = fuse(Calibration.fit(raw[normal])(raw)[:, None], np.ones(1))
    no_limits = np.full((2, values.shape[1]), np.nan)
    breached = profile.guards.check(profile.sense(values), no_limits, len(values)).any(1)
    return np.asarray(score + GUARD_SCORE * breached)


def regions(score: Floats, quota: int) -> Ints:
    """The first and last row of the clearest regions, until they hold `quota` rows."""
    found = np.array(list(_REGIONS.regions(score)), np.int64).reshape(-1, 2)
    lengths = found[:, 1] - found[:, 0] + 1
    strength = np.array([np.median(score[first : last + 1]) for first, last in found])
    order = np.argsort(-strength, kind="stable")
    order = order[(lengths[order] >= SHORTEST) & (strength[order] >= CLEAR)]
    return np.asarray(found[np.sort(order[lengths[order].cumsum() - lengths[order] < quota])])


def flags(spans: Ints, rows: int) -> Flags:
    marked = np.zeros(rows, bool)
    for first, last in spans:
        marked[first : last + 1] = True
    return marked


def _highest(score: Floats, count: int) -> Flags:
    """The rows around the highest scores that last."""
    smooth = widen(np.log1p(score), 1, SHORTEST)  # over the rows up to each
    around = widen(smooth[::-1], 1, SHORTEST, np.maximum)[::-1]
    return np.asarray(around > np.sort(around)[-count - 1])


def _varies(values: Floats) -> bool:
    return bool((np.fmax.reduce(values) > np.fmin.reduce(values)).any())


def _routine(
    found: Ints, profile: Profile, views: Singles, actuators: Floats, trusted: Flags
) -> Flags:
    """A weekly backwash is as rare as a fault, but it comes again and again in the same way."""
    inside = flags(found, len(views))
    leaders, states = [], []
    for first, last in found:
        part = views[first : min(last + 1, first + 256)]
        evidence = profile.residuals.evidence(profile.residuals.features(part, len(part)))
        leaders.append(int(evidence.max((1, 2)).sum(0).argmax()))
        held = {
            (tag, state)
            for tag, column in enumerate(actuators[first : last + 1].T)
            for state in np.unique(column[~np.isnan(column)]).tolist()
        }
        states.append(held)
    rare = {
        (tag, state)
        for tag, state in set().union(*states)
        if 2 * (there := trusted & (actuators[:, tag] == state))[inside].sum() >= there.sum()
        and len(runs(there)) >= ROUTINE_STATE
    }
    alike = Counter(leaders)
    return np.array(
        [
            alike[tag] >= ROUTINE or bool(held & rare)
            for tag, held in zip(leaders, states, strict=True)
        ],
        bool,
    )
