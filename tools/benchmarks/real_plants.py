"""Makes the detection tables: python -m tools.benchmarks.real_plants [SET...]

The real plants run with one seed, beside three baselines. BATADAL, SKAB, Tennessee Eastman and the
simulated plant run with several. A run that was stopped goes on from the results under --out.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from tools.benchmarks import figures, plants, real_sets
from tools.benchmarks.figures import Figures, Runs
from tools.benchmarks.jobs import OURS, Job, complete, read
from tools.benchmarks.real_figures import (
    HEADINGS,
    Judged,
    first_named,
    judged,
    led_by_a_culprit,
    pooled,
)
from tools.benchmarks.rivals import RIVALS
from tools.benchmarks.tables import print_rows, print_table

TIDY: dict[str, Callable[[Runs], Figures]] = {
    "batadal": figures.batadal,
    "skab": figures.skab,
    "tep": figures.tep,
    "simulated": figures.simulated,
}


def cases(name: str, tuning: bool) -> Iterator[Job]:
    if name == "batadal":
        tests = ["dataset04"] if tuning else ["dataset04", "test_dataset"]
        yield Job(name, name, partial(plants.batadal, *tests), 650_000, tuning=tuning)
    elif name == "skab":  # a file is the same case with or without --tuning
        for path in plants.skab_files("valve1", *([] if tuning else ["valve2", "other"])):
            yield Job(name, f"{path.parent.name}-{path.stem}", partial(plants.skab, path), 9_000)
    elif name == "tep":
        yield Job(name, name, partial(plants.tep, tuning=tuning), 1_100_000, tuning=tuning)
    elif name == "simulated":
        yield Job(name, name, partial(plants.simulated, tuning=tuning), 5_000_000, tuning=tuning)
    else:
        for folder in real_sets.folders(name):
            yield Job(name, folder.name, partial(real_sets.load, folder), real_sets.cells(folder))


def print_real(results: dict[Job, Path], each_case: bool) -> None:
    found: dict[tuple[str, str], list[Judged]] = defaultdict(list)
    for job, path in results.items():
        for variant, runs in read(path).items():
            folder = plants.data() / "plants" / job.set / job.case
            found[job.set, variant].append(judged(folder, runs["test"]))
    print_rows(["Set", "Detector", *HEADINGS], [[*key, *pooled(found[key])] for key in found])
    if each_case:
        rows = [
            [f"{name}/{case.folder.name}", variant, *pooled([case])]
            for (name, variant), each in found.items()
            for case in each
        ]
        print_rows(["Case", "Detector", *HEADINGS], sorted(rows, key=lambda row: row[0]))

    def ours(wanted: str) -> dict[str, list[Judged]]:
        return {v: each for (name, v), each in found.items() if name == wanted and each[0].is_ours}

    print_rows(
        ["servers", "A culprit leads the announcing alert"],
        [[variant, led_by_a_culprit(each)] for variant, each in ours("servers").items()],
    )
    print_rows(
        ["bioreactor", "`ras_ph` is first named", "and first leads"],
        [
            [variant, *(first_named(each[0].run, "ras_ph", leading=x) for x in (False, True))]
            for variant, each in ours("bioreactor").items()
        ],
    )


def print_tidy(name: str, results: dict[Job, Path]) -> None:
    runs: dict[tuple[str, int], Runs] = defaultdict(lambda: defaultdict(list))
    for job, path in results.items():
        for variant, tests in read(path).items():
            for test, run in tests.items():
                runs[variant, job.seed][test].append(run)
    rows: dict[str, list[Figures]] = defaultdict(list)
    for (variant, _), found in runs.items():
        rows[variant].append(TIDY[name](found))
    if rows:
        print_table(name, rows)


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Choice([*real_sets.SETS, *TIDY]))
@click.option(
    "--out",
    default="benchmark-results",
    show_default=True,
    type=click.Path(path_type=Path, file_okay=False),
    help="The folder of results. They are pickles: use only your own.",
)
@click.option("--jobs", "processes", default=2, show_default=True, type=click.IntRange(1))
@click.option("--seeds", default=3, show_default=True, type=click.IntRange(1))
@click.option("--only", multiple=True, type=click.Choice([OURS, *RIVALS]), help="Can be repeated.")
@click.option("--cases", "each_case", is_flag=True, help="Also print a line for each real case.")
@click.option("--retrain", is_flag=True, help="Retrain along the way, as the daemon would.")
@click.option("--ablate", type=click.Choice(["networks", "rules"]), help="Take these away.")
@click.option("--tuning", is_flag=True, help="Use the data that defaults may be tuned on.")
def main(
    sets: tuple[str, ...],
    out: Path,
    processes: int,
    seeds: int,
    only: tuple[str, ...],
    each_case: bool,
    retrain: bool,
    ablate: str | None,
    tuning: bool,
) -> None:
    if tuning and set(sets) - set(TIDY):
        raise click.UsageError(f"Only these have data for tuning: {', '.join(TIDY)}.")
    names = list(dict.fromkeys(sets or (TIDY if tuning else [*real_sets.SETS, *TIDY])))
    jobs = []
    for name in names:
        for case in cases(name, tuning):
            for seed in range(seeds if name in TIDY else 1):
                jobs.append(replace(case, seed=seed, ablate=ablate, retrain=retrain))
            jobs += [replace(case, contender=rival) for rival in RIVALS if name not in TIDY]
    jobs = [job for job in jobs if not only or job.contender in only]
    paths = complete(jobs, out, processes)

    # A figure over part of a set would pass for the whole set's, so that row is left out.
    failed = [job for job in jobs if job not in paths]
    broken = {(job.set, job.contender) for job in failed}
    results = {job: paths[job] for job in jobs if (job.set, job.contender) not in broken}
    print_real({job: path for job, path in results.items() if job.set not in TIDY}, each_case)
    for name in names:
        if name in TIDY:
            print_tidy(name, {job: path for job, path in results.items() if job.set == name})
    if failed:
        raise click.ClickException(f"Failed: {', '.join(job.name for job in failed)}")


if __name__ == "__main__":
    main()
