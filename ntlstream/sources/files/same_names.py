"""Decides whether tables that use one name mean one sensor, and names their tags if they do not.

They mean one sensor if they follow each other in time, or agree where they overlap.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice

import numpy as np

from ntlstream.errors import UserError
from ntlstream.records import Floats, Ints
from ntlstream.sources.files import title
from ntlstream.sources.files.spool import Spool
from ntlstream.sources.files.tables.cells import is_unit
from ntlstream.sources.files.tables.table import Heading, Table, quoted
from ntlstream.sources.stamps import LATEST

_BLOCKS, _TAGS, _PARTNERS = 4, 20, 3  # how many are compared
_DATE_IN_NAME = re.compile(
    r"(?<![A-Za-z\d])(?:(?:19|20)\d\d(?:[-_.T ]?\d\d){0,5}|\d\d[-_.]\d\d[-_.]\d\d(?:\d\d)?"
    r"|(?i:jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?))(?![A-Za-z\d])| \(\d+\)$"
)
UNDATED = "undated file"


@dataclass(eq=False)
class Part:
    """One table, as it lies in the spool."""

    place: str
    owners: dict[str, str]  # what it says of whose readings it holds
    labels: dict[str, str]  # what its tags could be named after, the best first
    names_rows: bool  # its tags are named in its rows
    units: dict[int, str]
    tags: set[int] = field(default_factory=set)
    vague: bool = False  # its one tag is named such as "Value"
    blocks: list[int] = field(default_factory=list)
    first: int = LATEST
    last: int = -LATEST


def labels_of(table: Table, heading: Heading, owners: dict[str, str]) -> dict[str, str]:
    stem = re.sub(r"(?i)(\.[a-z]\w{1,6})?(\.gz)?$", "", table.path.name)
    undated = re.sub(r"[-_. ]{2,}", "_", _DATE_IN_NAME.sub("", stem)).strip("-_. ")
    labels = {f"owner {key}": name for key, name in owners.items() if not is_unit(name)}
    labels |= {UNDATED: undated, "sheet": table.sheet, "folder": table.path.absolute().parent.name}
    labels |= {"file": stem, "title": title.caption(heading)[:60]}
    labels["path"] = ".".join(filter(None, [*table.path.parent.parts[-3:], stem, table.sheet]))
    labels["line"] = f"{stem}.line{heading.line}"
    labels["place"] = f"{table.place}.line{heading.line}"[-100:]
    return {kind: label for kind, label in labels.items() if label}


class _Verdict(Enum):
    SAME = auto()
    UNSURE = auto()
    DIFFERENT = auto()


@dataclass
class Apart:
    """The names that stand for different sensors, and what their tags are named after."""

    names: set[str] = field(default_factory=set)
    kind: str = ""
    _pairs: list[tuple[dict[str, str], dict[str, str]]] = field(default_factory=list)

    def label(self, labels: dict[str, str]) -> str:
        return labels.get(self.kind) or labels.get("file") or labels["place"]

    def learn(
        self, parts: list[Part], spool: Spool, written: dict[int, str | None], split: bool
    ) -> bool:
        """Whether it finds more to keep apart. `written` is each tag's name in the files."""
        before = len(self.names), self.kind
        for one, other in _neighbours(parts):
            shared = sorted(tag for tag in one.tags & other.tags if written[tag])
            verdict = _compare(one, other, shared, spool) if shared else _Verdict.SAME
            if split and shared and one.labels.get(UNDATED) != other.labels.get(UNDATED):
                verdict = _Verdict.DIFFERENT
            if verdict is _Verdict.UNSURE and not split:
                raise UserError(
                    f"{one.place} and {other.place}: both have {quoted(written[shared[0]])}, which "
                    'may be one sensor or two. Set files.same_names to "join" if it is one, or '
                    'to "split".'
                )
            if verdict is not _Verdict.SAME:
                self.names.update(written[tag] or "" for tag in shared)
                self._pairs.append((one.labels, other.labels))
        for kind in self._pairs[0][0] if self._pairs else ():
            if all(a.get(kind) and b.get(kind) and a[kind] != b[kind] for a, b in self._pairs):
                self.kind = kind
                break
        return (len(self.names), self.kind) != before


def _neighbours(parts: list[Part]) -> Iterator[tuple[Part, Part]]:
    """Each table with those before it that reach furthest in time with one of its tags."""
    furthest: dict[int, Part] = {}
    for part in sorted((each for each in parts if each.blocks), key=lambda each: each.first):
        earlier = dict.fromkeys(furthest[tag] for tag in sorted(part.tags) if tag in furthest)
        yield from ((each, part) for each in islice(earlier, _PARTNERS))
        furthest |= {t: part for t in part.tags if furthest.get(t, part).last <= part.last}


def _compare(one: Part, other: Part, shared: list[int], spool: Spool) -> _Verdict:
    vague = one.vague and other.vague
    said = any(other.owners.get(key, name) != name for key, name in one.owners.items())
    if any(other.units.get(tag, unit) != unit for tag, unit in one.units.items()):
        return _Verdict.DIFFERENT
    first, last = other.first, min(one.last, other.last)
    found = [
        _compare_readings(*pair, vague or not one.names_rows)
        for pair in _pairs(one, other, shared, spool, first, last)
    ]
    verdicts = [verdict for verdict in found if verdict]
    if verdicts and set(verdicts) == {_Verdict.SAME}:
        return _Verdict.SAME
    if said:
        return _Verdict.DIFFERENT if vague or verdicts else _Verdict.UNSURE
    brief = 4 * (last - first) < min(one.last - one.first, other.last - other.first)
    if 2 * verdicts.count(_Verdict.DIFFERENT) >= len(verdicts) > 0:
        return _Verdict.UNSURE if brief and not vague else _Verdict.DIFFERENT
    if _Verdict.DIFFERENT in verdicts or (verdicts and not brief):
        return _Verdict.DIFFERENT if vague else _Verdict.UNSURE
    if vague and one.labels.get(UNDATED) != other.labels.get(UNDATED):
        for (_, a), (_, b) in _pairs(one, other, shared, spool, -LATEST, LATEST):
            gap = max(a.min() - b.max(), b.min() - a.max())
            if min(len(a), len(b)) >= 10 and gap > np.ptp(a) + np.ptp(b) > 0:
                return _Verdict.UNSURE
    return _Verdict.SAME


_Series = tuple[Ints, Floats]


def _pairs(
    one: Part, other: Part, shared: list[int], spool: Spool, first: int, last: int
) -> Iterator[tuple[_Series, _Series]]:
    """Some tags' readings in both tables, from the start of a span."""
    if first > last:
        return
    tags, sides = shared[:: len(shared) // _TAGS + 1], []
    for part in (one, other):
        found = []
        for span in islice(spool.between(first, last, part.blocks), _BLOCKS):
            row, column = np.nonzero(np.isin(span.tags, tags) & np.isfinite(span.values))
            found.append((span.time[row], span.tags[row, column], span.values[row, column]))
        if not found:
            return
        sides.append(tuple(map(np.concatenate, zip(*found, strict=True))))
    for tag in tags:
        series = []
        for time, which, values in sides:
            stamps, at = np.unique(time[which == tag], return_index=True)
            series.append((stamps, values[which == tag][at]))
        if all(len(stamps) for stamps, _ in series):
            yield series[0], series[1]


def _compare_readings(one: _Series, other: _Series, in_header: bool) -> _Verdict | None:
    """None where they are too few or too steady to tell."""
    (time, a), (other_time, b) = one, other
    _, here, there = np.intersect1d(time, other_time, return_indices=True)
    if len(here) > 1 and 2 * len(here) >= min(len(a), len(b)):
        a, b = a[here], b[there]
        rounding = max(_last_digit(a), _last_digit(b)) * 0.51 + 1e-6 * np.abs(a)
        differing = int((np.abs(a - b) > rounding).sum())
        if 2 * differing > len(a):
            return _Verdict.DIFFERENT
        if differing >= max(3, len(a) / 10):
            return _Verdict.UNSURE
        return _Verdict.SAME if np.ptp(a) else None
    inside = (time >= other_time[0]) & (time <= other_time[-1])
    if inside.sum() < 3 or len(b) < 3:
        return None
    gap = np.abs(a - np.interp(time, other_time, b))[inside].mean()
    if gap > 3 * max(np.abs(np.diff(a)).mean(), np.abs(np.diff(b)).mean()):
        return _Verdict.DIFFERENT
    return _Verdict.UNSURE if in_header and gap else None


def _last_digit(values: Floats) -> float:
    return next((10.0**-n for n in range(7) if (np.round(values, n) == values).all()), 0.0)
