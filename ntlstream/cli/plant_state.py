"""Gives a command the plant's state, which for a group's plant may be on another worker."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from ntlstream.errors import UserError
from ntlstream.wording import printable, zoned

if TYPE_CHECKING:
    from ntlstream.config.fleet import GroupSettings
    from ntlstream.config.schema import Config
    from ntlstream.daemon.group.pointers import Pointer


def to_read(path: Path) -> "Config":
    """The settings. If another worker owns the plant, `state_dir` is a temporary copy."""
    config, group = load(path)
    if group is None:
        return config
    pointer = pointer_of(config, group)
    return config if is_here(config, group, pointer) else from_shared_copy(config, group, pointer)


def to_change(path: Path) -> "Config":
    """The settings. In a group, the command then waits for its change to be in a shared copy."""
    from ntlstream.store import copy_requests, shared

    config, group = load(path)
    if group is None:
        return config
    pointer, copies = pointer_of(config, group), shared.Copies(group, config.plant)
    owned = pointer is not None and pointer.owned(group)
    if is_here(config, group, pointer):
        share = copy_requests.ask_for_copy
    elif not owned and not copies.newest():  # before its first run
        share = copies.offer_own
    elif pointer and owned:
        console = f", or use the console at {pointer.address}" if pointer.address else ""
        raise UserError(f"Worker {pointer.worker} has this plant. Run the command there{console}.")
    else:
        raise UserError("No worker is known to own this plant, so it cannot be changed. Start one.")
    click.get_current_context().call_on_close(lambda: share(config))
    return config


def load(path: Path) -> tuple["Config", "GroupSettings | None"]:
    from ntlstream.config.load import load_config, load_fleet

    config, fleet = load_config(path), load_fleet(path.parent)
    return config, fleet.group if fleet else None


def pointers_of(group: "GroupSettings") -> dict[str, "Pointer"]:
    from contextlib import closing

    from ntlstream.daemon.group.pointers import PointerReader

    with closing(PointerReader(group)) as reader:
        return reader.read()


def pointer_of(config: "Config", group: "GroupSettings") -> "Pointer | None":
    """Who owns the plant. Owners cannot change while Kafka is down, so then a local run counts."""
    from ntlstream.daemon.group.pointers import FORMAT, Pointer
    from ntlstream.store.locks import is_served
    from ntlstream.system import clock

    try:
        return pointers_of(group).get(config.plant)
    except UserError as error:
        click.echo(printable(f"{error} So the plant's owner is not known."), err=True)
    if is_served(config):
        return Pointer(FORMAT, config.plant, None, group.worker, "cut_off", clock.now())
    return None


def is_here(config: "Config", group: "GroupSettings", pointer: "Pointer | None") -> bool:
    from ntlstream.store.locks import is_served

    return bool(pointer and pointer.worker == group.worker and is_served(config))


def from_shared_copy(
    config: "Config", group: "GroupSettings", pointer: "Pointer | None"
) -> "Config":
    """Restores the plant's current shared copy to a folder that lasts until the command ends."""
    from ntlstream.store import backup, shared

    copies = shared.Copies(group, config.plant)
    copy = copies.folder / pointer.copy if pointer and pointer.copy else copies.newest()
    if copy is None:
        return config
    scratch = click.get_current_context().with_resource(TemporaryDirectory(prefix="ntlstream-"))
    config = config.model_copy(update={"state_dir": Path(scratch)})
    backup.restore(config, copy, link_archive=True)
    who = (
        f"Worker {pointer.worker} has"
        if pointer and pointer.owned(group)
        else "No worker answers for"
    )
    taken = zoned(backup.read(copy).taken_at, config.zone)
    click.echo(printable(f"{who} this plant. This is from its copy of {taken}."), err=True)
    return config
