"""Latent labels: which stretches of unlabelled history are faults (thesis 4.1).

The thesis labels a fixed share of every batch. A plant's faults come in long runs, so most
batches hold none and normal rows would get the label. Here labels are regions over the whole
history, and the contamination is their upper limit: clean history gets none.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ntlstream.detection.alerting.viterbi import Hmm
from ntlstream.detection.calibration import GUARD_SCORE, Calibration
from ntlstream.detection.detectors.linear import Residuals, unseen_time
from ntlstream.detection.detectors.neural.network import SPAN, Network
from ntlstream.detection.features.residuals import LAGS, Singles
from ntlstream.detection.features.scaling import Scaler
from ntlstream.detection.features.trailing import flags, streak
from ntlstream.detection.profile import Profile
from ntlstream.records import Flags, Floats, Ints
from ntlstream.training.history.labels import CLEAR
from ntlstream.training.history.prepared import History
from ntlstream.training.limits import MIN_ROWS

SUSPECT = 6.0  # what a region's strongest quarter must score to be set aside; then `CLEAR`, to stay
SHORTEST = 8  # rows
WITH_AFTERMATH = 1.5  # times the contamination may be labelled
ROUTINE, ROUTINE_STATE = 8, 3  # so many alike are how the plant runs; fewer if an actuator shows it

_ROUNDS = 3
_MOST = 0.4  # of the history
_BLOCKS, _CALM_BLOCKS, _LONGEST_BLOCK = 24, 0.4, 4_000
_REGIONS = Hmm(level=4, margin=4, opens_in=2, closes_in=6)


def seed(history: History, period: int, share: float) -> Flags:
    """From the linear detector and the guards, refitted without what they suspect.

    A fault widens the very sizes that it is measured by, so it stands out only when set aside.
    """
    values, trusted = history.rows.values, history.usable & ~history.fault
    given = history.suspect
    if not share:
        return given
    open_to_doubt, rows = trusted & ~history.normal & ~given, int(trusted.sum())
    normal = history.clear_of(given)
    profile, views = history.profile(normal, period)
    actuators = values[:, ~np.isnan(profile.guards.states[0])]
    aside = given
    for _ in range(_ROUNDS):
        score = _suspicion(profile, views, normal, unseen_time(rows * period))
        found = _heeding(history, score, int(_MOST * rows), SUSPECT)
        suspected = given | flags(found, len(values)) & open_to_doubt
        if (suspected == aside).all():
            break
        aside, normal = suspected, history.clear_of(suspected)
        if not _can_be_fitted(values, normal):
            return given
        profile, views = history.profile(normal, period)
    # The worst of a kind of normal event stands out only while its milder kin are set aside too.
    # So those go back, and the rest are judged again until they hold.
    for least in (CLEAR, SUSPECT, SUSPECT):
        if (aside == given).all():
            return given
        score = _score(profile, views, values, normal) * aside * ~given
        found = _heeding(history, score, len(values), least)
        routine = _routine(found, profile, views, actuators, normal) & ~_meets(found, history.fault)
        kept = given | flags(found[~routine], len(values)) & open_to_doubt
        if (kept == aside).all():
            break
        aside, normal = kept, history.clear_of(kept)
        profile, views = history.profile(normal, period)
    quota = int(min(WITH_AFTERMATH * share, _MOST) * rows)
    return given | flags(_heeding(history, score * aside, quota, 0), len(values)) & aside


def _heeding(history: History, score: Floats, quota: int, least: float) -> Ints:
    """The clearest regions, but a verdict on part of a region holds for all of it."""
    score = score * history.usable
    every, clearest = regions(score, len(score), 0), regions(score, quota, least)
    chosen = np.isin(every[:, 0], clearest[:, 0]) & ~_meets(every, history.normal)
    return np.asarray(every[chosen | _meets(every, history.fault)])


def _meets(spans: Ints, marks: Flags) -> Flags:
    return np.array([marks[first : last + 1].any() for first, last in spans], bool)


def relabelled(
    network: Network, inputs: Singles, history: History, seeds: Flags, share: float
) -> Flags:
    """The seeds, and the regions that rank highest by normal minus anomalous loss (eq. 4.4).

    A network takes some of any history for odd, so it may only add to history that holds faults.
    """
    quota = int(share * history.usable.sum() - seeds.sum())
    if not seeds.any() or quota <= 0:
        return seeds
    rows = np.flatnonzero(streak(history.usable) >= SPAN)
    normal_loss, anomalous_loss, _ = network.assess(inputs, rows)
    ranked, score = (normal_loss - anomalous_loss) / network.terms, np.zeros(len(seeds))
    score[rows] = Calibration.fit(ranked[history.clear_of(seeds)[rows]])(ranked)
    open_to_doubt = history.usable & ~history.fault & ~history.normal & ~seeds
    return seeds | flags(regions(score * open_to_doubt, quota, CLEAR), len(seeds)) & open_to_doubt


def _suspicion(profile: Profile, views: Singles, normal: Flags, unseen: float) -> Floats:
    """The linear score, with each feature's size taken from the calmer blocks of the history."""
    rows = np.flatnonzero(normal)
    sizes = []
    for block in np.array_split(rows, min(max(len(rows) // 80, 5), _BLOCKS)):
        part = slice(block[0], min(block[-1] + 1, block[0] + _LONGEST_BLOCK))
        sizes.append(Residuals.fit(views[part], normal[part], unseen).size)
    size = np.quantile(sizes, _CALM_BLOCKS, axis=0).astype(np.float32)
    raw = replace(profile.residuals, size=size).score_all(views)
    low, middle = np.quantile(raw[normal], [0.25, 0.5])
    return np.asarray(np.maximum((raw - middle) / max(2 * (middle - low), 1), 0))


def _score(profile: Profile, views: Singles, values: Floats, normal: Flags) -> Floats:
    raw = profile.residuals.score_all(views)
    no_limits = np.full((2, values.shape[1]), np.nan)
    breached = profile.breaches(
        values, profile.sense(values, len(values)), no_limits, len(values)
    ).any(1)
    return np.asarray(Calibration.fit(raw[normal])(raw) + GUARD_SCORE * breached)


def regions(score: Floats, quota: int, least: float) -> Ints:
    """The first and last row of the clearest regions, until they hold `quota` rows."""
    found = np.array(list(_REGIONS.regions(score)), np.int64).reshape(-1, 2)
    lengths = found[:, 1] - found[:, 0] + 1
    strength = np.array([np.quantile(score[first : last + 1], 0.75) for first, last in found])
    order = np.argsort(-strength, kind="stable")
    order = order[(lengths[order] >= SHORTEST) & (strength[order] >= least)]
    return np.asarray(found[np.sort(order[lengths[order].cumsum() - lengths[order] < quota])])


def _can_be_fitted(values: Floats, normal: Flags) -> bool:
    enough = (streak(normal) >= SPAN + LAGS).sum() >= MIN_ROWS / 4
    return bool(enough and Scaler.fit(values, normal).moving.any())


def _routine(
    found: Ints, profile: Profile, views: Singles, actuators: Floats, normal: Flags
) -> Flags:
    """A daily backwash is as rare as a fault, but it comes again and again in the same way.

    Regions are alike if they last about as long and are led by one tag, or show one actuator
    state that is rare elsewhere.
    """
    lengths = found[:, 1] - found[:, 0] + 1
    alike: dict[tuple[int, float | None], list[int]] = defaultdict(list)
    for index, (first, last) in enumerate(found):
        part = views[first : min(last + 1, first + 256)]
        evidence = profile.residuals.evidence(profile.residuals.features(part, len(part)))
        alike[int(evidence.max((1, 2)).sum(0).argmax()), None].append(index)
        for tag, column in enumerate(actuators.T):
            for state, rows in zip(
                *np.unique(column[first : last + 1], return_counts=True), strict=True
            ):
                if np.count_nonzero(column[normal] == state) < rows:
                    alike[tag, state].append(index)
    routine = np.zeros(len(found), bool)
    for (_, state), each in alike.items():
        typical = np.array(each)[np.abs(np.log(lengths[each] / np.median(lengths[each]))) < 0.3]
        routine[typical] |= len(typical) >= (ROUTINE if state is None else ROUTINE_STATE)
    return routine
