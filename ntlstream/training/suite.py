"""From history to a bundle: find its faults, fit every detector, weigh each on held-out time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice

import numpy as np
import torch

from ntlstream.config.calculated import definitions, with_calculated
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle, Origin
from ntlstream.detection.calibration import Calibration
from ntlstream.detection.detector import Detector
from ntlstream.detection.detectors.linear import Linear
from ntlstream.detection.detectors.neural import NETWORKS, Neural, nearest
from ntlstream.detection.ensemble import LINEAR, LNT, Ensemble, fuse
from ntlstream.detection.features.kinds import Kinds
from ntlstream.detection.features.references import Reference, carried, completed
from ntlstream.detection.features.running import Stops, with_stops
from ntlstream.detection.features.trailing import held, runs, streak
from ntlstream.detection.profile import WARM_UP, Features
from ntlstream.detection.stored import under
from ntlstream.errors import UserError
from ntlstream.records import Flags, Label, Rows, Singles
from ntlstream.times import SECOND
from ntlstream.training import warm
from ntlstream.training.history import latent
from ntlstream.training.history.labels import AROUND
from ntlstream.training.history.prepared import History, marked
from ntlstream.training.history.replay import Replay
from ntlstream.training.history.sampling import gather, reader
from ntlstream.training.limits import MIN_ROWS, max_rows
from ntlstream.training.networks import examples
from ntlstream.training.networks.exposure import (
    LATENT_LABEL,
    LEARNING_RATE,
    Batches,
    steps_for,
    train_networks,
    unsure_rows,
)
from ntlstream.training.networks.weighing import Trial, weigh

Progress = Callable[[str, float], None]

REFERENCE_ROWS = 4_000  # enough to fit a backtest's baselines, and small in a bundle
_MOST_STEPS = 500  # the networks are small, and learn no more after that
_TRIAL_RUNS = 16


@dataclass(frozen=True)
class Fitted:
    """A bundle, before its detectors are joined into one score."""

    period: int
    replay: Replay
    detectors: dict[str, Detector]
    weights: dict[str, float]
    scored: Flags  # the rows of the history that are taken for normal
    reference: Rows
    memory: Rows
    origin: Origin
    references: tuple[Reference, ...]
    stops: Stops
    settings: str

    def bundle(self) -> Bundle:
        profile, guards, weights = self.replay.profile, self.replay.guards, self.weights

        def evidence(features: Features) -> Singles:
            own = {name: self.detectors[name].evidence(features) for name in weights}
            return fuse(own, weights, guards.evidence(features), features.baseline)[0]

        raw = np.where(self.scored, self.replay.raw_scores(evidence), np.nan)
        calibration = Calibration.fit(raw[self.scored])
        running = {name: self.detectors[name] for name in (*weights, LNT)}
        ensemble = Ensemble(
            self.period, profile, guards, running, weights, calibration, self.references, self.stops
        )
        spare = {
            f"{name}.{key}": each
            for name, detector in self.detectors.items()
            if name not in running
            for key, each in detector.arrays().items()
        }
        samples = self.reference, self.memory
        return Bundle(ensemble, calibration(raw), *samples, self.origin, spare, self.settings)


def quietly(stage: str, done: float) -> None:
    pass


def train(
    rows: Rows,
    config: Config,
    progress: Progress = quietly,
    labels: Sequence[Label] = (),
    earlier: Bundle | None = None,
    withheld: Sequence[Label] = (),
    *,
    going_on: bool = False,
) -> Bundle:
    """It keeps the `earlier` model's references for wear, and what that knew of stops. If it is
    `going_on`, it also starts from that model's networks and latent labels.

    Of the time that is `withheld` for the gate, it learns only when the plant stopped.
    """
    bundle = fit(rows, config, progress, labels, earlier, withheld, going_on=going_on).bundle()
    progress("done", 1)
    return bundle


def fit(
    rows: Rows,
    config: Config,
    progress: Progress = quietly,
    labels: Sequence[Label] = (),
    earlier: Bundle | None = None,
    withheld: Sequence[Label] = (),
    *,
    going_on: bool = False,
) -> Fitted:
    settings, start = config.training, earlier if going_on else None
    deadline = time.monotonic() + settings.time_limit / SECOND
    rows = with_stops(with_calculated(rows, config), config)
    _check_formulas(rows, config)
    trusted = ~marked(rows, labels, "fault", "suspect", "unfit")
    stops = (earlier.ensemble.stops if earlier else Stops()).extended(
        rows, config, trusted, marked(rows, labels, "fault")
    )
    labels = [*labels, *withheld]
    history = History.prepare(rows, config, labels)
    _check(history, settings.device)
    if earlier:
        known = earlier.ensemble.profile
        steady = compress(earlier.tags, known.kinds.analogue & ~known.residuals.wandering)
        history = replace(history, steady=tuple(steady))

    progress("looking for faults in the history", 0)
    share = 0 if settings.strategy == "blind" else settings.contamination
    found = latent.carried(history, start) if start and share else None
    found = found or latent.find(history, config.period, share)
    normal = history.clear_of(found.faults)
    ticks = history.rows.time
    faults = [(first, last) for first, last in ticks[runs(found.faults)].tolist()]
    # These come before the replay, so that their copies of the rows are not held beside it.
    memory = _memory(
        history, normal, [*labels, *(Label(*span, "fault") for span in faults)], config
    )
    reference, references = _reference(history.rows[normal]), _for_wear(history, normal, earlier)
    replay = Replay.fit(history, normal).covering(found.routine & normal)
    replay = replay.with_routines(normal, history)

    progress("injecting faults", 0.3)
    # Each warm round gets other faults, or a run of them would learn the same few by heart.
    rng = np.random.default_rng([settings.seed, int(start.version, 16)] if start else settings.seed)
    neighbours = nearest(replay.profile.residuals.correlation)
    real, weights, linear = examples.of_history(replay, neighbours, rng)
    scored = normal & (streak(history.usable | history.rows.is_stopped.all(1)) >= WARM_UP)
    # Familiar rows too: taught as normal, their peaks would vanish from what sets the level.
    unsure = unsure_rows(linear, scored, share) & ~history.sound & ~found.routine
    tested = _quarter(scored & ~history.normal) & scored & ~history.normal & ~unsure
    steps = min(steps_for(int(normal.sum())), _MOST_STEPS)
    # Networks that knew only a short history first make up the steps that they lack.
    effort = max(warm.SHARE, 1 - steps_for(start.origin.rows) / steps) if start else 1
    injected = examples.Examples.concat(
        [
            examples.of_faults(run, neighbours)
            for run in examples.injected(replay, scored & ~tested, rng, effort)
        ]
    )
    taught, label = scored & ~unsure & ~tested, LATENT_LABEL.get(settings.strategy)
    exposure = Batches(history, real, weights, injected, taught, found.faults, unsure, label, rng)

    networks, rate = _networks(config, start), warm.LEARNING_RATE if start else LEARNING_RATE
    steps, taken = round(effort * steps), 0
    seconds = max(0.85 * (deadline - time.monotonic()), 1e-3)
    for done in train_networks(
        list(networks.values()), exposure, steps, seconds, settings.device, rate
    ):
        taken += 1
        progress("the networks", 0.4 + 0.4 * done)

    progress("measuring on held-out time", 0.8)
    detectors: dict[str, Detector] = {LINEAR: Linear()}
    detectors |= {name: Neural(network, neighbours) for name, network in networks.items()}
    tested = tested if tested.any() else scored
    tried = islice(examples.injected(replay, tested, rng), _TRIAL_RUNS)
    trial = Trial.run(detectors, islice(tried, warm.TRIAL_RUNS if start else None), tested)
    if start and weigh(trial) != start.ensemble.weights:  # so few faults may mislead
        trial = Trial.run(detectors, tried, tested)
    origin = Origin(
        start=int(ticks[history.usable][0]),
        end=int(ticks[history.usable][-1]),
        rows=int(history.usable.sum()),
        strategy=settings.strategy,
        contamination=share,
        faults=faults,
        routine=[(first, last) for first, last in ticks[runs(found.routine & normal)].tolist()],
        derived=definitions(config),
        glitchy=history.glitchy,
        cut_short=taken < steps,
        recall={name: round(trial.recall({name: 1}), 3) for name in detectors},
    )
    return Fitted(
        config.period,
        replay,
        detectors,
        weigh(trial),
        scored,
        reference,
        memory,
        origin,
        references,
        stops,
        warm.settings_digest(config),
    )


def _for_wear(history: History, normal: Flags, earlier: Bundle | None) -> tuple[Reference, ...]:
    config, rows = history.config, history.rows
    kinds, same = (
        Kinds.fit(rows, normal, config),
        _still_defined(earlier, config) if earlier else (),
    )
    kept = carried(earlier.ensemble.references, same, rows.tags, kinds) if earlier else []
    return completed(kept, rows, normal, kinds, config.period)


def _still_defined(earlier: Bundle, config: Config) -> tuple[str, ...]:
    """Its tags, with no name for one that now means something else."""
    redefined = earlier.redefined(config)
    return tuple("" if tag in redefined else tag for tag in earlier.tags)


def _memory(history: History, normal: Flags, labels: list[Label], config: Config) -> Rows:
    """Normal rows for later retraining.

    They are not checked again, so rows near a fault are left out.
    """
    reach = max(AROUND, 10 * config.period)
    troubles = [
        each for each in labels if each.verdict not in ("normal", "familiar") and not each.tags
    ]
    near = [Label(each.start - reach, each.end + reach, "unfit") for each in troubles]
    lasting = normal & (history.normal | ~marked(history.rows, near, "unfit"))
    rows = history.rows[lasting if lasting.sum() >= MIN_ROWS else normal]
    span, most = (int(rows.time[0]), int(rows.time[-1])), max_rows(len(rows.tags)) // 10
    return gather(reader(rows), span, config.period, most, rare=0.5)


def _check(history: History, device: str) -> None:
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise UserError(f"training.device is {device}, but torch finds no such GPU. Set it to cpu.")
    if not Kinds.fit(history.rows, history.usable & ~history.fault, history.config).watched.any():
        raise UserError("No tag changes in the training data. Record the plant while it runs.")


def _check_formulas(rows: Rows, config: Config) -> None:
    """A misspelt name would leave the plant running for ever, or a calculated tag empty."""
    for place, formula in config.formulas.items():
        unread = np.isnan(rows.with_tags(formula.tags).values).all(0)
        for tag in compress(formula.tags, np.atleast_1d(unread)):
            raise UserError(
                f'{place} reads "{tag}", which has no reading in the training data. Check its '
                'spelling; a name with spaces or signs goes in quotes, as in "FT-201" * 2.'
            )


def _networks(config: Config, start: Bundle | None = None) -> dict[str, torch.nn.Module]:
    if start:  # as copies, since that model may be scoring
        running = {name: each.arrays() for name, each in start.ensemble.detectors.items()}
        return {
            name: Neural.load(name, running.get(name) or under(name, start.spare)).network
            for name in config.training.members
        }
    networks: dict[str, torch.nn.Module] = {}
    with torch.random.fork_rng(devices=[]):
        for name in config.training.members:
            torch.manual_seed(config.training.seed)
            networks[name] = NETWORKS[name]()
    return networks


def _quarter(counted: Flags) -> Flags:
    """Of these rows, the newest included; of longer history, in several blocks."""
    rank, count = np.maximum(counted.cumsum() - 1, 0), max(int(counted.sum()), 1)
    return np.asarray(rank * 4 * min(max(count // 1000, 1), 32) // count % 4 == 3)


def _reference(rows: Rows) -> Rows:
    sample = rows[:: -(-len(rows) // REFERENCE_ROWS)]
    return Rows(sample.time, sample.tags, np.nan_to_num(held(held(sample.values)[::-1])[::-1]))
