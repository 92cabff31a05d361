"""Where a row's time goes, and how near the networks come to a dense matrix product."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from ntlstream.config.load import load_config
from ntlstream.detection.features import uncertainty as doubt
from ntlstream.monitor import Monitor, limits_of
from ntlstream.sources.files.read import read_recording
from ntlstream.store.registry import active_bundle
from ntlstream.training.networks import members
from tools.benchmarks.speed.bench import Bench

CHUNK = 2000  # rows, as in scoring


def against_the_limit(bench: Bench) -> Iterator[str]:
    square = np.random.default_rng(0).random((1500, 1500), np.float32)
    limit = 2 * len(square) ** 3 / _seconds(lambda: square @ square)
    yield f"a dense product: {limit / 1e9:.0f} GFLOP/s"

    config = load_config(bench.trained)
    bundle, recording = active_bundle(config), read_recording([bench.day], config)
    rows, profile = recording.rows(config), bundle.ensemble.profile
    limits, values = limits_of(config, rows.tags), rows.values[:CHUNK]
    sensed = profile.sense(values, CHUNK + doubt.LEAD)
    views = profile.look(standard := profile.scaler.standardise(sensed.signal))
    inputs = profile.inputs(standard, views)
    stages: dict[str, Callable[[], object]] = {
        "held values and scaling": lambda: profile.standardise(values),
        "views": lambda: profile.inputs(standard, profile.look(standard)),
        "the linear detector": lambda: profile.residuals.score(views, CHUNK),
        "guards": lambda: profile.breaches(values, sensed, limits, CHUNK),
    }
    for name, stage in stages.items():
        yield f"{name}: {_seconds(stage) / CHUNK * 1e6:.2f} µs a row"
    all_flops = 0.0
    for name, network in bundle.ensemble.members.items():
        samples = np.arange(network.lead, CHUNK, network.hop(config.period))
        cost = _seconds(partial(network.assess, inputs, samples)) / CHUNK
        flops = _flops(name, inputs.shape[1:], network.lead) * len(samples) / CHUNK
        all_flops += flops * bool(name == "lnt" or bundle.ensemble.voices[name].weight)
        yield (
            f"{name}: {cost * 1e6:.2f} µs a row; {flops / 1e3:.0f} kFLOP, "
            f"{flops / cost / limit:.0%} of the limit"
        )
    whole = _seconds(lambda: bundle.score(rows, len(rows), limits)) / len(rows)
    yield f"scoring: {whole * 1e6:.1f} µs a row, {all_flops / whole / limit:.0%} of the limit"
    monitor = Monitor(config, bundle)
    monitor.step([recording.readings(0, 1000)])
    single, started = (
        [[recording.readings(at, at + 1)] for at in range(1000, 3000)],
        time.process_time(),
    )
    for each in single:
        monitor.step(each)
    yield f"a step of one row: {(time.process_time() - started) / len(single) * 1e3:.2f} ms"


def _flops(name: str, shape: tuple[int, ...], lead: int) -> float:
    """In the matrix products of one sample, as torch counts them."""
    member, count = members.build(name, shape[-1]).eval(), 512
    size = (1, lead + count) if name == "lnt" else (count, lead + 1)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        member(torch.zeros(*size, *shape))
    return float(counter.get_total_flops() / count)


def _seconds(work: Callable[[], object]) -> float:
    """The median of five."""
    times = []
    for _ in range(5):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return float(np.median(times))
