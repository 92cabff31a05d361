"""The plants' files, read again when they change. After a bad edit, a plant keeps its settings."""

import os
from dataclasses import dataclass
from pathlib import Path

import structlog

from ntlstream.config.fleet import FLEET_FILE, FleetSettings
from ntlstream.config.inputs import NO_SOURCE
from ntlstream.config.load import load_plant, plant_files, salvage
from ntlstream.config.schema import Config
from ntlstream.errors import UserError

log = structlog.get_logger()


@dataclass(frozen=True)
class PlantFile:
    path: Path
    config: Config


@dataclass(frozen=True)
class Broken:
    plant: str  # the file's name, if it gives none of its own
    cause: str
    config: Config | None  # enough to tell its channels


class SingleFile:
    """In place of a Folder, for a process that runs one plant. Its settings are read only once."""

    def __init__(self, file: PlantFile) -> None:
        self.plants = {file.config.plant: file}
        self.broken: list[Broken] = []


class Folder:
    def __init__(self, path: Path, fleet: FleetSettings | None) -> None:
        self._path, self._fleet = path, fleet
        self._stamps: dict[Path, object] = {}
        self._loaded: dict[Path, PlantFile] = {}
        self._unloadable: dict[Path, Broken] = {}
        # Replaced whole and never changed in place, as `scan` runs in a thread.
        self.plants: dict[str, PlantFile] = {}
        self.broken: list[Broken] = []

    def scan(self) -> None:
        stamps = {path: _stamp(path) for path in plant_files(self._path)}
        if not stamps:  # probably unmounted; stopping every plant would leave the probes green
            raise FileNotFoundError(f"{self._path}: holds no plant's .yaml file.")
        if stamps == self._stamps:
            return
        for known in (self._loaded, self._unloadable):
            for path in known.keys() - stamps.keys():
                del known[path]
        for path, stamp in stamps.items():
            if stamp != self._stamps.get(path):
                self._load(path)
        plants, clashes = self._without_clashes()
        broken = [*self._unloadable.values(), *clashes]
        for each in broken:
            if each not in self.broken:
                event = (
                    "running on with the earlier settings" if each.plant in plants else "not run"
                )
                log.error(f"bad settings; {event}", plant=each.plant, cause=each.cause)
        self._stamps, self.plants, self.broken = stamps, plants, broken

    def _load(self, path: Path) -> None:
        try:
            config = load_plant(path, self._fleet)
            if config.source is None:
                raise UserError(f"{path}: serve needs a source. {NO_SOURCE}")
        except Exception as error:  # one bad file must not stop the other plants
            cause = (
                str(error) if isinstance(error, UserError) else f"{path}: {type(error).__name__}"
            )
            saved = self._loaded[path].config if path in self._loaded else salvage(path)
            if saved is None and path in self._unloadable:  # or its alert would end
                saved = self._unloadable[path].config
            self._unloadable[path] = Broken(saved.plant if saved else path.name, cause, saved)
            return
        if config.http.listen and self._fleet is None:
            log.warning(f"http is ignored here; set it in {FLEET_FILE}", plant=config.plant)
        self._unloadable.pop(path, None)
        self._loaded[path] = PlantFile(path, config)

    def _without_clashes(self) -> tuple[dict[str, PlantFile], list[Broken]]:
        """A plant that is running keeps its name and its folder."""
        plants: dict[str, PlantFile] = {}
        folders: dict[str, PlantFile] = {}
        sessions: dict[object, PlantFile] = {}
        clashes = []
        for file in sorted(self._loaded.values(), key=self._precedence):
            name, folder = file.config.plant, os.path.realpath(file.config.state_dir)
            mqtt = file.config.source and file.config.source.mqtt
            session = (mqtt.address, mqtt.client_id) if mqtt and mqtt.client_id else name
            if name in plants:
                cause = f"{plants[name].path.name} has the same plant. Give each its own name."
                clashes.append(Broken(file.path.name, f"{file.path}: {cause}", None))
            elif folder in folders:
                cause = f"{folders[folder].path.name} has the same state_dir. Give each its own."
                clashes.append(Broken(name, f"{file.path}: {cause}", file.config))
            elif session in sessions:  # each would take the other's messages
                cause = f"{sessions[session].path.name} has the same client_id. Give each its own."
                clashes.append(Broken(name, f"{file.path}: {cause}", file.config))
            else:
                plants[name] = folders[folder] = sessions[session] = file
        return plants, clashes

    def _precedence(self, file: PlantFile) -> tuple[bool, Path]:
        running = self.plants.get(file.config.plant)
        place = running and (running.path, running.config.state_dir)
        return place != (file.path, file.config.state_dir), file.path


def _stamp(path: Path) -> object:
    """Changes whenever the file does."""
    try:
        stat = path.stat()
    except OSError as error:
        return error.errno
    return stat.st_ino, stat.st_size, stat.st_ctime_ns
