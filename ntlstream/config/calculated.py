"""Tags that follow from others: those under `calculated`, and the parts of an input's angle.

An angle explains other tags through its sine and cosine, which do not jump at north.
"""

from collections.abc import Collection
from math import tau

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.records import Rows

_PARTS = {"sin": np.sin, "cos": np.cos}


def derived_tags(config: Config) -> dict[str, tuple[str, ...]]:
    """Each with the source's tags that it rests on."""
    found: dict[str, tuple[str, ...]] = {}
    for name, tags in _reads(config).items():
        found[name] = tuple(dict.fromkeys(each for tag in tags for each in found.get(tag, [tag])))
    return found


def resting_on(tags: Collection[str], config: Config) -> set[str]:
    """These tags, and all that are derived from them."""
    found = set(tags)
    for name, read in _reads(config).items():
        found.update([name] if found.intersection(read) else [])
    return found


def definitions(config: Config) -> dict[str, str]:
    written = {name: "".join(formula.text.split()) for name, formula in config.calculated.items()}
    return written | {part: part for part in angle_parts(config)}


def _reads(config: Config) -> dict[str, tuple[str, ...]]:
    """What each is made from, in the order that they are worked out."""
    reads = {name: formula.tags for name, formula in config.calculated.items()}
    return reads | {part: (tag,) for part, tag in angle_parts(config).items()}


def angle_parts(config: Config) -> dict[str, str]:
    """Each part's name, with its angle."""
    angles = [tag for tag, own in config.tags.items() if (own.kind, own.role) == ("angle", "input")]
    return {f"{part}({tag})": tag for tag in angles for part in _PARTS}


def with_calculated(rows: Rows, config: Config) -> Rows:
    """A value counts as held if any that it rests on is. Earlier results are replaced."""
    if not len(rows) or not (derived := derived_tags(config)):
        return rows
    read = [tag for tags in derived.values() for tag in tags]
    wide = rows.with_tags(tuple(dict.fromkeys([*rows.tags, *derived, *read])))
    values, held = wide.values.copy(), wide.is_held.copy()
    columns, place = dict(zip(wide.tags, values.T, strict=True)), wide.tags.index
    for name, formula in config.calculated.items():
        columns[name][:] = formula(columns)
    for name, tag in angle_parts(config).items():
        columns[name][:] = _PARTS[name[:3]](columns[tag] * (tau / config.tag(tag).turn))
    for name, tags in derived.items():
        held[:, place(name)] = held[:, list(map(place, tags))].any(1) & ~np.isnan(columns[name])
    wide = Rows(rows.time, wide.tags, values, held if held.any() else None, wide.stopped)
    return wide.with_tags(tuple(dict.fromkeys([*rows.tags, *derived])))
