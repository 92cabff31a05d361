"""Runs contenders on cases, several at a time, and keeps each result in a file of its own.

A file's name ends in a digest of what made it, so a result of other code is never reused.
"""

import hashlib
import pickle
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import click
import torch

import ntlstream
from ntlstream.daemon.logs import configure_logging
from ntlstream.detection.bundle import Bundle
from ntlstream.training.suite import train
from tools.benchmarks import plants, real_sets, rivals
from tools.benchmarks.plants import Case, Run

OURS = "ntlstream"

Result = dict[str, dict[str, Run]]  # by variant, and then by the name of the test

_PACKAGE, _HERE = Path(ntlstream.__file__).parent, Path(__file__).parent


@dataclass(frozen=True)
class Job:
    set: str
    case: str
    load: Callable[[], Case]
    cells: int  # of its rows, roughly
    contender: str = OURS  # or a key of `rivals.RIVALS`
    seed: int = 0
    ablate: str | None = None  # "networks" or "rules"
    retrain: bool = False
    tuning: bool = False

    @property
    def name(self) -> str:
        options = [name for name in ("retrain", "tuning") if getattr(self, name)]
        options += [self.ablate] if self.ablate else []
        return ".".join([f"{self.set}/{self.case}", self.contender, f"seed{self.seed}", *options])


def complete(jobs: list[Job], out: Path, processes: int) -> dict[Job, Path]:
    """The result file of each job. One that fails is reported and left out, and the rest go on."""
    jobs = sorted(jobs, key=lambda job: (job.contender != OURS, -job.cells))
    sources = [*sorted(_PACKAGE.rglob("*")), *sorted(plants.CONFIGS.glob("*.yaml"))]
    sources += [_HERE / name for name in ("jobs.py", "plants.py", "real_sets.py")]
    if any(job.ablate for job in jobs):
        sources.append(_HERE / "ablation.py")
    work = partial(_attempt, out=out, source=digest(_contents(sources)))
    if processes == 1:
        _prepare()
        paths = list(map(work, jobs))
    else:
        with ProcessPoolExecutor(processes, get_context("spawn"), _prepare) as pool:
            paths = list(pool.map(work, jobs))
    return {job: path for job, path in zip(jobs, paths, strict=True) if path}


def read(path: Path) -> Result:
    result: Result = pickle.loads(path.read_bytes())
    return result


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(p).digest() for p in parts)).hexdigest()[:12]


def _contents(paths: Iterable[Path]) -> Iterator[bytes]:
    return (p.read_bytes() for p in paths if p.is_file() and "__pycache__" not in p.parts)


def _prepare() -> None:
    configure_logging()
    torch.set_num_threads(1)


def _attempt(job: Job, out: Path, source: str) -> Path | None:
    started = time.monotonic()
    try:
        key, compute = (source, partial(_ours, job)) if job.contender == OURS else _rival(job)
        path = out / f"{job.name}.{key}.pickle"
        if not path.exists():
            content = pickle.dumps(compute())
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".part").write_bytes(content)
            path.with_suffix(".part").replace(path)
            click.echo(f"{job.name}: {time.monotonic() - started:.0f} s", err=True)
    except Exception:
        click.echo(f"{job.name} failed:\n{traceback.format_exc()}", err=True)
        return None
    return path


def _ours(job: Job) -> Result:
    case = job.load()
    run = partial(
        plants.run, case.config, retrain=job.retrain, every_tick=job.set in real_sets.SETS
    )
    return {
        variant: {name: run(bundle, recording) for name, recording in case.tests.items()}
        for variant, bundle in _bundles(case, job)
    }


def _bundles(case: Case, job: Job) -> Iterator[tuple[str, Bundle]]:
    if job.ablate:
        # It reaches into the detector, and the plain run is to work without it.
        from tools.benchmarks.ablation import variants

        yield from variants(case, job.seed, rules=job.ablate == "rules")
    else:
        yield OURS, train(case.training, case.config.trained_with(seed=job.seed))


def _rival(job: Job) -> tuple[str, Callable[[], Result]]:
    """A baseline's key is its own code and its input, so it outlasts changes to our detector."""
    case = job.load()
    config, recording = case.config, case.tests["test"]
    test = recording.rows(config)
    labels = recording.labels_at(test.time)
    code = _contents([_HERE / "rivals.py", _PACKAGE / "backtest" / "baselines.py"])
    arrays = (case.training.values, test.time, test.values, labels)
    settings = f"{config.period} {config.alerts.budget} {list(Run.__annotations__)}"

    def compute() -> Result:
        found = rivals.run(job.contender, config, case.training, test)
        return {rivals.RIVALS[job.contender][0]: {"test": replace(found, labels=labels)}}

    return digest([*code, *(array.tobytes() for array in arrays), settings.encode()]), compute
