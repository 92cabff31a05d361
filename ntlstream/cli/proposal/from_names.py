"""What tags' names and ranges suggest. A unit is read; the rest are guesses, for comments."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from math import tau

from ntlstream.cli.proposal.draft import Settings
from ntlstream.sources.files.overview import TagFacts

_BRACKETED = re.compile(r".*\S\s*(?:\[([^\[\]]+)\]|\(([^()]+)\))|.*\S, (\S+)")
# Brackets also hold indexes and remarks, so only what is built from these is a unit.
_SYMBOL = (
    r"(?:%|°[CF]?|deg ?[CF]?|rad|rpm|RPM|ppm|ppb|pH|NTU|psi[ag]?|bar[ag]?|gpm|gal|ft|in|lb|min|h|d"
    r"|[kMmµuch]?(?:m|g|t|l|L|s|Pa|bar|Wh?|VAr?|var|V|Hz|Nm?|J|S)|[km]A|[CFK])[23²³]?"
)
_UNIT = re.compile(rf"{_SYMBOL}(?:/{_SYMBOL})?|Nm[3³]/h")
_DIRECTIONS = {"dir", "direction", "angle", "azimuth", "yaw", "heading"}
_WEATHER = {"ambient", "amb", "outdoor", "outside", "weather", "wind", "irradiance", "rain", "oat"}
_ACTUATORS = {"damper", "valve", "fan", "pump"}
_RUNS = {"run", "running", "operating", "occupancy", "occupied"}
_MACHINES = {"pump", "motor", "fan", "compressor", "status", "p"}
_LOADS = {"power", "rpm", "load", "speed"}
# A prefix that names a quantity or one instrument, and so no place.
_NO_PLACE = re.compile(r"(?i).|[aflpst][cdeit]{1,2}|[a-z]{1,3}\d{3,}|temp\w*|pres\w*|flow|level")


def unit_of(tag: str) -> str | None:
    """From a name such as `Flow [m3/h]`, `Oil (C)` or `Head, m`."""
    found = _BRACKETED.fullmatch(tag)
    text = next(filter(None, found.groups())).strip() if found else ""
    return text if _UNIT.fullmatch(text) else None


def guesses(facts: Mapping[str, TagFacts]) -> dict[str, Settings]:
    """By tag."""
    areas = _areas(facts)
    return {
        tag: ({"area": areas[tag]} if tag in areas else {})
        | ({"role": "input"} if _is_weather(tag) else {})
        | _angle(tag, each)
        for tag, each in facts.items()
    }


def running_condition(facts: Mapping[str, TagFacts]) -> str | None:
    """From a flag that is named for running, a load that falls to nothing, or a machine's flag."""
    flags = [tag for tag, each in facts.items() if each.levels == {0, 1}]
    loads = {
        tag: each.high
        for tag, each in facts.items()
        if each.kind == "analogue" and abs(each.low) < 0.02 * each.high and not _is_weather(tag)
    }
    for tags, names in ((flags, _RUNS), (loads, _LOADS), (flags, _MACHINES)):
        for tag in tags:
            if _words(tag) & names and not _words(tag) & {"fault", "alarm", "trip"}:
                plain = re.fullmatch(r"[A-Za-z]\w*", tag, re.ASCII)
                return f"{tag if plain else repr(tag)} > {0.02 * loads.get(tag, 0):.2g}"
    return None


def _words(tag: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tag)}


def _is_weather(tag: str) -> bool:
    words = _words(tag)
    air = words in ({"air", "t"}, {"air", "temp"}, {"air", "temperature"})
    return air or bool(words & _WEATHER and not words & _ACTUATORS)


def _angle(tag: str, facts: TagFacts) -> Settings:
    span, named = facts.high - facts.low, bool(_words(tag) & _DIRECTIONS)
    if facts.kind != "analogue" or facts.low < -180 or facts.high > 360 or span > 360:
        return {}
    if named and 0.9 * tau < span <= tau:
        return {"kind": "angle", "unit": "rad"}
    return {"kind": "angle"} if named or span > 355 else {}


def _areas(tags: Collection[str]) -> dict[str, str]:
    """The first part of the names that sorts at least half of the tags into several groups."""
    paths = {tag: re.split(r"[./\\:_ -]+", tag)[:-1] for tag in tags}
    while len({tuple(path[:1]) for path in paths.values()}) == 1 and all(paths.values()):
        paths = {tag: path[1:] for tag, path in paths.items()}
    firsts = {
        tag: path[0][:100]
        for tag, path in paths.items()
        if path and path[0] and not _NO_PLACE.fullmatch(path[0])
    }
    sizes = Counter(firsts.values())
    areas = {tag: first for tag, first in firsts.items() if sizes[first] > 1}
    return areas if len(set(areas.values())) > 1 and 2 * len(areas) >= len(tags) else {}
