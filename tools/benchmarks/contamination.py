"""Training on history that holds faults: python -m tools.benchmarks.contamination"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import click
import numpy as np
import torch

from ntlstream.backtest.metrics import average_precision
from ntlstream.config.schema import Config
from ntlstream.daemon.logs import configure_logging
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.features.trailing import runs
from ntlstream.records import Flags, Label, Query, Rows, Verdict
from ntlstream.training import review as aloe
from ntlstream.training.suite import train
from tools.benchmarks import plants, real_sets
from tools.benchmarks.figures import Figures
from tools.benchmarks.plants import Case
from tools.benchmarks.tables import print_table

QUERIES = 20
CONTAMINATION = 0.1


@dataclass(frozen=True)
class Dirty:
    case: Case
    truth: Flags  # of its training rows; only the true labels and the answers come from it
    clean: Rows


def batadal() -> Dirty:
    case = plants.batadal("test_dataset", "dataset04")
    dirty = case.tests.pop("dataset04")
    return Dirty(
        replace(case, training=dirty.rows(case.config)),
        np.asarray(dirty.labels == 1),
        case.training,
    )


def water2018() -> Dirty:
    """It has no clean history, so the labelled rows are cut out of the real one."""
    (folder,) = real_sets.folders("water2018")
    case = real_sets.load(folder)
    labelled = real_sets.read(folder / "train.parquet")
    truth = np.asarray(labelled.labels_at(case.training.time) == 1)
    return Dirty(case, truth, case.training[~truth])


def tep(*faults: int) -> Dirty:
    config, parts = plants.tep_config(), np.array_split(plants.tep_file("d00_te"), 4)
    pieces = [
        piece
        for part, fault in zip(parts, faults, strict=True)
        for piece in (part, plants.tep_file(f"d{fault:02}")[:30])
    ]
    truth = np.repeat([False, True] * 4, list(map(len, pieces)))
    dirty, clean = (
        plants.tep_recording(np.vstack(each), None).rows(config) for each in (pieces, parts)
    )
    tests = {
        f"{fault}": plants.tep_recording(plants.tep_file(f"d{fault:02}_te")[:400], plants.TEP_ONSET)
        for fault in faults
    }
    return Dirty(Case("tep", config, dirty, tests), truth, clean)


def precision(case: Case, bundle: Bundle) -> float:
    tests = [(test, test.rows(case.config)) for test in case.tests.values()]
    labels = np.concatenate([test.labels_at(rows.time) for test, rows in tests])
    scores = np.concatenate([bundle.score(rows) for _, rows in tests])
    return average_precision(labels, scores) or 0


def answered(dirty: Dirty, queries: list[Query]) -> list[Label]:
    """As an operator would: a window that is mostly a fault is one, and a mixed one is skipped."""
    time, labels = dirty.case.training.time, []
    for query in queries:
        share = dirty.truth[(time >= query.start) & (time <= query.end)].mean()
        verdict: Verdict = "fault" if share >= 0.5 else "unfit" if share else "normal"
        labels.append(Label(query.start, query.end, verdict, reviewed=True))
    return labels


def ways(dirty: Dirty, seed: int) -> Iterator[tuple[str, float]]:
    case, rows = dirty.case, dirty.case.training
    config = case.config.trained_with(seed=seed, contamination=CONTAMINATION)
    bundles = {
        strategy: train(rows, config.trained_with(strategy=strategy))
        for strategy in ("blind", "refine", "loe-soft", "loe-hard")
    }
    yield from ((strategy, precision(case, bundle)) for strategy, bundle in bundles.items())
    known = [Label(first, last, "fault") for first, last in rows.time[runs(dirty.truth)].tolist()]
    yield (
        "true labels",
        precision(case, train(rows, config.trained_with(contamination=0), labels=known)),
    )
    yield from asked_about(dirty, config, bundles[config.training.strategy])
    for strategy in ("blind", config.training.strategy):
        bundle = train(dirty.clean, config.trained_with(strategy=strategy))
        yield f"clean history, {strategy}", precision(case, bundle)


def asked_about(dirty: Dirty, config: Config, default: Bundle) -> Iterator[tuple[str, float]]:
    case, rows, seed = dirty.case, dirty.case.training, config.training.seed
    diverse, everyone = aloe.draw(default, rows, (), QUERIES, seed)
    ends = np.random.default_rng(seed).choice(
        aloe.windows(default, rows)[0], QUERIES, replace=False
    )
    random = [Query(int(rows.time[end - aloe.ROWS + 1]), int(rows.time[end]), 0) for end in ends]
    yield "20 random queries", precision(case, train(rows, config, labels=answered(dirty, random)))
    labels = answered(dirty, diverse)
    asked = [
        (q.score, a.verdict == "fault")
        for q, a in zip(diverse, labels, strict=True)
        if a.verdict != "unfit"
    ]
    estimate = aloe.contamination(everyone, *zip(*asked, strict=True))
    informed = config.trained_with(contamination=max(CONTAMINATION, min(estimate, 0.4)))
    yield "ALOE, 20 queries", precision(case, train(rows, informed, labels=labels))
    yield "estimated contamination", estimate
    yield "true contamination", float(dirty.truth.mean())


HISTORIES: dict[str, Callable[[], Dirty]] = {
    "water2018": water2018,
    "batadal": batadal,
    "tep-4-7-11-14": lambda: tep(4, 7, 11, 14),
    "tep-5-10-17-19": lambda: tep(5, 10, 17, 19),
}


@click.command()
@click.argument("chosen", nargs=-1, type=click.Choice(list(HISTORIES)))
@click.option("--seeds", default=3, show_default=True)
def main(chosen: tuple[str, ...], seeds: int) -> None:
    configure_logging()
    torch.set_num_threads(1)
    for name in chosen or HISTORIES:
        dirty = HISTORIES[name]()
        rows: dict[str, list[Figures]] = defaultdict(list)
        for seed in range(seeds):
            for way, figure in ways(dirty, seed):
                rows[way].append({"average precision": figure})
        print_table(name, rows)


if __name__ == "__main__":
    main()
