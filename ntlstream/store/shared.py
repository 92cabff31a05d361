"""The folder that a group's workers share.

    partitions/N            the name of the plant that partition N stands for; never reassigned
    copies/PLANT/NAME/      copies of its state; Kafka holds the name of the current one
    restores/PLANT/NAME/    an offer: a backup that waits for the owner to restore it
    kafka-reached           an empty file that each worker touches while Kafka answers it

Nothing else is changed once it is written, and no name is used twice. So a worker that has lost
its plant can only add a folder that nothing points to, which does no harm.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from ntlstream.config.fleet import GroupSettings, folder_name
from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.store import backup
from ntlstream.system import clock
from ntlstream.system.durable import draft_of
from ntlstream.times import MINUTE, SECOND

_PARTITIONS, _REACHED = "partitions", "kafka-reached"


class Partitions:
    """A plant takes the next free number when it is first seen, and no other plant ever moves."""

    def __init__(self, group: GroupSettings) -> None:
        self._group, self._folder = group, group.shared_dir / _PARTITIONS
        self.plants: list[str] = []
        self.numbers: dict[str, int] = {}

    def refresh(self) -> None:
        with suppress(FileNotFoundError):
            while True:
                name = (self._folder / str(len(self.plants))).read_text("utf-8")
                self.numbers.setdefault(name, len(self.plants))
                self.plants.append(name)

    def claim(self, plant: str) -> None:
        check_mounted(self._group, in_use=bool(self.plants))
        self._folder.mkdir(exist_ok=True)
        while plant not in self.numbers:
            own = self._folder / f".{uuid4().hex}"
            with draft_of(own) as draft:
                draft.write_text(plant, "utf-8")
            try:
                os.link(own, self._folder / str(len(self.plants)))  # fails if the number is taken
            except FileExistsError:
                pass
            except OSError as error:
                raise UserError(
                    f"{self._folder}: cannot make a hard link: {error.strerror}. Put "
                    "group.shared_dir on a file system that has them, such as NFS."
                ) from None
            finally:
                own.unlink()
            self.refresh()


class Copies:
    def __init__(self, group: GroupSettings, plant: str) -> None:
        self.folder = group.shared_dir / "copies" / folder_name(plant)
        self._restores = group.shared_dir / "restores" / folder_name(plant)
        self._group = group

    def newest(self) -> Path | None:
        check_mounted(self._group)
        return max(_finished(self.folder), default=None)

    def everything(self) -> list[Path]:
        """Every copy, and any draft that a crash has left."""
        return list(self.folder.glob("*"))

    def take(self, config: Config, previous: str | None) -> str:
        """Writes a new copy of the local state, and returns its name."""
        check_mounted(self._group, in_use=True)
        path = self._after(previous)
        backup.write(config, path, self.folder / previous if previous else None)
        return path.name

    def offered(self) -> list[Path]:
        """The backups that wait to be restored, the oldest first."""
        return sorted(_finished(self._restores))

    def offer(self, config: Config, source: Path) -> None:
        """Queues a backup for the plant's owner to restore."""
        check_mounted(self._group)
        hard_link = source.resolve().is_relative_to(self._group.shared_dir.resolve())
        manifest = backup.verify(source, config, archive=not hard_link)
        _duplicate(source, manifest, self._restores / _unique(clock.now()), hard_link)

    def offer_own(self, config: Config) -> None:
        """Offers the local state of a plant that was trained, or ran alone, before it joined."""
        local = (config.state_dir / backup.DATABASE).exists() and not backup.origin(config)
        if local and not self.newest():
            backup.write(config, self._restores / _unique(clock.now()))

    def adopt(self, config: Config, offer: Path) -> str:
        """Makes an offer the newest copy, and returns the copy's name."""
        newest = self.newest()
        path = self._after(newest.name if newest else None)
        _duplicate(offer, backup.verify(offer, config, archive=False), path, hard_link=True)
        return path.name

    def _after(self, previous: str | None) -> Path:
        """Numbers a copy after its parent, so that a former owner's late copy is not the newest."""
        return self.folder / _unique(int(previous.partition("-")[0]) + 1 if previous else 1)


def check_mounted(group: GroupSettings, in_use: bool = False) -> None:
    if in_use and not (group.shared_dir / _PARTITIONS).is_dir():  # an empty mount point
        raise UserError(f"{group.shared_dir}: group.shared_dir has lost its files. Mount it again.")
    if not group.shared_dir.is_dir():  # making it would hide a volume that is not mounted
        raise UserError(f"{group.shared_dir}: group.shared_dir is missing. Mount it, or make it.")


def note_kafka_reached(group: GroupSettings) -> None:
    with suppress(OSError):  # a full folder is reported when a copy fails
        (group.shared_dir / _REACHED).touch()


def is_kafka_reached(group: GroupSettings) -> bool:
    """Whether any worker has reached Kafka in the last minute."""
    try:
        return clock.now() - (group.shared_dir / _REACHED).stat().st_mtime * SECOND < MINUTE
    except OSError:
        return False


def offers(group: GroupSettings) -> dict[str, str]:
    """The name of each plant's newest offer, by the plant's `folder_name`."""
    found = sorted((group.shared_dir / "restores").glob("*/[0-9]*"))
    return {path.parent.name: path.name for path in found}


def withdraw(offers: list[Path]) -> None:
    """Renames each first: an offer that could not be deleted would be restored at every start."""
    for offer in offers:
        with suppress(FileNotFoundError):
            remove([offer.rename(offer.with_name(f".{offer.name}"))])


def remove(paths: list[Path]) -> None:
    """Ignores errors, because another worker may be removing them too."""
    for path in paths:
        shutil.rmtree(path, ignore_errors=True)


def _unique(number: int) -> str:
    return f"{number:08}-{uuid4().hex[:12]}"


def _finished(folder: Path) -> list[Path]:
    return list(folder.glob("[0-9]*"))


def _duplicate(source: Path, manifest: backup.Manifest, target: Path, hard_link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft_of(target) as draft:
        for name in (*manifest.files, backup.MANIFEST):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (os.link if hard_link else shutil.copyfile)(source / name, draft / name)
