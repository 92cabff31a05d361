"""Where a row's time goes, and how near the networks come to a dense matrix product."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from ntlstream.config.load import load_config
from ntlstream.detection.detectors.neural import Neural, stirring
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.profile import WINDOW
from ntlstream.monitor import Monitor
from ntlstream.sources.files.read import read_recording
from ntlstream.store.registry import active_bundle
from tools.benchmarks.speed.bench import Bench

CHUNK = 1000  # rows, as the monitor takes them at 50 tags


def against_the_limit(bench: Bench) -> Iterator[str]:
    square = torch.rand(1500, 1500)
    limit = 2 * len(square) ** 3 / _seconds(lambda: square @ square)
    yield f"a dense product: {limit / 1e9:.0f} GFLOP/s"

    config = load_config(bench.trained)
    bundle, recording = active_bundle(config), read_recording([bench.day], config)
    rows, ensemble = recording.rows(config), bundle.ensemble
    baseline = Baseline.new(len(bundle.tags))
    features_of = partial(ensemble.profile.features, rows[: WINDOW + CHUNK], CHUNK, baseline)
    features = features_of()
    yield f"features: {_seconds(features_of) / CHUNK * 1e6:.2f} µs a row"
    yield f"{len(stirring(features)[0]) / CHUNK:.1f} tags a row are put to the networks"
    all_flops = 0.0
    for name, detector in {"guards": ensemble.guards, **ensemble.detectors}.items():
        work = partial(detector.evidence, features)
        cost = _seconds(work) / CHUNK
        line = f"{name}: {cost * 1e6:.2f} µs a row"
        if isinstance(detector, Neural):
            flops = _flops(work) / CHUNK
            all_flops += flops
            line += f"; {flops / 1e3:.0f} kFLOP, {flops / cost / limit:.0%} of the limit"
        yield line
    whole = _seconds(lambda: bundle.score(rows)) / len(rows)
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


def _flops(work: Callable[[], object]) -> float:
    """In the matrix products, as torch counts them."""
    with FlopCounterMode(display=False) as counter:
        work()
    return float(counter.get_total_flops())


def _seconds(work: Callable[[], object]) -> float:
    """The median of five."""
    times = []
    for _ in range(5):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return float(np.median(times))
