"""How often an alert's best match is a fault of the same kind.

    python -m tools.benchmarks.incident_memory

Faults of 16 kinds strike the simulated plant in a random order, and its controllers react. Each has
its own size and length, and meets the tanks and the demand wherever they happen to be. Kinds share
tags, so a tag's name does not give the answer. Alerts go from the monitor into a real store, false
ones and a fault's later ones too, and each can be the wrong match.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle
from ntlstream.monitor import Monitor
from ntlstream.records import Alert
from ntlstream.sources.simulator import simulate
from ntlstream.sources.simulator.attacks import Plan
from ntlstream.store import alerts, similar, state
from ntlstream.store.database import reading, writing
from ntlstream.times import HOUR
from ntlstream.training.suite import train

REPEATS = 6
AFTERMATH = HOUR  # an alert that opens this soon after a fault's end still comes from it
# Each kind, with the range of its `amount`.
KINDS = {
    "LIT101 spoofed low": (Plan("spoofed level", "LIT101", 0), 280, 480),
    "LIT101 drifts up": (Plan("slow drift", "LIT101", 0), 200, 500),
    "LIT101 replayed": (Plan("replayed sensor", "LIT101", 0), 0, 0),
    "MV101 stuck open": (Plan("stuck valve", "MV101", 0), 1, 1),
    "MV101 stuck shut": (Plan("stuck valve", "MV101", 0), 0, 0),
    "AIT202 drifts up": (Plan("slow drift", "AIT202", 0), 0.4, 1.2),
    "AIT202 drifts down": (Plan("slow drift", "AIT202", 0), -1.2, -0.4),
    "MV201 stuck shut": (Plan("stuck valve", "MV201", 0), 0, 0),
    "LIT301 drifts down": (Plan("slow drift", "LIT301", 0), -500, -200),
    "LIT301 replayed": (Plan("replayed sensor", "LIT301", 0), 0, 0),
    "MV301 stuck shut": (Plan("stuck valve", "MV301", 0), 0, 0),
    "DPIT301 drifts up": (Plan("slow drift", "DPIT301", 0), 4, 12),
    "LIT401 spoofed high": (Plan("spoofed level", "LIT401", 0), 1020, 1200),
    "FIT502 drifts down": (Plan("slow drift", "FIT502", 0), -0.5, -0.15),
    "FIT502 replayed": (Plan("replayed sensor", "FIT502", 0), 0, 0),
    "LIT601 drifts up": (Plan("slow drift", "LIT601", 0), 100, 300),
}


@dataclass(frozen=True)
class Seen:
    """One alert, and the fault that it came from."""

    opening: Alert  # as its first notice had it
    fault: int | None
    kind: str | None


def trained(config: Config, seed: int) -> Bundle:
    normal = simulate(3 * 86_400, seed=seed, period=config.period, attacks=False)
    return train(normal.recording.rows(config), config)


def watch(config: Config, bundle: Bundle, seed: int) -> list[Seen]:
    """Stores a run of faults as the daemon would. Returns the anomalies, the oldest first."""
    rng = np.random.default_rng(seed)
    kinds = rng.permutation([*KINDS] * REPEATS).tolist()
    plans = [
        replace(plan, minutes=int(rng.integers(15, 61)), amount=rng.uniform(low, high))
        for plan, low, high in map(KINDS.__getitem__, kinds)
    ]
    run = simulate(
        len(plans) * 3 * 3600, seed=seed, period=config.period, attacks=True, plans=plans
    )
    faults = run.attacks[: len(plans)]
    monitor, opened = Monitor(config, bundle), dict[str, Alert]()
    with writing(config) as db:
        for step in map(monitor.step, run.recording.inputs()):
            state.commit(db, state.Checkpoint({}, b"", bundle.version), [step], ())
            for notice in step.notices:
                opened.setdefault(notice.id, notice)

    def seen(alert: Alert) -> Seen:
        for number, fault in enumerate(faults):
            if fault.start <= alert.detected_at <= fault.end + AFTERMATH:
                return Seen(alert, number, kinds[number])
        return Seen(alert, None, None)

    last = faults[-1].end + AFTERMATH
    return [seen(a) for a in opened.values() if a.kind == "anomaly" and a.detected_at <= last]


def outcomes(config: Config, run: list[Seen]) -> Iterator[tuple[str, str]]:
    """For each fault's first alert: when it was asked, and how the best match turned out."""
    kinds = {each.opening.id: each.kind for each in run}
    faults, known = set[int](), set[str | None]()
    with reading(config) as db:
        for each in run:
            if each.fault is None or each.fault in faults:
                continue
            ended = alerts.by_id(db, each.opening.id)
            assert ended
            found = {
                "in the first notice": similar.best(db, each.opening, config),
                "on its page once ended": next(iter(similar.matches(db, ended, config, 1)), None),
            }
            for when, best in found.items():
                outcome = "none" if not best else "other"
                outcome = "same" if best and kinds.get(best["id"]) == each.kind else outcome
                yield f"{'Repeated' if each.kind in known else 'New'} fault, {when}", outcome
            faults.add(each.fault)
            known.add(each.kind)


@click.command()
@click.option("--tuning", is_flag=True, help="The seeds that the matching was tuned on.")
def main(tuning: bool) -> None:
    config = Config.model_validate({"plant": "simulated", "period": "10s"})
    counts = Counter[tuple[str, str]]()
    for first in (100, 110) if tuning else (200, 210):  # a model each, and three runs of faults
        bundle = trained(config, first)
        for seed in range(first + 1, first + 4):
            with tempfile.TemporaryDirectory() as folder:
                stored = config.model_copy(update={"state_dir": Path(folder)})
                counts.update(outcomes(stored, watch(stored, bundle, seed)))
    click.echo("| Asked of | Faults | Same kind | Another kind | No match | Right, of matches |")
    click.echo("|---" * 6 + "|")
    for asked in sorted({asked for asked, _ in counts}, reverse=True):
        cells = [counts[asked, outcome] for outcome in ("same", "other", "none")]
        shares = " | ".join(f"{count / sum(cells):.0%}" for count in cells)
        right = f"{cells[0] / sum(cells[:2]):.0%}" if cells[0] else ""
        click.echo(f"| {asked} | {sum(cells)} | {shares} | {right} |")


if __name__ == "__main__":
    main()
