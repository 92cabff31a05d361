"""From history to a bundle: find its faults, fit every detector, weigh each on held-out time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from ntlstream import members as networks
from ntlstream.bundle import Bundle, Origin
from ntlstream.config.schema import Config
from ntlstream.detection.budget import HeldOut
from ntlstream.detection.calibration import Calibration
from ntlstream.detection.profile import WARM_UP, Profile
from ntlstream.detection.scaling import Scaler
from ntlstream.detection.trailing import held, runs, streak, widen
from ntlstream.detection.views import Singles
from ntlstream.ensemble import LINEAR, Ensemble, Voice
from ntlstream.errors import UserError
from ntlstream.members import SPAN, GraphMember, Member
from ntlstream.records import Flags, Floats, Label, Rows
from ntlstream.times import SECOND
from ntlstream.training import latent
from ntlstream.training.examples import Examples, Trial
from ntlstream.training.history import History
from ntlstream.training.networks import LATENT_LABEL, Course, steps_for, teach

Progress = Callable[[str, float], None]

TRIAL_FAULTS = 400
CAUGHT = 3.5  # the score at which an injected fault counts as caught
LEAST_RECALL = 0.3  # of the best detector's; below it a detector has no say
WEIGHT_POWER = 0.5
REFERENCE_ROWS = 4_000
_AFTERMATH = 4  # rows on either side of a fault that count as neither fault nor normal


def train(
    rows: Rows,
    config: Config,
    progress: Progress = lambda stage, done: None,
    labels: Sequence[Label] = (),
    *,
    inject: bool = True,
) -> Bundle:
    """`inject=False` leaves the networks with the thesis's losses alone, for comparison."""
    started, settings = time.monotonic(), config.training
    _check_device(settings.device)
    history = History.prepare(rows, config, labels)
    values, share = history.rows.values, settings.contamination
    if not Scaler.fit(values, history.usable & ~history.fault).moving.any():
        raise UserError(
            "No tag changes in the training data. Give a recording of the plant running."
        )

    progress("looking for faults in the history", 0)
    blind = settings.strategy == "blind" or not share
    found = np.zeros(len(values), bool) if blind else latent.seed(history, config.period, share)
    normal = _clear_of(found | history.fault, history)
    profile, views = Profile.fit(values, normal, config.period)
    standard = profile.standardise(values)
    inputs = profile.inputs(standard, views)

    rng = np.random.default_rng(settings.seed)
    members = _members(config, profile)
    examples = Examples(profile, standard, views, normal)
    held_out = _held_out(normal)
    course = Course(
        examples, history, ~held_out, found, LATENT_LABEL.get(settings.strategy), rng, inject
    )

    def relabel() -> Flags:
        seeds = np.where(found, latent.linear_score(profile, views, values, normal), 0)
        return _relabelled(members["lnt"], inputs, seeds, history, normal, share) | found

    steps, left = (
        steps_for(int(normal.sum())),
        settings.time_limit / SECOND - (time.monotonic() - started),
    )
    taken = 0
    for done in teach(
        list(members.values()),
        course,
        relabel if found.any() else None,
        steps,
        max(0.8 * left, 1e-3),
        settings.device,
    ):
        taken += 1
        progress("the networks", 0.1 + 0.8 * done)

    progress("measuring on held-out time", 0.9)
    normal = _clear_of(course.latent | history.fault, history)
    scored = normal & (streak(history.usable) >= WARM_UP)
    tested = np.flatnonzero(scored & held_out & (streak(history.usable) >= SPAN + 2))
    raw = {LINEAR: np.where(scored, profile.residuals.score_all(views), np.nan)}
    for name, member in members.items():
        raw[name] = np.full(len(values), np.nan)
        rows_at = tested[:: member.hop(config.period) if len(tested) > 5_000 else 1]
        raw[name][rows_at] = member.log_odds(member.assess(inputs, rows_at)[0])
        raw[name][tested] = held(raw[name][tested, None])[:, 0]
    trial = examples.trial(rng.choice(tested, TRIAL_FAULTS), rng)
    ensemble = Ensemble(config.period, profile, members, _voices(raw, trial, profile, members))
    scores = np.where(scored, ensemble.fused(raw), np.nan)

    ticks = history.rows.time
    origin = Origin(
        start=int(ticks[history.usable][0]),
        end=int(ticks[history.usable][-1]),
        rows=int(history.usable.sum()),
        strategy=settings.strategy,
        contamination=share,
        faults=[(first, last) for first, last in ticks[runs(course.latent)].tolist()],
        cut_short=taken < steps,
    )
    progress("done", 1)
    return Bundle(ensemble, HeldOut(scores, held_out), _reference(history.rows, normal), origin)


def _check_device(device: str) -> None:
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise UserError(f"training.device is {device}, but torch finds no such GPU. Set it to cpu.")


def _clear_of(faults: Flags, history: History) -> Flags:
    after = widen(faults, 1, 2 * _AFTERMATH, np.logical_or)
    near = widen(after[::-1], 1, _AFTERMATH, np.logical_or)[::-1]
    return np.asarray(history.usable & ~faults & (~near | history.normal))


def _members(config: Config, profile: Profile) -> dict[str, Member]:
    members: dict[str, Member] = {}
    with torch.random.fork_rng(devices=[]):
        for name in config.training.members:
            torch.manual_seed(config.training.seed)
            member = members[name] = networks.build(name, len(profile.scaler.scale))
            if isinstance(member, GraphMember):
                member.connect(profile.views.balance.precision)
    return members


def _held_out(normal: Flags) -> Flags:
    """A quarter of the time, the newest included; of longer history, in several blocks."""
    rank, count = np.maximum(normal.cumsum() - 1, 0), int(normal.sum())
    return np.asarray(rank * 4 * min(max(count // 1000, 1), 8) // count % 4 == 3)


def _relabelled(
    member: Member, inputs: Singles, seeds: Floats, history: History, normal: Flags, share: float
) -> Flags:
    """Ranks by normal minus anomalous loss (eq. 4.4), beside the scores that seeded the labels."""
    rows = np.flatnonzero(streak(history.usable) >= SPAN)
    normal_loss, anomalous_loss, _ = member.assess(inputs, rows)
    ranked = (normal_loss - anomalous_loss) / member.terms
    own = np.zeros(len(seeds))
    own[rows] = Calibration.fit(ranked[normal[rows]])(ranked)
    open_to_doubt = history.usable & ~history.fault & ~history.normal
    score = np.maximum(own, seeds) * open_to_doubt
    found = latent.regions(score, int(latent.SUSPECTED * share * history.usable.sum()))
    return latent.flags(found, len(score)) & open_to_doubt


def _voices(
    held_out: dict[str, Floats], trial: Trial, profile: Profile, members: dict[str, Member]
) -> dict[str, Voice]:
    """A detector counts by how many injected faults it catches at one rate of false alarms."""
    injected = {LINEAR: profile.residuals.score_all(trial.views)[trial.last_rows]}
    for name, member in members.items():
        injected[name] = member.log_odds(member.assess(trial.inputs, trial.last_rows)[0])
    voices = {}
    for name, scores in held_out.items():
        calibration = Calibration.fit(scores[~np.isnan(scores)])
        voices[name] = Voice(calibration, 1, float((calibration(injected[name]) > CAUGHT).mean()))
    best = max(max(voice.recall for voice in voices.values()), 1e-9)
    for name, voice in voices.items():
        # Only the linear score keeps rising with a fault's size, so it always counts in full.
        if name != LINEAR:
            ratio = voice.recall / best
            voices[name] = replace(voice, weight=ratio**WEIGHT_POWER * (ratio >= LEAST_RECALL))
    return voices


def _reference(rows: Rows, normal: Flags) -> Rows:
    sample = rows[normal][:: -(-int(normal.sum()) // REFERENCE_ROWS)]
    return replace(sample, values=np.nan_to_num(held(held(sample.values)[::-1])[::-1]))
