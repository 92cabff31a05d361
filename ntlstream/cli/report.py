from pathlib import Path

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option, instant
from ntlstream.errors import UserError
from ntlstream.system.clock import now
from ntlstream.times import WEEK
from ntlstream.wording import printable


@click.command()
@config_option
@click.option(
    "--from",
    "start",
    metavar="TIME",
    help="As 2026-03-02T06:00, or 8h for that long ago. The default is a week before --to.",
)
@click.option("--to", "end", metavar="TIME", help="Not included. The default is now.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE.html",
    help="The file to write. It needs no network.",
)
def report(config_path: Path, start: str | None, end: str | None, out: Path) -> None:
    """Write what happened in a shift or a week, from the stored scores and alerts.

    What fired, who did what, what stands, what is wearing, how much time was watched, and the
    false alerts against the budget.
    """
    from ntlstream.handover.facts import gather
    from ntlstream.handover.page import render
    from ntlstream.system.durable import draft_of

    if out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{out}: the report is a web page. Give a name that ends in .html.")
    config = plant_state.to_read(config_path)
    present = now()
    last = present if end is None else instant(end, config, or_ago=True)
    first = last - WEEK if start is None else instant(start, config, or_ago=True)
    page = render(gather(config, first, last, present))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(out) as draft:
            draft.write_text(page, "utf-8")
    except OSError as error:  # which names the draft, not the user's file
        raise UserError(f"{out}: {error.strerror or error}. Write it to another place.") from None
    click.echo(printable(f"Report: {out}"))
