"""Runs the rows that are still missing, and prints our figures beside the thesis's."""

import json
import time
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

from ntlstream.system.durable import draft_of
from tools.thesis.rows import ROWS, Row, Run
from tools.thesis.splits import HELD_OUT

SHORTFALL = 3  # points; a figure further below the thesis's, and its deviation, is printed bold


@click.command()
@click.argument("only", nargs=-1)
@click.option("--out", type=click.Path(path_type=Path), default="build/thesis", show_default=True)
@click.option("--tuning", is_flag=True, help="Judge on the samples that are set aside for tuning.")
def main(only: tuple[str, ...], out: Path, tuning: bool) -> None:
    """Reproduces the thesis's tables, or ONLY the rows whose name holds a word, e.g. 4.3 or aids.

    Each run's result is kept in --out, so a stopped command goes on where it was. Delete the
    results after changing an estimator.
    """
    rows = [row for row in ROWS if not only or any(word.lower() in row.name for word in only)]
    if not rows:
        raise click.UsageError(f"No such row. They are: {', '.join(row.name for row in ROWS)}.")
    torch.set_num_threads(1)
    click.echo("| Table | Method | Data | Metric | Thesis | Ours | Difference | Runs | CPU s |")
    click.echo("|---" * 9 + "|")
    for row in rows:
        if tuning and row.data in HELD_OUT:
            continue
        results = [_result(row, Run(seed, tuning, out)) for seed in range(row.runs)]
        means = np.array([np.mean(each["classes"]) for each in results])
        spread = f" ± {means.std():.1f}" if len(means) > 1 else ""
        short = row.published - means.mean() > max(SHORTFALL, row.deviation)
        bold = "**" if short and row.method != "Blind" else ""  # Blind is what LOE should beat
        click.echo(
            f"| {row.table} | {row.method} | {row.data} | {row.metric} "
            f"| {row.published} ± {row.deviation} | {bold}{means.mean():.1f}{spread}{bold} "
            f"| {means.mean() - row.published:+.1f} | {row.runs} "
            f"| {sum(each['seconds'] for each in results):.0f} |"
        )


def _result(row: Row, run: Run) -> Any:
    path = run.cache / ("tuning" if run.tuning else "results") / f"{row.name}-{run.seed}.json"
    if not path.exists():
        started = time.process_time()
        try:
            result = {"classes": row.measure(run), "seconds": time.process_time() - started}
        except FileNotFoundError as error:
            raise click.ClickException(
                f"{error.filename or error} is missing. docs/methods.md lists the data."
            ) from None
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(path) as draft:
            draft.write_text(json.dumps(result))
    return json.loads(path.read_text())


if __name__ == "__main__":
    main()
