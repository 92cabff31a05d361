from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ntlstream.cli.options import config_option
from ntlstream.wording import printable

NOT_WATCHING = 3  # the exit status; 1 and 2 are mistakes


@click.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="One JSON object.")
@click.option("--check", is_flag=True, help="Exit with status 3 unless the plant is watched.")
def status(config_path: Path, as_json: bool, check: bool) -> None:
    """Say whether the plant is being watched, what is firing and what is silenced."""
    import msgspec

    from ntlstream.config.load import load_config
    from ntlstream.store.overview import overview, stored_vitals

    config = load_config(config_path)
    seen = overview(config, stored_vitals(config))
    if as_json:
        click.echo(msgspec.json.encode(seen))
    else:
        for line in _lines(seen):
            click.echo(printable(line))
    if check and not seen["watching"]:
        raise SystemExit(NOT_WATCHING)


def _lines(seen: dict[str, Any]) -> Iterator[str]:
    yield f"{seen['plant']}: {seen['meaning']}"
    if seen["shadow"]:
        yield "Shadow mode: nobody is notified."
    score = "" if seen["score"] is None else f", score {seen['score']:.1f}"
    model, newest = seen["model_version"] or "none", seen["newest_row"] or "none"
    yield f"Model {model}, newest row {newest}{score}"
    yield ""
    yield "Firing:" if seen["firing"] else "No alert is firing."
    for alert in seen["firing"]:
        ack = alert["acknowledged"]
        marks = [alert["severity"], f"acknowledged by {ack['author']}" if ack else "unacknowledged"]
        marks += ["silenced"] if alert["silence"] else []
        yield f"  {alert['id']}  {alert['kind']} since {alert['started_at']} ({', '.join(marks)})"
        yield f"    {alert['headline']}"
    if seen["silences"]:
        yield "Silences:"
    for each in seen["silences"]:
        who = f"by {each['author']}: {each['reason']}"
        yield f"  {each['id']}  {each['covers']} until {each['ends_at']}, {who}"
    yield "Channels:" if seen["channels"] else "No channels are set."
    for each in seen["channels"]:
        failing = f"failing since {each['failing_since']}: {each['cause']}"
        state = failing if each["cause"] else "no failure"
        yield f"  {each['name']} ({each['type']})  {each['waiting']} waiting, {state}"
