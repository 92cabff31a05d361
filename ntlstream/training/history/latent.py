"""Latent labels: which stretches of unlabelled history are faults (thesis 4.1).

The thesis labels a fixed share of every batch. A plant's faults come in long runs, so most
batches hold none and normal rows would get the label. Here labels are regions over the whole
history, and the contamination is their upper limit: clean history gets none.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ntlstream.detection.alerting.viterbi import Hmm
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.calibration import Calibration
from ntlstream.detection.detector import pooled
from ntlstream.detection.detectors.guards import Guards
from ntlstream.detection.detectors.linear import Linear
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.kinds import Kind, Kinds
from ntlstream.detection.features.sizes import USUAL
from ntlstream.detection.features.trailing import flags, streak
from ntlstream.detection.profile import Features
from ntlstream.records import Flags, Floats, Ints, Label, Singles
from ntlstream.times import DAY
from ntlstream.training.history.prepared import History, marked
from ntlstream.training.history.replay import Replay, parts
from ntlstream.training.limits import MIN_ROWS

SUSPECT = 3.5  # what a region's strongest quarter must score to be set aside for a second look
CLEAR = 7.0  # and then to stay aside: normal running does not hold such a score for long
SHORTEST = 8  # rows; a briefer excursion moves no size, so it needs no label
WITH_AFTERMATH = 1.5  # times the contamination may be labelled, as a region outlasts its fault
# So many alike, and as many for each day, are how the plant runs; fewer if an actuator shows it.
ROUTINE, ROUTINE_A_DAY, ROUTINE_STATE = 8, 0.5, 3

_MOST = 0.4  # of the history; beyond that, the faults would be the plant's normal
# Sizes come from a block a little calmer than the median, which has no fault unless most blocks do.
# A long block is only read in part, to bound the time.
_BLOCKS, _CALM_BLOCKS, _LONGEST_BLOCK = 24, 0.4, 2_000
# Twice what a median row may score: low enough to take in a fault's faint start and end.
_REGIONS = Hmm(level=2.8, margin=2, opens_in=2, closes_in=6)


@dataclass(frozen=True)
class Latent:
    faults: Flags
    routine: Flags  # as odd as a fault, but too regular to be one


def find(history: History, period: int, share: float) -> Latent:
    """From the linear detector and the guards, refitted without what they suspect.

    A fault widens the very sizes that it is measured by, so it stands out only when set aside.
    """
    trusted, given = history.usable & ~history.fault, history.suspect
    rows, routine = len(given), np.zeros(len(given), bool)
    if not share:
        return Latent(given, routine)
    unlabelled, normal = trusted & ~history.normal & ~given, history.clear_of(given)
    first = Replay.fit(history, normal, regimes=False)
    score, actuators = _suspicion(first, normal), first.profile.kinds.are(Kind.STATE)
    del first  # a replay is several times the size of the history
    aside = flags(_heeding(history, score, int(_MOST * trusted.sum()), SUSPECT), rows) & unlabelled
    # The worst of a kind of normal event stands out only while its milder kin are set aside too.
    # So those go back, and the rest are judged again until they hold.
    for _ in range(3):
        normal = history.clear_of(given | aside)
        if not aside.any() or not _can_be_fitted(history, normal):
            return Latent(given, routine)
        replay = Replay.fit(history, normal, regimes=False)
        score = _score(replay, normal)
        found = _heeding(history, score * aside, rows, CLEAR)
        regular = _routine(found, replay, actuators, normal, period) & ~_meets(found, history.fault)
        del replay
        routine |= flags(found[regular], rows)
        aside, before = flags(found[~regular], rows) & unlabelled, aside
        if aside.sum() >= 0.8 * before.sum():
            break
    quota = int(min(WITH_AFTERMATH * share, _MOST) * trusted.sum())
    return Latent(given | flags(_heeding(history, score * aside, quota, 0), rows) & aside, routine)


def carried(history: History, earlier: Bundle) -> Latent | None:
    """The `earlier` model's labels, or None if it finds a clear region that they do not cover.

    It was fitted without what is new, so it does for that time what setting a region aside does.
    """
    ensemble, rows = earlier.ensemble, history.rows.with_tags(earlier.tags)
    faults, routine = (
        marked(rows, [Label(*span, "suspect") for span in spans], "suspect")
        for spans in (earlier.origin.faults, earlier.origin.routine)
    )
    unlabelled = history.usable & ~history.fault & ~history.normal & ~history.suspect
    found = Latent(history.suspect | faults & unlabelled, routine & history.usable)
    if not (normal := history.clear_of(found.faults)).any():
        return None
    baseline, evidence = Baseline.new(len(rows.tags)), _evidence(ensemble.guards)
    each = (
        ensemble.profile.features(rows[:end], end - first, baseline) for first, end in parts(rows)
    )
    raw = np.concatenate([pooled(evidence(features)) for features in each])
    score = Calibration.fit(raw[normal])(raw) * (unlabelled & ~faults & ~routine)
    return None if len(regions(score, len(rows), CLEAR)) else found


def regions(score: Floats, quota: int, least: float) -> Ints:
    """The first and last row of the clearest regions, as far as they fit into `quota` rows."""
    found = np.array(list(_REGIONS.regions(score)), np.int64).reshape(-1, 2)
    lengths = found[:, 1] - found[:, 0] + 1
    strength = np.array([np.quantile(score[first : last + 1], 0.75) for first, last in found])
    chosen = []
    for index in np.argsort(-strength, kind="stable").tolist():
        if SHORTEST <= lengths[index] <= quota and strength[index] >= least:
            chosen.append(index)
            quota -= lengths[index]
    return np.asarray(found[sorted(chosen)])


def _heeding(history: History, score: Floats, quota: int, least: float) -> Ints:
    """The clearest regions, but a verdict on part of a region holds for all of it."""
    score = score * history.usable
    every, clearest = regions(score, len(score), 0), regions(score, quota, least)
    chosen = np.isin(every[:, 0], clearest[:, 0]) & ~_meets(every, history.normal)
    return np.asarray(every[chosen | _meets(every, history.fault)])


def _meets(spans: Ints, marks: Flags) -> Flags:
    return np.array([marks[first : last + 1].any() for first, last in spans], bool)


def _suspicion(replay: Replay, normal: Flags) -> Floats:
    """The linear score, with each feature's size taken from the calmer blocks of the history."""
    rows, sizes, shares = np.flatnonzero(normal), replay.profile.sizes, []
    for block in np.array_split(rows, min(max(len(rows) // 80, 5), _BLOCKS)):
        first, end = int(block[0]), int(min(block[-1] + 1, block[0] + _LONGEST_BLOCK))
        z = replay.features(first, end).z[first - end :][normal[first:end]]
        shares.append(np.quantile(np.abs(z), 0.99, axis=0) / USUAL)
    calm = np.quantile(shares, _CALM_BLOCKS, axis=0).clip(0.15, 1).astype(np.float32)
    profile = replace(replay.profile, sizes=replace(sizes, size=sizes.size * calm))
    raw = replace(replay, profile=profile).raw_scores(Linear().evidence)
    return Calibration.fit(raw[normal])(raw)


def _score(replay: Replay, normal: Flags) -> Floats:
    raw = replay.raw_scores(_evidence(replay.guards))
    return Calibration.fit(raw[normal])(raw)


def _evidence(guards: Guards) -> Callable[[Features], Singles]:
    return lambda features: np.maximum(Linear().evidence(features), guards.evidence(features))


def _can_be_fitted(history: History, normal: Flags) -> bool:
    enough = (streak(normal) > 2 * SHORTEST).sum() >= MIN_ROWS / 4
    return bool(enough and Kinds.fit(history.rows, normal, history.config).watched.any())


def _routine(found: Ints, replay: Replay, states: Flags, normal: Flags, period: int) -> Flags:
    """A daily backwash is as rare as a fault, but it comes again and again in the same way.

    Regions are alike if they last about as long and are led by one tag, or show one actuator
    state that is rare elsewhere. The tags that are `states` are those of the whole history.
    """
    lengths = found[:, 1] - found[:, 0] + 1
    actuators = replay.rows.values[:, states]
    usual = [
        dict(zip(*np.unique(each, return_counts=True), strict=True)) for each in actuators[normal].T
    ]
    alike: dict[tuple[int, float | None], list[int]] = defaultdict(list)
    for index, (first, last) in enumerate(found.tolist()):
        evidence = Linear().evidence(replay.features(first, min(last + 1, first + 256)))
        alike[int(evidence.sum(0).argmax()), None].append(index)
        for tag, column in enumerate(actuators[first : last + 1].T):
            for state, rows in zip(*np.unique(column, return_counts=True), strict=True):
                if usual[tag].get(state, 0) < rows:
                    alike[tag, state].append(index)
    often = max(ROUTINE, ROUTINE_A_DAY * normal.sum() * period / DAY)
    routine = np.zeros(len(found), bool)
    for (_, state), each in alike.items():
        typical = np.array(each)[np.abs(np.log(lengths[each] / np.median(lengths[each]))) < 0.3]
        routine[typical] |= len(typical) >= (often if state is None else ROUTINE_STATE)
    return routine
