"""A trained model with all that scoring needs, as one immutable, versioned folder.

`manifest.json` holds the format's version, the facts and a checksum of `arrays.safetensors`.
Nothing is pickled, so a bundle from elsewhere cannot run code.
"""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from ntlstream.config.calculated import definitions, resting_on
from ntlstream.config.schema import Config
from ntlstream.detection.alerting import attribution
from ntlstream.detection.alerting.budget import Sensitivity, sensitivity
from ntlstream.detection.alerting.viterbi import Hmm
from ntlstream.detection.calibration import Calibration
from ntlstream.detection.detectors.guards import Guards
from ntlstream.detection.detectors.registry import LOADERS
from ntlstream.detection.ensemble import GUARDS, Ensemble
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.references import Reference
from ntlstream.detection.features.residuals import chunks
from ntlstream.detection.features.running import Stops
from ntlstream.detection.profile import Profile
from ntlstream.detection.stored import (
    Arrays,
    from_arrays,
    from_plain,
    stored,
    to_arrays,
    to_plain,
    under,
)
from ntlstream.errors import UserError
from ntlstream.records import Evidence, Floats, Rows

FORMAT = 2
MANIFEST, ARRAYS = "manifest.json", "arrays.safetensors"
_CELLS_AT_ONCE = 100_000


class OutdatedError(UserError):
    """The bundle is of an older detector, and can only be trained anew from its `rows`."""

    def __init__(self, folder: Path, rows: Rows) -> None:
        super().__init__(
            f"{folder}: the model is from an earlier release of ntlstream, and has to be trained "
            "anew. `ntlstream serve` does so by itself; or run `ntlstream train`."
        )
        self.rows = rows


@dataclass(frozen=True)
class Origin:
    """What the bundle was trained on, and how."""

    start: int = stored("start")
    end: int = stored("end")
    rows: int = stored("rows")
    strategy: str = stored("strategy")
    contamination: float = stored("contamination")
    faults: list[tuple[int, int]] = stored("faults")  # stretches that were taken for faults
    routine: list[tuple[int, int]] = stored("routine")  # as odd, but too regular to be faults
    derived: dict[str, str] = stored("derived")  # each tag that follows from others, and how
    glitchy: list[str] = stored("glitchy")  # tags that had wild or frozen readings left out
    cut_short: bool = stored("cut_short")  # by the time limit
    # Of the faults that were injected into held-out time, the share that each detector caught.
    recall: dict[str, float] = stored("recall")
    raised: float = stored("raised", 0.0)  # nats, by which its level follows the last model's
    # The spans that operators had called faults, and normal.
    confirmed: list[tuple[int, int]] = stored("confirmed", [])
    vouched: list[tuple[int, int, list[str]]] = stored("vouched", [])
    # What `train` was told, which holds for the models that follow from this one too.
    known_faults: list[tuple[int, int]] = stored("known_faults", [])
    excluded: list[tuple[int, int]] = stored("excluded", [])
    since: int | None = stored("since", None)
    dropped: list[str] = stored("dropped", [])


@dataclass(frozen=True, repr=False)
class Bundle:
    ensemble: Ensemble
    held_out: Floats  # each training row's score; NaN where it was unusable or taken for a fault
    reference: Rows  # a sample of complete, normal training rows, for a backtest's baselines
    memory: Rows  # blocks of them, the rare ones included, for the next retraining
    origin: Origin
    # For a retraining to go on from: the networks with no weight, and a digest of the settings.
    spare: Arrays
    settings: str

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self._files()[MANIFEST]).hexdigest()[:10]

    @property
    def tags(self) -> tuple[str, ...]:
        return self.reference.tags

    @property
    def period(self) -> int:
        return self.ensemble.period

    def score(self, rows: Rows, count: int | None = None) -> Floats:
        """Of the last `count` rows, or of all, as the model was trained: with no baseline."""
        rows, baseline = rows.with_tags(self.tags), Baseline.new(len(self.tags))
        size = max(_CELLS_AT_ONCE // len(self.tags), 256)
        parts = [
            self.ensemble.assess(rows[:end], end - first, baseline).score
            for first, end in chunks(0 if count is None else len(rows) - count, len(rows), size)
        ]
        return np.concatenate([np.empty(0), *parts])

    def expected(self, rows: Rows, evidence: Evidence) -> tuple[Floats, Floats]:
        return attribution.expected(self.ensemble, rows.with_tags(self.tags), evidence)

    def redefined(self, config: Config) -> set[str]:
        """The calculated tags whose formula is no longer the one that it learned."""
        now = definitions(config)
        changed = [tag for tag, then in self.origin.derived.items() if now.get(tag) != then]
        return resting_on(changed, config)

    def sensitivity(self, config: Config) -> Sensitivity:
        """Worked out on loading, so that a new budget needs no new model."""
        interval = config.alerts.budget.interval
        known: dict[float, Sensitivity] = vars(self).setdefault("_sensitivities", {})
        if interval not in known:  # it takes many passes over the held-out scores
            known[interval] = sensitivity(self.held_out, self.period, interval, self.origin.raised)
        return known[interval]

    def hmm(self, config: Config) -> Hmm:
        return self.sensitivity(config).hmm

    def for_scoring(self) -> Self:
        """Without its samples of rows, which are most of its size. It can no longer be saved."""
        none = Rows(np.empty(0, np.int64), self.tags, np.empty((0, len(self.tags))))
        light = replace(self, reference=none, memory=none, spare={})
        vars(light)["version"] = self.version
        return light

    def save(self, folder: Path) -> None:
        for name, content in self._files().items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest, written, arrays = _read(folder)
        tags = tuple(manifest["tags"])
        memory = Rows(
            arrays["memory.time"], tags, arrays["memory.values"], arrays.get("memory.held")
        )
        if manifest["format"] < FORMAT:
            raise OutdatedError(folder, memory)
        detectors = {name: LOADERS[name](under(name, arrays)) for name in manifest["detectors"]}
        ensemble = Ensemble(
            manifest["period"],
            from_arrays(Profile, arrays),
            from_arrays(Guards, under(GUARDS, arrays)),
            detectors,
            manifest["weights"],
            from_arrays(Calibration, arrays),
            tuple(
                from_arrays(Reference, under(f"wear{n}", arrays))
                for n in range(manifest["references"])
            ),
            from_plain(Stops, manifest["stops"]),
        )
        reference = Rows(arrays["reference.time"], tags, arrays["reference.values"])
        origin = from_plain(Origin, manifest["origin"])
        spare, settings = under("spare", arrays), manifest.get("settings", "")
        bundle = cls(ensemble, arrays["held_out"], reference, memory, origin, spare, settings)
        vars(bundle)["version"] = hashlib.sha256(written).hexdigest()[:10]
        return bundle

    def _files(self) -> dict[str, bytes]:
        ensemble = self.ensemble
        arrays = to_arrays(ensemble.profile) | to_arrays(ensemble.calibration)
        arrays |= {"reference.time": self.reference.time, "reference.values": self.reference.values}
        arrays |= {"memory.time": self.memory.time, "memory.values": self.memory.values}
        arrays |= {"memory.held": self.memory.is_held, "held_out": self.held_out}
        for name, detector in (ensemble.detectors | {GUARDS: ensemble.guards}).items():
            arrays |= {f"{name}.{key}": each for key, each in detector.arrays().items()}
        arrays |= {f"spare.{key}": each for key, each in self.spare.items()}
        for number, reference in enumerate(ensemble.references):
            arrays |= {f"wear{number}.{key}": each for key, each in to_arrays(reference).items()}
        # safetensors writes an array's memory as it lies, whatever its strides.
        packed = safetensors.numpy.save({k: np.array(v, order="C") for k, v in arrays.items()})
        manifest = {
            "format": FORMAT,
            "tags": self.tags,
            "period": self.period,
            "origin": to_plain(self.origin),
            "settings": self.settings,
            "detectors": list(ensemble.detectors),
            "weights": ensemble.weights,
            "references": len(ensemble.references),
            "stops": to_plain(ensemble.stops),
            "sha256": hashlib.sha256(packed).hexdigest(),
        }
        return {ARRAYS: packed, MANIFEST: json.dumps(manifest, indent=2).encode()}


def _read(folder: Path) -> tuple[dict[str, Any], bytes, Arrays]:
    remedy = "Restore it from a backup, or run `ntlstream train`."
    try:
        written, packed = (folder / MANIFEST).read_bytes(), (folder / ARRAYS).read_bytes()
        manifest = json.loads(written)
        if manifest["format"] > FORMAT:
            raise UserError(f"{folder}: the model is from a later release of ntlstream. Upgrade.")
        whole = hashlib.sha256(packed).hexdigest() == manifest["sha256"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder}: the model cannot be read ({error}). {remedy}") from None
    if not whole:
        raise UserError(f"{folder / ARRAYS}: is damaged. {remedy}")
    return manifest, written, safetensors.numpy.load(packed)
