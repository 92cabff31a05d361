"""Files and folders that appear whole or not at all, even if the power fails."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

DRAFTS = ".*.draft"


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Gives a name to write a file or a folder under, then syncs it and renames it to `path`."""
    draft = path.with_name(DRAFTS.replace("*", uuid4().hex))
    try:
        yield draft
        for part in (*draft.rglob("*"), draft):
            sync(part)
        draft.replace(path)
        sync(path.parent)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
