"""The locks on a state folder. The kernel releases each when its process ends, however it ends.

    serve.lock            held by the one daemon that serves the folder, in every release
    serve.format-N.lock   also held by that daemon, to show that it works with database format N
    the folder itself     held to create or migrate the database, to take the other two, and for
                          each transaction

Release 0.1.0 knows no format lock. So a held `serve.lock` without this release's format lock means
that a daemon of another release is running, and the database must not be migrated under it.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.store import migrations
from ntlstream.system.privacy import close_folder

_SERVE_LOCK = "serve.lock"
_RETRY_SECONDS = 0.005


@contextmanager
def sole_daemon(config: Config) -> Iterator[None]:
    """Keeps every other daemon out of the folder. Waits for a migration that is under way."""
    folder = config.state_dir
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        with folder_lock(folder):
            # The format lock is let go last, so a daemon that is stopping never seems an older one.
            for path in (_format_lock(folder), folder / _SERVE_LOCK):
                # It waits a little, because `_is_held` takes the lock for a moment to test it.
                if not _lock_within(held.enter_context(path.open("a")), 0.2):
                    held.close()  # now, or a migration could take that daemon for this release's
                    raise UserError(
                        f"{folder}: another ntlstream is already serving from this folder. "
                        "Stop it first, or give this plant its own state_dir."
                    )
        yield


def is_served(config: Config) -> bool:
    return _is_held(config.state_dir / _SERVE_LOCK)


@contextmanager
def migration_lock(folder: Path) -> Iterator[None]:
    """Fails if a daemon of another release serves the folder, and lets none start meanwhile."""
    with folder_lock(folder), (folder / _SERVE_LOCK).open("a") as file:
        of_this_release = _is_held(_format_lock(folder))
        if not _try_lock(file, fcntl.LOCK_SH) and not of_this_release:
            raise UserError(
                f"{folder}: an older ntlstream is serving from this folder, and this one must "
                "upgrade the stored data before it can use it. Restart the daemon with this "
                "release, or run the command with the daemon's release."
            )
        yield


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """For taking a folder into use, so it also closes the folder to other users.

    Waits for whoever holds it. It is not reentrant.
    """
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        close_folder(folder)
        yield


@contextmanager
def write_lock(folder: Path, seconds: float) -> Iterator[bool]:
    """The same lock for one transaction. Gives False if it is not had within `seconds`."""
    with _opened(folder) as descriptor:
        yield _lock_within(descriptor, seconds)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _format_lock(folder: Path) -> Path:
    return folder / f"serve.format-{migrations.latest_format()}.lock"


def _is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            return not _try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _lock_within(file: IO[str] | int, seconds: float) -> bool:
    for _ in range(round(seconds / _RETRY_SECONDS)):
        if _try_lock(file, fcntl.LOCK_EX):
            return True
        time.sleep(_RETRY_SECONDS)
    return False


def _try_lock(file: IO[str] | int, how: int) -> bool:
    try:
        fcntl.flock(file, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
