"""Runs the process, its controllers and the attacker together, and records what the sensors say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil, exp, sqrt
from operator import itemgetter

import numpy as np

from ntlstream.records import Floats
from ntlstream.sources.recording import Recording
from ntlstream.sources.simulator.attacks import PLANS, Attacker, Plan
from ntlstream.sources.simulator.control import INPUTS, Control
from ntlstream.sources.simulator.process import DISTURBANCES, Process
from ntlstream.sources.simulator.tags import SENSORS, TAGS
from ntlstream.times import SECOND

START = 1_767_571_200 * SECOND  # Monday 5 January 2026, 00:00 UTC

_LONGEST_STEP = 10 * SECOND
_SETTLING = 2 * 3600  # seconds run before the recording starts
_BLOCK = 4096  # steps whose random numbers are drawn at once


@dataclass(frozen=True)
class Attack:
    name: str
    tags: tuple[str, ...]
    start: int
    end: int  # inclusive


@dataclass(frozen=True)
class Simulation:
    recording: Recording
    attacks: tuple[Attack, ...]


def simulate(
    seconds: int,
    *,
    seed: int,
    period: int,
    attacks: bool,
    start: int = START,
    plans: Sequence[Plan] = PLANS,
) -> Simulation:
    """A row every `period` microseconds from `start`. A seed fixes the disturbances and the noise.

    The same seed with and without `attacks` gives the same rows up to the first attack.
    """
    count = seconds * SECOND // period
    substeps = ceil(period / _LONGEST_STEP)
    step = period / substeps / SECOND
    outside, loop_noise, other_noise, chance = np.random.default_rng(seed).spawn(4)
    attacker = Attacker(step, (count - 1) * substeps + 1 if attacks else 0, chance, plans)
    steps = _run(step, attacker, outside, loop_noise)
    values = np.fromiter(islice(steps, 0, None, substeps), (np.float64, len(TAGS)), count)
    _measure(values, other_noise)

    time = start + period * np.arange(count, dtype=np.int64)
    done = tuple(
        Attack(
            plan.name,
            (plan.tag,),
            start + first * period // substeps,
            start + last * period // substeps,
        )
        for plan, first, last in attacker.done
    )
    labels = np.zeros(count, np.int8)
    for attack in done:
        labels[time.searchsorted(attack.start) : time.searchsorted(attack.end, "right")] = 1
    return Simulation(Recording(time, tuple(TAGS), values, labels), done)


def _run(
    step: float, attacker: Attacker, outside: np.random.Generator, noise: np.random.Generator
) -> Iterator[tuple[float, ...]]:
    """Every step's row. Only the controllers' inputs have been through a sensor yet."""
    process, control = Process(step), Control(step)
    in_order = itemgetter(*TAGS)
    resolutions = [SENSORS[tag].resolution for tag in INPUTS]
    deviations = np.array([SENSORS[tag].noise for tag in INPUTS])
    now = -round(_SETTLING / step)
    for block in _disturbances(step, outside):
        errors = noise.normal(0, deviations, (_BLOCK, len(INPUTS)))
        for disturbances, error in zip(block.tolist(), errors.tolist(), strict=True):
            drive = attacker.obstruct(now, control.drive)
            process.advance(drive, disturbances)
            read = process.state | drive
            for tag, offset, resolution in zip(INPUTS, error, resolutions, strict=True):
                read[tag] = round((read[tag] + offset) / resolution) * resolution
            attacker.falsify(now, read)
            control.scan(read)
            if now >= 0:
                yield in_order(read)
            now += 1


def _disturbances(step: float, rng: np.random.Generator) -> Iterator[Floats]:
    """Endless blocks of (steps, disturbances), stationary from the first step."""
    mean, deviation, memory = np.array(DISTURBANCES).T
    state = rng.normal(size=len(mean)).tolist()
    while True:
        columns = rng.normal(size=(len(mean), _BLOCK)).tolist()
        for index, column in enumerate(columns):
            kept = exp(-step / memory[index])
            fresh, value = sqrt(1 - kept**2), state[index]
            columns[index] = [value := kept * value + fresh * shock for shock in column]
            state[index] = value
        yield mean + deviation * np.array(columns).T


def _measure(values: Floats, rng: np.random.Generator) -> None:
    """Give noise and resolution to the sensors that no controller reads, in place."""
    for column, (tag, stream) in enumerate(zip(TAGS, rng.spawn(len(TAGS)), strict=True)):
        if tag in SENSORS:
            noise, resolution = SENSORS[tag]
            reading = values[:, column]
            if tag not in INPUTS:
                reading += stream.normal(0, noise, len(values))
            if tag.startswith("FIT"):  # flow meters have a low-flow cut-off
                reading[reading < 5 * noise] = 0
            reading[:] = np.round(reading, round(-np.log10(resolution))) + 0.0
