"""SQLite checks its own structure but not what it holds, so stored bytes carry a CRC-32C."""

import sqlite3

from crc32c import crc32c

SIZE = 4


def stamped(content: bytes) -> bytes:
    return crc32c(content).to_bytes(SIZE) + content


def intact(stored: object) -> bytes | None:
    """The content, unless it is damaged. Damage may also change the type that SQLite returns."""
    if not isinstance(stored, bytes) or crc32c(stored[SIZE:]).to_bytes(SIZE) != stored[:SIZE]:
        return None
    return stored[SIZE:]


def verified(stored: object, what: str) -> bytes:
    """Raises what SQLite raises for damage that it finds itself."""
    if (content := intact(stored)) is None:
        raise sqlite3.DatabaseError(f"{what} is damaged")
    return content
