from pathlib import Path

import click

from ntlstream.cli import plant_state
from ntlstream.cli.operators import author_option
from ntlstream.cli.options import config_option, instant
from ntlstream.errors import UserError
from ntlstream.records import Alert, Label, Verdict
from ntlstream.wording import between, printable

_EFFECTS = {
    "fault": "is a confirmed incident. No model that misses it will pass the gate",
    "normal": "is normal running. The next model learns it; `ntlstream train` makes one now",
    "unfit": "is maintenance. No model learns from it",
}


@click.command()
@config_option
@click.argument("alert_id", metavar="[ID]", required=False)
@click.option("--true", "fault", is_flag=True, help="A real fault. It will not settle.")
@click.option("--false", "normal", is_flag=True, help="Normal running. Accepts a change or trend.")
@click.option("--maintenance", "unfit", is_flag=True, help="Neither: leave it out of training.")
@click.option("--withdraw", is_flag=True, help="Forget the verdict, or call off maintenance.")
@click.option("--from", "start", metavar="TIME", help="Judge a span instead, as 2026-03-02T06:00.")
@click.option("--to", "end", metavar="TIME", help="The span's end. It may lie in the future.")
@click.option(
    "--tag", "tags", multiple=True, help="With ID --false: only this tag. Can be repeated."
)
@author_option
def feedback(
    config_path: Path,
    alert_id: str | None,
    start: str | None,
    end: str | None,
    tags: tuple[str, ...],
    author: str,
    withdraw: bool,
    **said: bool,
) -> None:
    """Say what an alert, or a span of time, really was. Retraining heeds it.

    --false accepts a change or a trend as the new normal. A later verdict overrides an earlier one.
    """
    from ntlstream.store import verdicts
    from ntlstream.store.alerts import find_alert

    options: tuple[Verdict, ...] = ("fault", "normal", "unfit")
    chosen = [verdict for verdict in options if said[verdict]]
    if len(chosen) + withdraw != 1:
        raise UserError("Give one of --true, --false, --maintenance and --withdraw.")
    if tags and (alert_id is None or chosen != ["normal"]):
        raise UserError("--tag goes with an alert's id and --false.")
    config = plant_state.to_change(config_path)
    judged: Alert | tuple[int, int]
    if alert_id is not None and start is None and end is None:
        judged = find_alert(config, alert_id)
    elif alert_id is None and start is not None and end is not None:
        if (judged := (instant(start, config), instant(end, config)))[1] < judged[0]:
            raise UserError("--to is before --from. Swap them.")
    else:
        raise UserError("Give an alert's id, or else both --from and --to.")

    if withdraw:
        lines = ["The verdict is withdrawn.", verdicts.withdraw(config, judged, author)]
    elif isinstance(judged, Alert):
        covered = f"That covers what these did: {', '.join(tags or judged.tags)}."
        lines = [f"Alert {judged.id} {_effect(judged, chosen[0])}.", covered * said["normal"]]
        lines.append(verdicts.judge_alert(config, judged, chosen[0], author, tags))
    else:
        quiet = ", and the plant's alerts in it page nobody" * said["unfit"]
        lines = [f"{between(*judged, config.zone)} {_EFFECTS[chosen[0]]}{quiet}."]
        lines.append(verdicts.judge_span(config, Label(*judged, chosen[0]), author))
    for line in filter(None, lines):
        click.echo(printable(line))


def _effect(alert: Alert, verdict: Verdict) -> str:
    is_open = alert.state == "firing"
    if alert.kind == "anomaly":
        stays = ", and it will not settle into a change" if is_open and verdict == "fault" else ""
        return _EFFECTS[verdict] + stays
    if not is_open:
        return f"is a {alert.kind} that has already ended. The verdict is only recorded"
    if verdict == "normal":
        return (
            f"is accepted: this {alert.kind} is the new normal. The daemon closes it within "
            "seconds, or at its next start if it is not running"
        )
    return (
        f"is a {alert.kind}, and stands until its tags return or --false accepts it. The verdict "
        "is only recorded; to keep its time out of training, give --from and --to"
    )
