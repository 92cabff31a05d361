"""From history to a bundle: find its faults, fit every detector, weigh each on held-out time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.budget import HeldOut
from ntlstream.detection.bundle import Bundle, Origin
from ntlstream.detection.detectors.neural.network import SPAN, Network
from ntlstream.detection.ensemble import LINEAR, Ensemble
from ntlstream.detection.features.residuals import LAGS, Singles
from ntlstream.detection.features.scaling import Scaler
from ntlstream.detection.features.trailing import held, runs, streak
from ntlstream.detection.profile import WARM_UP, Profile
from ntlstream.errors import UserError
from ntlstream.records import Flags, Floats, Ints, Label, Rows
from ntlstream.times import SECOND
from ntlstream.training.history import latent
from ntlstream.training.history.labels import AROUND
from ntlstream.training.history.prepared import History, marked
from ntlstream.training.history.sampling import gather, reader
from ntlstream.training.limits import MIN_ROWS, max_rows
from ntlstream.training.networks.examples import Examples
from ntlstream.training.networks.exposure import LATENT_LABEL, Course, steps_for, teach
from ntlstream.training.networks.members import GraphMember, Member, build
from ntlstream.training.networks.weighing import weigh

Progress = Callable[[str, float], None]

TRIAL_FAULTS = 400
REFERENCE_ROWS = 4_000
_SCORED_ONE_BY_ONE = 5_000  # held-out rows; more are scored at each member's hop


@dataclass(frozen=True)
class Fitted:
    """A bundle, before its detectors' held-out scores are joined into one."""

    ensemble: Ensemble
    raw: dict[str, Floats]
    held_out: Flags
    reference: Rows
    memory: Rows
    origin: Origin

    def bundle(self) -> Bundle:
        scores = np.where(np.isnan(self.raw[LINEAR]), np.nan, self.ensemble.fused(self.raw))
        held_out = HeldOut(scores, self.held_out)
        return Bundle(self.ensemble, held_out, self.reference, self.memory, self.origin)


def quietly(stage: str, done: float) -> None:
    pass


def train(
    rows: Rows, config: Config, progress: Progress = quietly, labels: Sequence[Label] = ()
) -> Bundle:
    return fit(rows, config, progress, labels).bundle()


def fit(
    rows: Rows, config: Config, progress: Progress = quietly, labels: Sequence[Label] = ()
) -> Fitted:
    settings = config.training
    deadline = time.monotonic() + settings.time_limit / SECOND
    history = History.prepare(rows, config, labels)
    _check(history, settings.device)
    values, ticks = history.rows.values, history.rows.time

    progress("looking for faults in the history", 0)
    share = 0 if settings.strategy == "blind" else settings.contamination
    found = latent.seed(history, config.period, share)
    normal = history.clear_of(found)
    profile, views = history.profile(normal, config.period)
    standard = profile.standardise(values)
    inputs = profile.inputs(standard, views)

    rng, members = np.random.default_rng(settings.seed), _members(config, profile)
    examples, held_out = Examples(profile, standard, views), _held_out(normal, history.normal)
    course = Course(examples, history, ~held_out, found, LATENT_LABEL.get(settings.strategy), rng)

    def relabel() -> Flags:
        return latent.relabelled(members["lnt"].network(), inputs, history, found, share)

    steps, taken = steps_for(int(normal.sum())), 0
    seconds = max(0.85 * (deadline - time.monotonic()), 1e-3)
    for done in teach(list(members.values()), course, relabel, steps, seconds, settings.device):
        taken += 1
        progress("the networks", 0.1 + 0.8 * done)

    progress("measuring on held-out time", 0.9)
    networks = {name: member.network() for name, member in members.items()}
    run, normal = streak(history.usable), history.clear_of(course.latent)
    tested = np.flatnonzero(normal & held_out & (run >= SPAN + LAGS))
    raw = {LINEAR: np.where(normal & (run >= WARM_UP), profile.residuals.score_all(views), np.nan)}
    raw |= {name: _scores(each, inputs, tested, config.period) for name, each in networks.items()}
    voices = weigh(raw, examples.trial(rng.choice(tested, TRIAL_FAULTS), rng), profile, networks)
    origin = Origin(
        start=int(ticks[history.usable][0]),
        end=int(ticks[history.usable][-1]),
        rows=int(history.usable.sum()),
        strategy=settings.strategy,
        contamination=share,
        faults=[(first, last) for first, last in ticks[runs(course.latent)].tolist()],
        glitchy=history.glitchy,
        cut_short=taken < steps,
    )
    progress("done", 1)
    ensemble = Ensemble(config.period, profile, networks, voices)
    memory = _memory(
        history, normal, [*labels, *(Label(*f, "fault") for f in origin.faults)], config
    )
    return Fitted(ensemble, raw, held_out, _reference(history.rows[normal]), memory, origin)


def _memory(history: History, normal: Flags, labels: list[Label], config: Config) -> Rows:
    """It is never doubted again, so it keeps well clear of any trouble where it can."""
    reach = max(AROUND, 10 * config.period)
    troubles = [each for each in labels if each.verdict not in ("normal", "familiar")]
    near = [Label(each.start - reach, each.end + reach, "unfit") for each in troubles]
    lasting = normal & (history.normal | ~marked(history.rows, near, "unfit"))
    rows = history.rows[lasting if lasting.sum() >= MIN_ROWS else normal]
    span, most = (int(rows.time[0]), int(rows.time[-1])), max_rows(len(rows.tags)) // 10
    return gather(reader(rows), span, config.period, most, rare=0.5)


def _check(history: History, device: str) -> None:
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise UserError(f"training.device is {device}, but torch finds no such GPU. Set it to cpu.")
    if not Scaler.fit(history.rows.values, history.usable & ~history.fault).moving.any():
        raise UserError("No tag changes in the training data. Record the plant while it runs.")


def _members(config: Config, profile: Profile) -> dict[str, Member]:
    members: dict[str, Member] = {}
    with torch.random.fork_rng(devices=[]):
        for name in config.training.members:
            torch.manual_seed(config.training.seed)
            member = members[name] = build(name, len(profile.scaler.scale))
            if isinstance(member, GraphMember):
                member.connect(profile.views.balance.precision)
    return members


def _held_out(normal: Flags, vouched: Flags) -> Flags:
    """A quarter of the time, the newest included; of longer history, in several blocks.

    What a person has vouched for is split by itself, so the networks learn most of each stretch.
    """
    held_out = _quarter(streak(normal & ~vouched) >= SPAN + LAGS)
    for first, last in runs(vouched):
        held_out[first : last + 1] = last - first > 8 * SPAN and _quarter(normal[first : last + 1])
    return held_out


def _quarter(counted: Flags) -> Flags:
    rank, count = np.maximum(counted.cumsum() - 1, 0), max(int(counted.sum()), 1)
    return np.asarray(rank * 4 * min(max(count // 1000, 1), 8) // count % 4 == 3)


def _scores(member: Network, inputs: Singles, rows: Ints, period: int) -> Floats:
    """NaN but at these rows."""
    hop = member.hop(period) if len(rows) > _SCORED_ONE_BY_ONE else 1
    scores = np.full(len(inputs), np.nan)
    scores[rows] = member.log_odds(member.assess(inputs, rows[::hop])[0]).repeat(hop)[: len(rows)]
    return scores


def _reference(rows: Rows) -> Rows:
    sample = rows[:: -(-len(rows) // REFERENCE_ROWS)]
    return replace(sample, values=np.nan_to_num(held(held(sample.values)[::-1])[::-1]))
