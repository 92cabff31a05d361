from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import click

from ntlstream.cli import plant_state
from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.times import in_zone
from ntlstream.wording import printable

if TYPE_CHECKING:
    from ntlstream.config.fleet import GroupSettings
    from ntlstream.config.schema import Config
    from ntlstream.daemon.group.pointers import Pointer

NOT_WATCHING = 3  # the exit status; 1 and 2 are mistakes


@click.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="One JSON object.")
@click.option("--check", is_flag=True, help="Exit with status 3 unless the plant is watched.")
def status(config_path: Path, as_json: bool, check: bool) -> None:
    """Say whether the plant is being watched, what is firing and what is silenced.

    With a folder as --config, one line for each of its plants.
    """
    import msgspec

    whole_fleet = config_path.is_dir()
    plants = list(_of_the_fleet(config_path)) if whole_fleet else [_of_the_plant(config_path)]
    for seen in plants:
        if as_json:
            click.echo(msgspec.json.encode(seen))
        else:
            for line in [_heading(seen)] if whole_fleet else _lines(seen):
                click.echo(printable(line))
    if check and not all(seen["watching"] for seen in plants):
        raise SystemExit(NOT_WATCHING)


def _of_the_plant(path: Path) -> dict[str, Any]:
    from ntlstream.store.overview import overview
    from ntlstream.store.vitals import stored_vitals

    config, group = plant_state.load(path)
    if group is None:
        return dict(overview(config, stored_vitals(config)))
    pointer = plant_state.pointer_of(config, group)
    if pointer and pointer.owned(group) and plant_state.is_here(config, group, pointer):
        return overview(config, stored_vitals(config)) | {"worker": pointer.worker}
    copy = plant_state.from_shared_copy(config, group, pointer)
    return overview(copy, stored_vitals(copy)) | _as_kafka_has_it(config, group, pointer)


def _of_the_fleet(folder: Path) -> Iterator[dict[str, Any]]:
    from ntlstream.config.load import load_fleet, load_plant, plant_files
    from ntlstream.store.vitals import stored_vitals

    fleet, paths = load_fleet(folder), plant_files(folder)
    if not paths:
        raise UserError(f"{folder}: holds no plant's .yaml file. Check --config.")
    group = fleet.group if fleet else None
    pointers = plant_state.pointers_of(group) if group else {}
    for path in paths:
        try:
            config = load_plant(path, fleet)
            if group:
                yield _as_kafka_has_it(config, group, pointers.get(config.plant))
            else:
                yield _brief(config.plant, stored_vitals(config).status)
        except UserError as error:
            yield _brief(path.name, "failed") | {"meaning": f"Unknown: {error}"}


def _as_kafka_has_it(
    config: "Config", group: "GroupSettings", pointer: "Pointer | None"
) -> dict[str, Any]:
    if pointer and pointer.owned(group):
        return _brief(config.plant, pointer.status) | {"worker": pointer.worker}
    return _brief(config.plant, "unowned") | {"worker": None}


def _brief(plant: str, status: str) -> dict[str, Any]:
    from ntlstream.store.overview import MEANINGS, WATCHING

    meanings = MEANINGS | {
        "starting": "Not watching yet: starting",
        "failed": "Blind: it fails to run; its worker's log and console say why",
        "unowned": "Blind: no worker is known to own it",
    }
    meaning = meanings.get(status, status)
    return {"plant": plant, "status": status, "watching": status in WATCHING, "meaning": meaning}


def _heading(seen: dict[str, Any]) -> str:
    worker = f" (worker {seen['worker']})" if seen.get("worker") else ""
    return f"{seen['plant']}: {seen['meaning']}{worker}"


def _lines(seen: dict[str, Any]) -> Iterator[str]:
    yield _heading(seen)
    if seen["shadow"]:
        yield "Shadow mode: nobody is notified."
    score = "" if seen["score"] is None else f", score {seen['score']:.1f}"
    at = partial(in_zone, zone=ZoneInfo(seen["timezone"]))
    model = seen["model_version"] or "none"
    newest = at(seen["newest_row"]) if seen["newest_row"] else "none"
    yield f"Model {model}, newest row {newest}{score}"
    if seen["hold"]:
        yield seen["hold"]["text"]
    if counts := ", ".join(f"{count:,} {why}" for why, count in seen["not_scored"].items()):
        yield f"Input not scored so far: {counts} (`ntlstream rejected`)"
    yield ""
    standing = [alert for alert in seen["firing"] if alert["kind"] in ("change", "trend")]
    firing = [alert for alert in seen["firing"] if alert not in standing]
    yield "Firing:" if firing else "No alarm is firing." if standing else "No alert is firing."
    yield from _alert_lines(firing, at)
    if standing:
        yield "Changes and trends (`ntlstream feedback ID --false` accepts one):"
        yield from _alert_lines(standing, at)
    if seen["silences"]:
        yield "Silences:"
    for each in seen["silences"]:
        who = f"by {each['author']}: {each['reason']}"
        planned = f", planned from {at(each['starts_at'])}" if each["planned"] else ""
        yield f"  {each['id']}  {each['covers']}{planned} until {at(each['ends_at'])}, {who}"
    if seen["maintenance"]:
        yield "Maintenance, in which alerts about the plant page nobody:"
    for each in seen["maintenance"]:
        state = "planned" if each["planned"] else "under way"
        yield f"  {at(each['from'])} to {at(each['to'])} ({state})"
    yield "Channels:" if seen["channels"] else "No channels are set."
    for each in seen["channels"]:
        since = each["failing_since"]
        state = f"failing since {at(since)}: {each['cause']}" if since else "no failure"
        yield f"  {each['name']} ({each['type']})  {each['waiting']} waiting, {state}"


def _alert_lines(alerts: list[dict[str, Any]], at: Callable[[str], str]) -> Iterator[str]:
    for alert in alerts:
        ack = alert["acknowledged"]
        marks = [alert["severity"], f"acknowledged by {ack['author']}" if ack else "unacknowledged"]
        marks += ["silenced"] if alert["silence"] else []
        marks += ["in maintenance"] if alert["in_maintenance"] else []
        what = f"{alert['kind']} in {alert['area']}" if alert["area"] else alert["kind"]
        yield f"  {alert['id']}  {what} since {at(alert['started_at'])} ({', '.join(marks)})"
        yield f"    {alert['headline']}"
