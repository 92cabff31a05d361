"""What `NTL` flags when its `contamination` is right, and when it is too high."""

import click
import numpy as np
import torch

from ntlstream import NTL

ROWS, FEATURES, SEEDS = 1000, 8, 2
SPIKE = 10  # deviations, up or down, in one feature
CASES = ((0, 0), (0, 0.1), (0.05, 0.1), (0.1, 0.1))  # the true share, and the one given


def flagged(true: float, given: float, seed: int) -> tuple[float, float]:
    """The shares of new normal rows, and of rows with a spike."""
    rng = np.random.default_rng(seed)
    history, new, spiked = rng.normal(size=(3, ROWS, FEATURES))
    bad = rng.permutation(ROWS)[: round(true * ROWS)]
    history[bad] += rng.normal(2, 3, (len(bad), FEATURES))
    spiked[np.arange(ROWS), rng.integers(FEATURES, size=ROWS)] += rng.choice([-SPIKE, SPIKE], ROWS)
    model = NTL(contamination=given, random_state=seed).fit(history)
    return float(model.predict(new).mean()), float(model.predict(spiked).mean())


@click.command(help=__doc__)
def main() -> None:
    torch.set_num_threads(1)
    click.echo(
        "| Anomalies in history | `contamination` | New normal rows flagged "
        f"| {SPIKE}-deviation spikes flagged |\n|---|---|---|---|"
    )
    for true, given in CASES:
        shares = np.transpose([flagged(true, given, seed) for seed in range(SEEDS)])
        ranges = " | ".join(f"{each.min():.1%} to {each.max():.1%}" for each in shares)
        click.echo(f"| {true:.0%} | {given} | {ranges} |")


if __name__ == "__main__":
    main()
