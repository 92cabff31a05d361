"""People's tokens for the console. Only their hashes are kept, each as the name of a small file.

The files lie beside the shared token, so one set serves a whole fleet or group. They are no part of
a plant's state: restoring a backup cannot bring a revoked token back. Nothing is cached, so a
revocation holds from the next request on.
"""

import hashlib
import os
import secrets
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

import msgspec

from ntlstream.errors import UserError
from ntlstream.system.clock import now
from ntlstream.system.durable import draft_of
from ntlstream.times import SECOND, to_datetime

PREFIX = "ntl_"
_LONGEST_NAME = 40  # all of it fits in a message's title

Role = Literal["read-only", "operator"]


class Holder(msgspec.Struct, frozen=True):
    """The fields are the stored format."""

    name: str
    role: Role
    made_at: datetime
    revoked_at: datetime | None = None


@dataclass(frozen=True)
class Tokens:
    folder: Path

    @classmethod
    def within(cls, common_dir: Path) -> Self:
        return cls(common_dir / "tokens")

    def add(self, name: str, role: Role) -> str:
        """Returns the token, which cannot be had again."""
        name = " ".join(name.split())
        # Brackets mark the names that were not verified.
        if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()) or {*"()"} & {*name}:
            raise UserError(f"Give a name of 1 to {_LONGEST_NAME} characters, with no brackets.")
        if self._valid_of(name):
            raise UserError(f'"{name}" has a token already. Revoke it first, or use another name.')
        token = PREFIX + secrets.token_urlsafe(32)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        if os.geteuid() == 0 and (owner := self.folder.parent.stat().st_uid):
            raise UserError(
                f"{self.folder.parent}: belongs to user {owner}, who could not read a token that "
                "root makes. Run the command as that user."
            )
        self.folder.mkdir(exist_ok=True)
        _write(self._path(token), Holder(name, role, _now()))
        return token

    def revoke(self, name: str) -> None:
        if not (found := self._valid_of(" ".join(name.split()))):
            raise UserError(f'"{name}" has no token in force. `ntlstream tokens list` shows them.')
        for path, holder in found.items():
            _write(path, msgspec.structs.replace(holder, revoked_at=_now()))

    def holder_of(self, token: str) -> Holder | None:
        """Also of a revoked one."""
        try:
            return _read(self._path(token))
        except FileNotFoundError:
            return None

    def holders(self) -> list[Holder]:
        """The oldest first."""
        return sorted(self._all().values(), key=lambda holder: (holder.made_at, holder.name))

    def in_use(self) -> bool:
        """Whether anybody was ever given one. If the folder is out of reach, that is assumed."""
        return self.folder.exists() or not self.folder.parent.exists()

    def _valid_of(self, name: str) -> dict[Path, Holder]:
        return {
            path: holder
            for path, holder in self._all().items()
            if holder.name.casefold() == name.casefold() and not holder.revoked_at
        }

    def _all(self) -> dict[Path, Holder]:
        return {path: _read(path) for path in self.folder.glob("*.json")}

    def _path(self, token: str) -> Path:
        # A token is 256 random bits, so its hash needs neither a salt nor to be slow.
        return self.folder / f"{hashlib.sha256(token.encode(errors='replace')).hexdigest()}.json"


def _read(path: Path) -> Holder:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Holder)
    except ValueError:
        raise UserError(f"{path}: is damaged. Delete it, and make that token anew.") from None


def _write(path: Path, holder: Holder) -> None:
    with draft_of(path) as draft:
        draft.write_bytes(msgspec.json.encode(holder))


def _now() -> datetime:
    return to_datetime(now() // SECOND * SECOND)
