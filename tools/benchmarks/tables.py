"""Markdown tables."""

from collections.abc import Sequence

import click
import numpy as np

from tools.benchmarks.figures import Figures


def print_rows(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        click.echo("\n| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for row in rows:
        click.echo("| " + " | ".join(row) + " |")


def print_table(title: str, rows: dict[str, list[Figures]]) -> None:
    """Each row holds the figures of several seeds."""
    names = list(next(iter(rows.values()))[0])
    cells = [
        [row, *(spread([each[name] for each in seeds]) for name in names)]
        for row, seeds in rows.items()
    ]
    print_rows([title, *names], cells)


def spread(values: list[float]) -> str:
    """The mean over seeds, and their range."""
    digits = 1 if all(float(value).is_integer() for value in values) else 3
    low, high = (f"{end:.{digits if digits > 1 else 0}f}" for end in (min(values), max(values)))
    return f"{np.mean(values):.{digits}f}" + ("" if low == high else f" ({low} to {high})")
