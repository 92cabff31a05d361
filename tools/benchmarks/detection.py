"""Makes the tables of docs/results.md: python -m tools.benchmarks.detection [--ablate]"""

from collections import defaultdict
from collections.abc import Callable, Iterable

import click
import numpy as np
import torch

from ntlstream.daemon.logs import configure_logging
from tools.benchmarks import figures, plants
from tools.benchmarks.ablation import variants
from tools.benchmarks.figures import Figures, Runs
from tools.benchmarks.plants import Case

Plant = tuple[Callable[[bool], Iterable[Case]], Callable[[Runs], Figures]]

PLANTS: dict[str, Plant] = {
    "batadal": (
        lambda tuning: [plants.batadal("dataset04", *([] if tuning else ["test_dataset"]))],
        figures.batadal,
    ),
    "skab": (
        lambda tuning: plants.skab("valve1", *([] if tuning else ["valve2", "other"])),
        figures.skab,
    ),
    "tep": (lambda tuning: [plants.tep(tuning=tuning)], figures.tep),
    "simulated": (lambda tuning: [plants.simulated(tuning=tuning)], figures.simulated),
}


def spread(values: list[float]) -> str:
    """The mean over seeds, and their range."""
    digits = 1 if all(float(value).is_integer() for value in values) else 3
    low, high = (f"{end:.{digits if digits > 1 else 0}f}" for end in (min(values), max(values)))
    return f"{np.mean(values):.{digits}f}" + ("" if low == high else f" ({low} to {high})")


def print_table(title: str, rows: dict[str, list[Figures]]) -> None:
    names = list(next(iter(rows.values()))[0])
    click.echo(f"\n| {title} | " + " | ".join(names) + " |\n" + "|---" * (len(names) + 1) + "|")
    for row, seeds in rows.items():
        cells = (spread([each[name] for each in seeds]) for name in names)
        click.echo(f"| {row} | " + " | ".join(cells) + " |")


@click.command()
@click.argument("chosen", nargs=-1, type=click.Choice(list(PLANTS)))
@click.option("--seeds", default=3, show_default=True)
@click.option("--ablate", is_flag=True, help="Also measure the model with parts taken away.")
@click.option("--tuning", is_flag=True, help="Use the data that defaults may be tuned on.")
def main(chosen: tuple[str, ...], seeds: int, ablate: bool, tuning: bool) -> None:
    configure_logging()
    torch.set_num_threads(1)
    for plant in chosen or PLANTS:
        cases, measure = list(PLANTS[plant][0](tuning)), PLANTS[plant][1]
        rows: dict[str, list[Figures]] = defaultdict(list)
        for seed in range(seeds):
            runs: dict[str, Runs] = defaultdict(lambda: defaultdict(list))
            for case in cases:
                for variant, bundle in variants(case, seed, ablate=ablate):
                    for name, recording in case.tests.items():
                        runs[variant][name].append(plants.run(case.config, bundle, recording))
            for variant, found in runs.items():
                rows[variant].append(measure(found))
        print_table(plant, rows)


if __name__ == "__main__":
    main()
