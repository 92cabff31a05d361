from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ntlstream.cli import plant_state
from ntlstream.cli.operators import author_option
from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.times import format_instant
from ntlstream.wording import between, printable, zoned

if TYPE_CHECKING:
    from ntlstream.config.schema import Config
    from ntlstream.store.registry import Entry, Hold

_HELD = " It is held: no training replaces it until `ntlstream models release`."


@click.group()
def models() -> None:
    """List and inspect trained models, and choose the active one."""


@models.command("list")
@config_option
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def list_(config_path: Path, as_json: bool) -> None:
    """The models that are kept, the oldest first, with what the gate said of each."""
    import msgspec

    from ntlstream.store.registry import is_outdated

    config, entries, active = _read(plant_state.to_read(config_path))
    held = _hold(config)
    if not entries:
        click.echo("No models. `ntlstream train` makes one.", err=True)
    for entry in entries:
        state = "active" if entry.version == active else "retired" if entry.promoted else "refused"
        outdated = is_outdated(config, entry.version)
        if as_json:
            fields = {"version": entry.version, "state": state, "cause": entry.cause}
            fields |= {"trained_at": format_instant(entry.added_at), "reason": entry.reason}
            hold = held.to_json() if held and entry.version == active else None
            click.echo(msgspec.json.encode({**fields, "outdated": outdated, "hold": hold}))
        else:
            when = zoned(entry.added_at, config.zone)
            said = "From an earlier release. " * outdated + entry.reason
            click.echo(printable(f"{entry.version}  {state:<7}  {when}  {entry.cause:<8}  {said}"))
    if held and not as_json:
        click.echo(printable(str(held)))


@models.command()
@config_option
@click.argument("version", required=False)
def show(config_path: Path, version: str | None) -> None:
    """What a model was trained on, each detector's weight, and its false alerts.

    Without VERSION, the active one.
    """
    from ntlstream.detection.describe import describe
    from ntlstream.store import registry

    config, entries, active = _read(plant_state.to_read(config_path))
    # With no active model, `active_bundle` says what to do.
    entry = find_entry(entries, version or active or registry.active_bundle(config).version)
    if manifest := registry.outdated_manifest(config, entry.version):
        lines = _describe_outdated(entry.version, manifest, entry.version == active, config.zone)
    else:
        lines = describe(registry.load_bundle(config, entry.version), config)
    for line in lines:
        click.echo(printable(line))
    click.echo(f"\n{'Passed' if entry.promoted else 'Refused by'} the gate. {entry.reason}")
    click.echo("It is active." if entry.version == active else f"The active model is {active}.")


@models.command()
@config_option
@click.argument("version")
@author_option
def promote(config_path: Path, version: str, author: str) -> None:
    """Make a model the active one, whatever the gate said. An older or refused one is held."""
    from ntlstream.store import registry

    config, entries, _ = _read(plant_state.to_change(config_path))
    entry = find_entry(entries, version)
    held = registry.promote(config, entry.version, author)
    click.echo(f"Model {entry.version} is active.{_HELD if held else ''}")


@models.command()
@config_option
@author_option
def rollback(config_path: Path, author: str) -> None:
    """Go back to the model that was active before this one, and hold it."""
    from ntlstream.store import registry

    version = registry.roll_back(plant_state.to_change(config_path), author)
    click.echo(f"Model {version} is active again.{_HELD}")


@models.command()
@config_option
@author_option
def release(config_path: Path, author: str) -> None:
    """End the hold on the active model, so that training can replace it again."""
    from ntlstream.store import registry

    held = registry.release(plant_state.to_change(config_path), author)
    click.echo(f"Model {held.version} stays active until a new one passes the gate.")


def _describe_outdated(
    version: str, manifest: dict[str, Any], active: bool, zone: tzinfo
) -> Iterator[str]:
    origin = manifest["origin"]
    yield (
        f"Model {version}: {len(manifest['tags']):,} tags, trained on {origin['rows']:,} rows from "
        f"{between(origin['start'], origin['end'], zone)}"
    )
    yield "It is from an earlier release of ntlstream, and this one cannot score with it."
    if active:
        yield "`ntlstream serve` trains it anew by itself, and `ntlstream train` does so now."


def _read(config: "Config") -> tuple["Config", list["Entry"], str | None]:
    from ntlstream.store import registry
    from ntlstream.store.database import reading

    with reading(config) as db:
        return config, registry.entries(db), registry.active_version(db)


def _hold(config: "Config") -> "Hold | None":
    from ntlstream.store import registry
    from ntlstream.store.database import reading

    with reading(config) as db:
        return registry.hold(db)


def find_entry(entries: list["Entry"], prefix: str) -> "Entry":
    found = [entry for entry in entries if entry.version.startswith(prefix)]
    if len(found) != 1:
        raise UserError(
            f'{len(found) or "No"} models have a version that starts with "{prefix}". '
            "`ntlstream models list` shows them."
        )
    return found[0]
