"""A trained model with all that scoring needs, as one immutable, versioned folder.

`manifest.json` holds the format's version, the facts and a checksum of `arrays.safetensors`.
Nothing is pickled, so a bundle from elsewhere cannot run code.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar, get_type_hints

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ntlstream.config.schema import Config
from ntlstream.detection.alerting import attribution
from ntlstream.detection.alerting.budget import HeldOut, Sensitivity
from ntlstream.detection.alerting.viterbi import Hmm
from ntlstream.detection.detectors import neural
from ntlstream.detection.ensemble import Ensemble, Scoring, Voice
from ntlstream.detection.profile import Profile
from ntlstream.errors import UserError
from ntlstream.records import Codes, Floats, Rows

FORMAT = 1
MANIFEST, ARRAYS = "manifest.json", "arrays.safetensors"

Arrays = dict[str, NDArray[Any]]
Part = TypeVar("Part")


@dataclass(frozen=True)
class Origin:
    """What the bundle was trained on, and how."""

    start: int
    end: int
    rows: int
    strategy: str
    contamination: float
    faults: list[tuple[int, int]]  # stretches of the history that were taken for faults
    glitchy: list[str]  # tags that had wild or frozen readings left out
    cut_short: bool  # by the time limit


class _Format(msgspec.Struct):
    format: int


class _Manifest(_Format):
    tags: tuple[str, ...]
    period: int
    origin: Origin
    voices: dict[str, Voice]
    sha256: str


@dataclass(frozen=True, repr=False)
class Bundle:
    ensemble: Ensemble
    held_out: HeldOut
    reference: Rows  # a sample of complete, normal training rows, for a backtest's baselines
    memory: Rows  # blocks of them, the rare ones included, for the next retraining
    origin: Origin

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self._files()[MANIFEST]).hexdigest()[:10]

    @property
    def tags(self) -> tuple[str, ...]:
        return self.reference.tags

    @property
    def period(self) -> int:
        return self.ensemble.period

    def score(self, rows: Rows, count: int, limits: Floats) -> tuple[Floats, Floats, Codes]:
        return self.scoring(limits)(rows, count)

    def scoring(self, limits: Floats) -> Scoring:
        return Scoring(self.ensemble, limits)

    def explain(self, rows: Rows, limits: Floats) -> list[attribution.Suspect]:
        return attribution.suspects(self.ensemble.profile, rows.values, limits)

    def expected(self, rows: Rows) -> tuple[Floats, Floats]:
        return attribution.expected(self.ensemble.profile, rows.values)

    def sensitivity(self, config: Config) -> Sensitivity:
        """Worked out on loading, so that a new budget needs no new model."""
        return self.held_out.sensitivity(self.period, config.alerts.budget.interval)

    def hmm(self, config: Config) -> Hmm:
        return self.sensitivity(config).hmm

    def for_scoring(self) -> Self:
        """Without its samples of rows, which are most of its size. It can no longer be saved."""
        none = Rows(np.empty(0, np.int64), self.tags, np.empty((0, len(self.tags))))
        light = replace(self, reference=none, memory=none)
        vars(light)["version"] = self.version
        return light

    def save(self, folder: Path) -> None:
        for name, content in self._files().items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest, written, arrays = _read(folder)
        profile = _assembled(Profile, "profile", arrays)
        networks = {
            name: neural.load(name, _under(name, arrays)) for name in list(manifest.voices)[1:]
        }
        bundle = cls(
            Ensemble(manifest.period, profile, networks, manifest.voices),
            _assembled(HeldOut, "held_out", arrays),
            Rows(arrays["reference.time"], manifest.tags, arrays["reference.values"]),
            Rows(arrays["memory.time"], manifest.tags, arrays["memory.values"]),
            manifest.origin,
        )
        vars(bundle)["version"] = hashlib.sha256(written).hexdigest()[:10]
        return bundle

    def _files(self) -> dict[str, bytes]:
        arrays: Arrays = {}
        arrays |= {"reference.time": self.reference.time, "reference.values": self.reference.values}
        arrays |= {"memory.time": self.memory.time, "memory.values": self.memory.values}
        arrays |= _taken_apart(self.ensemble.profile, "profile")
        arrays |= _taken_apart(self.held_out, "held_out")
        for name, member in self.ensemble.members.items():
            arrays |= {f"{name}.{key}": each for key, each in member.weights.items()}
        # safetensors writes an array's memory as it lies, whatever its strides.
        packed = safetensors.numpy.save({k: np.array(v, order="C") for k, v in arrays.items()})
        digest = hashlib.sha256(packed).hexdigest()
        manifest = _Manifest(
            FORMAT, self.tags, self.period, self.origin, self.ensemble.voices, digest
        )
        return {ARRAYS: packed, MANIFEST: msgspec.json.format(msgspec.json.encode(manifest))}


def _read(folder: Path) -> tuple[_Manifest, bytes, Arrays]:
    remedy = "Restore it from a backup, or run `ntlstream train`."
    try:
        written, packed = (folder / MANIFEST).read_bytes(), (folder / ARRAYS).read_bytes()
        if msgspec.json.decode(written, type=_Format).format > FORMAT:
            raise UserError(f"{folder}: the model is from a later release of ntlstream. Upgrade.")
        manifest = msgspec.json.decode(written, type=_Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(f"{folder}: the model cannot be read ({error}). {remedy}") from None
    if hashlib.sha256(packed).hexdigest() != manifest.sha256:
        raise UserError(f"{folder / ARRAYS}: is damaged. {remedy}")
    return manifest, written, safetensors.numpy.load(packed)


def _under(name: str, arrays: Arrays) -> Arrays:
    own = [key for key in arrays if key.startswith(f"{name}.")]
    return {key.removeprefix(f"{name}."): arrays[key] for key in own}


def _taken_apart(part: Any, name: str) -> Iterator[tuple[str, NDArray[Any]]]:
    if not is_dataclass(part):
        yield name, np.asarray(part)
        return
    for field in fields(part):
        yield from _taken_apart(getattr(part, field.name), f"{name}.{field.name}")


def _assembled(kind: type[Part], name: str, arrays: Arrays) -> Part:
    parts = {
        field: _assembled(hint, key, arrays)
        if (key := f"{name}.{field}") not in arrays
        else arrays[key]
        for field, hint in get_type_hints(kind).items()
    }
    return kind(**parts)
