from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.cli import plant_state
from ntlstream.cli.operators import author_option
from ntlstream.cli.options import config_option
from ntlstream.cli.train import working_bundle
from ntlstream.records import Query, Verdict
from ntlstream.wording import between, printable, sentence

if TYPE_CHECKING:
    from ntlstream.config.schema import Config
    from ntlstream.detection.bundle import Bundle

_ANSWERS: dict[str, Verdict] = {"f": "fault", "n": "normal", "s": "unfit"}


@click.command()
@config_option
@click.option(
    "--count",
    default=20,
    show_default=True,
    type=click.IntRange(1, 200),
    help="Windows to ask about.",
)
@author_option
def review(config_path: Path, count: int, author: str) -> None:
    """Judge a few windows of stored history, chosen to be as unlike each other as can be.

    The answers label the next training, and give an estimate of how much of the history is
    faults. Each is kept as you give it, and a review that you quit goes on where it was.
    """
    from ntlstream.store import verdicts
    from ntlstream.training.history.stored import estimated_contamination, review_queue

    config = plant_state.to_change(config_path)
    bundle = working_bundle(config)
    queue = list(review_queue(config, bundle, count).items())[:count]
    for place, (number, query) in enumerate(queue, 1):
        click.echo(
            f"\nWindow {place} of {len(queue)}: {between(query.start, query.end, config.zone)}"
        )
        for line in _shown(query, bundle, config):
            click.echo(printable(line))
        choices = click.Choice([*_ANSWERS, "q"], case_sensitive=False)
        answer = click.prompt("Fault, normal, skip and never learn from it, or quit", type=choices)
        if answer == "q":
            break
        verdicts.judge_window(config, number, query, _ANSWERS[answer], author)
    if (estimate := estimated_contamination(config)) is not None:
        click.echo(f"\nEstimated contamination: {estimate:.1%} of the history is faults.")
    click.echo("The next training uses the answers; `ntlstream train` runs one now.")


def _shown(query: Query, bundle: "Bundle", config: "Config") -> Iterator[str]:
    from ntlstream.cli.trends import trend
    from ntlstream.training.history.stored import around

    rows, evidence = around(config, bundle, query)
    within = (rows.time >= query.start) & (rows.time <= query.end)
    for item, values in zip(evidence, rows.values.T, strict=True):
        yield f"  {sentence(item, query.start, config.zone)}"
        yield from (f"    {line}" for line in trend(rows.time, values, within, config.period))
