"""What a format must still know after a restart. It is on disk before any position past it is."""

import hashlib
from pathlib import Path

from ntlstream.store.durable import draft_of


class Memory:
    def __init__(self, folder: Path, read_only: bool) -> None:
        self._read_only = read_only
        self._folder = folder

    def recall(self, name: str) -> bytes | None:
        path = self._path(name)
        return path.read_bytes() if path.exists() else None

    def keep(self, name: str, content: bytes) -> None:
        if not self._read_only:
            path = self._path(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft_of(path) as draft:
                draft.write_bytes(content)

    def _path(self, name: str) -> Path:
        """Names come from messages, so they are never part of a path."""
        digest = hashlib.sha256(name.encode()).hexdigest()[:32]
        return self._folder / f"{digest}.json"
