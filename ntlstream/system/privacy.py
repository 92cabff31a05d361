"""Keeps a plant's data from the machine's other users.

Every command starts with `create_privately`, so no code that writes a file needs to think of this.
`close_folder` is for what is there already: release 0.1.0 left everything as the umask had it.
"""

import os
import stat
from fnmatch import fnmatch
from pathlib import Path

import structlog

_OTHERS = 0o077  # the group's permissions and everybody's
# What release 0.1.0 made in a plant's or a fleet's state folder, and in a group's shared folder.
_LEFT_OPEN = (
    *("state.db*", "serve.lock", "archive", "models", "avro", "sparkplug", "unshared"),
    *("replaced-*", ".*.draft", "plants", "alarms"),
    *("partitions", "copies", "restores", "kafka-reached"),
)

log = structlog.get_logger()


def create_privately() -> None:
    """Only its owner can use what this process, or a child of it, makes from now on."""
    os.umask(_OTHERS)


def close_folder(folder: Path) -> None:
    """Closes our entries in it, which hides all below them, and the folder if it is ours alone.

    A `state_dir` may hold other people's files, or be a volume whose mode its platform keeps:
    Kubernetes opens every file to the group again if the mode of a volume's root has changed.
    """
    entries = [entry for entry in folder.glob("*") if not entry.is_symlink()]
    for entry in entries:
        if any(fnmatch(entry.name, pattern) for pattern in _LEFT_OPEN):
            _close(entry)
    public = folder.is_mount() or _mode(folder) & stat.S_ISVTX  # such as /tmp
    ours = folder.is_dir() and folder.stat().st_uid == os.geteuid()
    if ours and not public and not any(_mode(entry) & _OTHERS for entry in entries):
        _close(folder)


def _mode(path: Path) -> int:
    try:
        return stat.S_IMODE(path.stat().st_mode)
    except FileNotFoundError:  # such as a draft, or SQLite's log
        return 0


def _close(path: Path) -> None:
    try:
        if (mode := _mode(path)) & _OTHERS:
            path.chmod(mode & ~_OTHERS)
    except FileNotFoundError:
        pass
    except OSError as error:
        log.warning(
            "other users may read this; give it to the daemon's user, or run chmod go= on it",
            path=str(path),
            cause=error.strerror,
        )
