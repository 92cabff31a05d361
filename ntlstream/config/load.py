"""Reads plant.yaml. Messages name the setting and never quote its value, which may be a secret."""

import difflib
import os
import re
from pathlib import Path
from typing import TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ntlstream.config.fleet import FLEET_FILE, PLANTS, FleetSettings
from ntlstream.config.schema import Config
from ntlstream.errors import UserError

MAX_BYTES = 2_000_000
MAX_DEPTH = 8
MAX_VALUES = 200_000  # a few YAML aliases can stand for billions

_PASTED = {"```": "a code fence", "\u00a0": "a no-break space"}  # from a web page or a chat

Settings = TypeVar("Settings", bound=BaseModel)


class _AsWritten(SafeConstructor):
    """Leaves it to each setting what is a number: a password or a tag such as 0101 is text."""


for _kind in ("int", "float", "timestamp"):
    _AsWritten.add_constructor(f"tag:yaml.org,2002:{_kind}", SafeConstructor.construct_yaml_str)


def load_config(path: Path) -> Config:
    if path.is_dir() or path.name == FLEET_FILE:
        raise UserError(f"{path}: this command is for one plant. Give its file with --config.")
    return load_plant(path, load_fleet(path.parent))


def load_plant(path: Path, fleet: FleetSettings | None) -> Config:
    document = _parse(path)
    if not isinstance(document, dict):
        raise UserError(f"{path}: holds no settings. It needs at least `plant:` and `period:`.")
    config = config_from(document, str(path), path.absolute().parent)
    if fleet is None and "state_dir" not in document and (config.state_dir / PLANTS).is_dir():
        fleet = FleetSettings(
            state_dir=config.state_dir, http=config.http
        )  # `serve` has had the folder
    if fleet is None:
        return config
    if fleet.group and config.source and not config.source.kafka:
        raise UserError(
            f"{path}: a group cannot run source.{config.source.type}. What it has received is on "
            "one worker's disk, and would be lost when another takes over. Move this plant to a "
            f"folder whose {FLEET_FILE} has no group."
        )
    state_dir = config.state_dir if "state_dir" in document else fleet.state_of(config.plant)
    return config.model_copy(update={"state_dir": state_dir, "http": fleet.http})


def load_fleet(folder: Path) -> FleetSettings | None:
    path = folder / FLEET_FILE
    if not path.exists():
        return None
    fleet = _validated(FleetSettings, _parse(path), str(path), folder.absolute())
    if (fleet.state_dir / "state.db").exists():  # or that plant would quietly start afresh
        raise UserError(
            f"{path}: {fleet.state_dir} holds one plant's state. Set another state_dir here, and "
            "name that folder as state_dir in the plant's file."
        )
    return fleet


def salvage(path: Path) -> Config | None:
    """The plant's name from a file that does not load, and whom to tell, as far as each does."""
    for keys in (("channels", "routes"), ("channels",), ()):
        try:
            document = _parse(path)
            if isinstance(document, dict):
                kept = {key: document[key] for key in ("plant", *keys) if key in document}
                return config_from(kept | {"period": "1s"}, str(path), path.absolute().parent)
        except Exception:  # whatever kept the file from loading
            continue
    return None


def plant_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix in (".yaml", ".yml") and path.name != FLEET_FILE and path.name[0] != "."
    )


def config_from(document: object, place: str, folder: Path) -> Config:
    """`place` is what messages blame; paths are relative to `folder`."""
    return _validated(Config, document, place, folder)


def _validated(kind: type[Settings], document: object, place: str, folder: Path) -> Settings:
    try:
        expanded = _Expansion(place).expand(document, ())
        return kind.model_validate(expanded, context={"folder": folder})
    except ValidationError as error:
        problems = "; ".join(_describe(kind, problem) for problem in error.errors()[:5])
        raise UserError(f"{place}: {problems}.") from None


def _parse(path: Path) -> object:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(
            f"{path}: {error.strerror}. Give the plant's settings with --config."
        ) from None
    if len(text) > MAX_BYTES:
        raise UserError(f"{path}: over {MAX_BYTES:,} bytes. Is it the plant's settings file?")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsWritten
    try:
        return yaml.load(text)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        if isinstance(error, DuplicateKeyError):
            raise UserError(f"{path}, line {line}: this key is set twice. Keep one.") from None
        for pasted, what in _PASTED.items():
            if (at := text.find(pasted.encode())) >= 0 and (own := text.count(b"\n", 0, at)) < line:
                raise UserError(
                    f"{path}: is not valid YAML, and line {own + 1} has {what}. Remove it."
                ) from None
        raise UserError(
            f"{path}, line {line}: not valid YAML. Indent with spaces, not tabs, close every "
            "bracket and quote, and put quotes around a value that holds any of : # % { } * ! @."
        ) from None
    except RecursionError:
        raise UserError(f"{path}: is too deeply nested. Close every bracket.") from None
    except (YAMLError, ValueError, TypeError, KeyError):  # the last two from odd keys and tags
        raise UserError(f"{path}: not readable as YAML. Save it as plain UTF-8 text.") from None


class _Expansion:
    """Fills in `${NAME}` after parsing, so that a variable's text is never read as YAML."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._values = 0

    def expand(self, node: object, place: tuple[str, ...]) -> object:
        self._values += 1
        if len(place) > MAX_DEPTH or self._values > MAX_VALUES:
            raise UserError(f"{self._path}: {place[0]} is too large or too deeply nested.")
        if isinstance(node, dict):
            return {key: self.expand(item, (*place, str(key))) for key, item in node.items()}
        if isinstance(node, list):
            return [self.expand(item, (*place, str(index))) for index, item in enumerate(node)]
        if isinstance(node, str):
            return re.sub(r"\$\{(\w+)\}", lambda match: self._variable(match[1], place), node)
        return node

    def _variable(self, name: str, place: tuple[str, ...]) -> str:
        if name not in os.environ:
            raise UserError(
                f"{self._path}: {'.'.join(place)} needs the environment variable {name}. Set it."
            )
        return os.environ[name]


def _describe(kind: type[BaseModel], problem: ErrorDetails) -> str:
    place = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "missing" or (problem["input"] is None and "_type" in problem["type"]):
        return f"{place} is missing; add it"
    if problem["type"] == "extra_forbidden":
        known = _known_keys(kind, problem["loc"][:-1])
        *above, key = map(str, problem["loc"])
        close = difflib.get_close_matches(key, known, n=1)
        # `{password:abc}` and `{password: ab,cd}` each make a key of a secret.
        if problem["input"] is None and not (close and key.isidentifier()):
            return (
                f"{'.'.join(above) or 'the file'} holds text that is none of {', '.join(known)}. "
                "Put a space after each colon, and quotes around a value with a comma"
            )
        hint = f"did you mean {close[0]}" if close else f"choose from {', '.join(known)}"
        return f"{place} is not a setting ({hint})"
    if problem["type"] in ("model_type", "dict_type"):
        return f"{place}: write indented `name: value` lines under it"
    if problem["type"] == "string_type" and isinstance(problem["input"], bool):
        section = place.rsplit(".", 2)[0] if place.endswith("[key]") else place
        return f"{section}: put quotes around true or false where it is a word"
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{place}: {message}" if place else message


def _known_keys(section: type[BaseModel], place: tuple[int | str, ...]) -> list[str]:
    """Where a section can be of several types, the keys of them all."""
    fields, parts = dict(section.model_fields), iter(place)
    for part in parts:
        annotation = fields[str(part)].annotation
        if get_origin(annotation) is dict:  # the next part is the user's own name
            next(parts)
        fields = {k: v for each in _sections(annotation) for k, v in each.model_fields.items()}
    return list(fields)


def _sections(annotation: object) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [each for inner in get_args(annotation) for each in _sections(inner)]
