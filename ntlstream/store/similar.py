"""Incident memory: the past alerts that are most like one, with what they turned out to be.

Two alerts are alike as far as the same tags carry their evidence, and are wrong in the same way.
That takes only the evidence, so it holds across models and after the readings have expired.
The constants are from `python -m tools.benchmarks.incident_memory --tuning`.
"""

import json
from collections import defaultdict
from contextlib import suppress
from datetime import tzinfo
from math import log, sqrt
from sqlite3 import DatabaseError
from typing import TypedDict

from ntlstream.config.schema import Config
from ntlstream.records import Alert, Verdict
from ntlstream.store import alerts, incidents, signatures
from ntlstream.store.answers import Stamp, stamp
from ntlstream.store.database import Database
from ntlstream.store.signatures import Sign
from ntlstream.wording import headline

LISTED = 0.2  # on the alert's page, where people can compare
NAMED = 0.4  # in a notice. Lower, and more new faults pass for old ones; higher, repeats go unnamed
_AS_GOOD = 0.1  # of matches this close to the best, one that somebody has explained comes first
# What is left of a tag's likeness where two alerts differ in this.
_OTHER_REASON = 0.5  # such as high for low: a stuck or replayed sensor errs either way
_OTHER_BASIS = 0.4  # a jump shows against the last rows, and a drift against the other tags
_OTHER_STAGE = 0.9  # one has ended and the other has not, so their sizes cannot be compared
# How much a difference matters. The same fault comes in many sizes, so none matters much.
_VALUE, _SIZE, _BUILD_UP = 0.3, 0.25, 0.1
_LARGEST = 1000  # times its range's reach. Beyond this, all misses are equally wild


class Match(TypedDict):
    """A past alert. `similarity` is at most 1, and `note` is its newest."""

    id: str
    similarity: float
    started_at: Stamp
    headline: str
    verdict: Verdict | None
    cause: str | None
    work_order: str | None
    note: incidents.Note | None


def best(db: Database, alert: Alert, config: Config) -> Match | None:
    """The one that a notice names."""
    return next(iter(matches(db, alert, config, 1, NAMED)), None)


def matches(
    db: Database, alert: Alert, config: Config, most: int, least: float = LISTED
) -> list[Match]:
    """Of the alerts of its kind that had ended when it opened, the best first."""
    by_stage: dict[tuple[str, bool], float] = defaultdict(float)
    for tag, own in signatures.of(alert).items():
        for name, other in signatures.before(db, alert.kind, tag, alert.detected_at):
            if other.ended or not own.ended:
                by_stage[name, other.ended] += _likeness(own, other, config.period)
    alike: dict[str, float] = {}
    for (name, _), likeness in by_stage.items():
        if likeness >= least:
            alike[name] = max(alike.get(name, 0), round(likeness, 3))
    known = _ended(db, list(alike), alert.detected_at)
    bar = max((alike[name] for name in known), default=0) - _AS_GOOD
    found: list[Match] = []
    for name in sorted(known, key=lambda name: (-known[name] * (alike[name] >= bar), -alike[name])):
        with suppress(DatabaseError):  # damage to an old alert must not hold up a new one's notice
            if past := alerts.by_id(db, name):
                found.append(_match(db, past, alike[name], config.zone))
        if len(found) == most:
            break
    return found


def _likeness(one: Sign, other: Sign, period: int) -> float:
    """Summed over the tags, the roots of the shares give the Bhattacharyya coefficient."""
    likeness = sqrt(one.share * other.share)
    likeness /= 1 + _BUILD_UP * abs(log((period + one.build_up) / (period + other.build_up)))
    if one.reason != other.reason:
        likeness *= _OTHER_REASON
    if one.basis and other.basis and one.basis != other.basis:  # release 0.1.0 stored none
        likeness *= _OTHER_BASIS
    if one.miss and other.miss and one.value is not None and other.value is not None:
        # Capped, since the same fault at another operating point reads anything at all.
        likeness /= 1 + _VALUE * min(1, abs(one.value - other.value) / (one.miss + other.miss))
    if one.ended != other.ended:
        return likeness * _OTHER_STAGE
    return likeness / (1 + _SIZE * abs(log(_size(one) / _size(other))))


def _size(sign: Sign) -> float:
    return min(max(sign.miss / sign.reach, 1), _LARGEST) if sign.miss and sign.reach else _LARGEST


def _ended(db: Database, ids: list[str], tick: int) -> dict[str, int]:
    """Those that had ended by then, the newest first: 2 for a write-up, plus 1 for a verdict."""
    found = db.execute(
        f"""SELECT id, 2 * {incidents.WRITTEN_UP}
        + EXISTS (SELECT 1 FROM verdicts WHERE alert_id = alerts.id) FROM alerts
        WHERE id IN (SELECT value FROM json_each(?)) AND ended_at <= ? ORDER BY ended_at DESC""",
        (json.dumps(ids), tick),
    )
    return dict(found)


def _match(db: Database, past: Alert, similarity: float, zone: tzinfo) -> Match:
    incident = incidents.of(db, past.id)
    return Match(
        id=past.id,
        similarity=round(similarity, 2),
        started_at=stamp(past.started_at),
        headline=headline(past, zone),
        verdict=incident["verdict"],
        cause=incident["cause"],
        work_order=incident["work_order"],
        note=incident["notes"][-1] if incident["notes"] else None,
    )
