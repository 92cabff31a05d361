"""Copies a plant's state, even while it runs, and restores such a copy.

A copy is a folder laid out as the state folder is, with `backup.json`: a checksum for each file.
The database is copied first, as of one commit. The files that it names were whole before that
commit and never change, so together they are the state as a crash at that moment would leave it.

A copy keeps its database's format and is never changed. A restored one is migrated when opened.
"""

import hashlib
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import get_args

import msgspec

from ntlstream.config.inputs import Format
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.store import database, migrations
from ntlstream.system import clock
from ntlstream.system.durable import draft_of
from ntlstream.times import format_duration, to_datetime

MANIFEST = database.BACKUP_MANIFEST
DATABASE = database.FILE_NAME
ORIGIN = "origin"  # in a worker's state folder: a link to the shared copy that it was restored from

SUMMARIES = "summaries"  # a folder that is not copied, since the console makes it again
_FOLDERS = ("archive", "models", *get_args(Format))  # and each payload format's cache


class File(msgspec.Struct):
    size: int
    modified: int
    sha256: str


class Manifest(msgspec.Struct):
    format: int  # the database's, so that an older release refuses it before replacing anything
    plant: str
    period: int
    taken_at: int
    files: dict[str, File]


class _Versioned(msgspec.Struct):
    format: int


def write(config: Config, target: Path, previous: Path | None = None) -> Manifest:
    """Files that have not changed since the `previous` copy become hard links to its files."""
    if not (config.state_dir / DATABASE).exists():
        raise UserError(f"{config.state_dir}: holds no state to back up. Check state_dir.")
    target.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(3):  # a model or an archive file may expire meanwhile
        try:
            return _write(config, target, previous)
        except FileNotFoundError:
            continue
    return _write(config, target, previous)


def _write(config: Config, target: Path, previous: Path | None) -> Manifest:
    known = read(previous).files if previous and (previous / MANIFEST).exists() else {}
    earlier, taken_at = set(_files(config.state_dir)), clock.now()
    with draft_of(target) as draft:
        draft.mkdir()
        _copy_database(config, draft / DATABASE)
        version = _format_in_header(draft / DATABASE)
        files = {DATABASE: _file_entry(draft / DATABASE)}
        for name in sorted(earlier | set(_files(config.state_dir))):
            own, copy, same = config.state_dir / name, draft / name, known.get(name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            stat = own.stat()
            if (
                previous
                and same
                and (previous / name).exists()
                and (own.is_symlink() or (same.size, same.modified) == _size_and_mtime(stat))
            ):
                os.link(previous / name, copy)
                files[name] = same
            else:
                shutil.copyfile(own, copy)
                files[name] = File(*_size_and_mtime(stat), _file_entry(copy).sha256)
        manifest = Manifest(version, config.plant, config.period, taken_at, files)
        (draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
    return manifest


def _copy_database(config: Config, path: Path) -> None:
    """Writes it locally first, because SQLite's locks are unreliable on a network file system."""
    with TemporaryDirectory(dir=config.state_dir, prefix=".", suffix=".draft") as scratch:
        local = Path(scratch, DATABASE)
        with database.reading_unmigrated(config) as db:
            db.execute("ROLLBACK")
            db.execute("PRAGMA query_only = OFF")
            db.execute("VACUUM INTO ?", (str(local),))  # which also fails on a damaged page
        with closing(sqlite3.connect(local)) as copy:
            copy.execute("PRAGMA journal_mode = WAL")
        shutil.copyfile(local, path)


def verify(source: Path, config: Config, archive: bool = True) -> Manifest:
    """Checks the plant, the format and each file's checksum, and changes nothing.

    `archive=False` skips the archive files, whose own checksums are checked when they are read.
    """
    manifest = read(source)
    if (manifest.plant, manifest.period) != (config.plant, config.period):
        raise UserError(
            f'{source}: is of plant "{manifest.plant}" at a period of '
            f"{format_duration(manifest.period)}. Choose another backup, or those settings."
        )
    for name, file in manifest.files.items():
        if archive or not _archived(name):
            path = source / name
            if not path.is_file() or _file_entry(path).sha256 != file.sha256:
                raise UserError(f"{path}: is missing or damaged. Restore another backup.")
    _refuse_newer(source, _format_in_header(source / DATABASE))
    return manifest


def restore(config: Config, source: Path, link_archive: bool = False) -> Path | None:
    """Returns where the replaced state was moved to, if any. The caller holds `sole_daemon`.

    With `link_archive` the archive files are linked, not copied, so that a takeover is quick.
    """
    manifest, folder = verify(source, config, archive=not link_archive), config.state_dir
    with TemporaryDirectory(dir=folder, prefix=".", suffix=".draft") as scratch:
        with draft_of(whole := Path(scratch, "whole")) as draft:
            for name, file in manifest.files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                if not (link_archive and _archived(name)):
                    shutil.copyfile(source / name, draft / name)
                    os.utime(draft / name, ns=(file.modified, file.modified))
        for name in filter(_archived, manifest.files if link_archive else ()):
            (whole / name).symlink_to(Path("..", ORIGIN, name))
        aside = _set_aside(folder)
        for part in sorted(whole.iterdir(), key=lambda part: part.name == DATABASE):
            part.rename(folder / part.name)
    if link_archive:
        set_origin(config, source)
    return aside


def origin(config: Config) -> Path | None:
    link = config.state_dir / ORIGIN
    return link.readlink() if link.is_symlink() else None


def set_origin(config: Config, copy: Path) -> None:
    draft = config.state_dir / f".{ORIGIN}"
    draft.unlink(missing_ok=True)
    draft.symlink_to(copy.absolute())
    draft.replace(config.state_dir / ORIGIN)


def _set_aside(folder: Path) -> Path | None:
    """The database is moved out first and moved in last, so it never lists a missing file."""
    names = (ORIGIN, DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", SUMMARIES, *_FOLDERS)
    parts = [folder / name for name in names if os.path.lexists(folder / name)]
    if not parts:
        return None
    aside = folder / f"replaced-{to_datetime(clock.now()):%Y%m%dT%H%M%S.%f}"
    aside.mkdir()
    for part in parts:
        part.rename(aside / part.name)
    return aside


def read(source: Path) -> Manifest:
    path = source / MANIFEST
    try:
        text = path.read_bytes()
        _refuse_newer(source, msgspec.json.decode(text, type=_Versioned).format)
        manifest = msgspec.json.decode(text, type=Manifest)
        if DATABASE in manifest.files and all(map(_is_state, manifest.files)):
            return manifest
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"{source}: is not a folder that `ntlstream backup` wrote.") from None
    except ValueError:
        pass
    raise UserError(f"{path}: is damaged. Restore another backup.")


def _refuse_newer(source: Path, version: int) -> None:
    if version > migrations.latest_format():
        raise UserError(f"{source}: written by a newer ntlstream. Upgrade ntlstream.")


def _format_in_header(path: Path) -> int:
    """Reads `user_version` from its place in the header. SQLite would create files beside it."""
    with path.open("rb") as file:
        return int.from_bytes(file.read(64)[60:])


def _is_state(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return name == DATABASE or (len(parts) > 1 and parts[0] in _FOLDERS and ".." not in parts)


def _archived(name: str) -> bool:
    return name.startswith("archive/")


def _files(state_dir: Path) -> Iterator[str]:
    for folder in _FOLDERS:
        for path in (state_dir / folder).rglob("*"):
            name = path.relative_to(state_dir).as_posix()
            if "/." not in name and path.is_file():  # no drafts
                yield name
            elif path.is_symlink() and not (path.exists() or path.with_suffix(".lost").exists()):
                raise UserError(
                    f"{path}: the shared copy that holds this file is gone. Check that "
                    "group.shared_dir is mounted, and try again. On the plant's owner, a file "
                    f"named {path.stem}.lost beside it gives up its rows."
                )


def _size_and_mtime(stat: os.stat_result) -> tuple[int, int]:
    return stat.st_size, stat.st_mtime_ns


def _file_entry(path: Path) -> File:
    with path.open("rb") as file:
        return File(*_size_and_mtime(path.stat()), hashlib.file_digest(file, "sha256").hexdigest())
