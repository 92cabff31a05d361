"""python -m tools.benchmarks.speed [PART]... Run it on a Linux machine that does nothing else."""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import tempfile
from functools import partial
from pathlib import Path

import click

from tools.benchmarks.speed import (
    backlog,
    backtest,
    console,
    delay,
    lnt,
    plants,
    products,
    sweep,
    tags,
    training,
)
from tools.benchmarks.speed.bench import Bench

PARTS = {
    "backtest": backtest.against_river,
    "alarms": backtest.often_in_alarm,
    "backlog": backlog.of_rows,
    "readings": backlog.of_readings,
    "lnt": lnt.against_the_equations,
    "delay": delay.against_a_relay,
    "console": console.of_a_month,
    "plants": plants.on_one_core,
    "products": products.against_the_limit,
    "rows": backtest.ten_times_the_rows,
    "tags": tags.ten_times_the_tags,
    "sweep": sweep.every_interface,
    "retraining": training.against_training_from_nothing,
    "wide": training.ten_times_the_tags,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--keep", type=Path, help="A folder that keeps the data and models for the next run.")
@click.option("--plants", "counts", type=int, multiple=True, help="How many; may be repeated.")
@click.option("--only", default="", help="A regular expression for the sweep's interfaces.")
def main(parts: tuple[str, ...], keep: Path | None, counts: tuple[int, ...], only: str) -> None:
    chosen = PARTS | {"plants": partial(plants.on_one_core, counts=counts or plants.COUNTS)}
    chosen["sweep"] = partial(sweep.every_interface, only=only)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((keep or Path(scratch)).absolute(), Path(scratch))
        for part in parts or PARTS:
            click.echo(f"== {part}")
            for line in chosen[part](bench):
                click.echo(line)


if __name__ == "__main__":
    main()
