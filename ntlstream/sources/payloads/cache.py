"""Keeps what a format needs after a restart: Avro schemas, Sparkplug births and tags' names.

An entry is on disk before the position after its message is committed.
"""

import hashlib
from pathlib import Path

import structlog

from ntlstream.errors import UserError
from ntlstream.system.checksums import intact, stamped
from ntlstream.system.durable import draft_of

FORMAT = 1

log = structlog.get_logger()


class DiskCache:
    """A disk failure raises `UserError`, so that the message is retried and not rejected."""

    def __init__(self, folder: Path, read_only: bool) -> None:
        self._read_only = read_only
        self._folder = folder

    def load(self, name: str) -> bytes | None:
        """None if it is absent or damaged; the registry or a rebirth then supplies it again."""
        path = self._path(name)
        try:
            content = intact(path.read_bytes())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}. Check the disk and the folder.") from None
        if not content:
            log.error("a damaged file is passed over", file=str(path))
            return None
        if content[0] > FORMAT:
            raise UserError(f"{path}: written by a newer ntlstream. Upgrade ntlstream.")
        return content[1:]

    def save(self, name: str, content: bytes) -> None:
        if self._read_only:
            return
        path = self._path(name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft_of(path) as draft:
                draft.write_bytes(stamped(bytes([FORMAT]) + content))
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}. Check that its disk has room.") from None

    def _path(self, name: str) -> Path:
        """Names come from messages and cannot be trusted in a path, so they are hashed."""
        return self._folder / hashlib.sha256(name.encode()).hexdigest()[:32]
