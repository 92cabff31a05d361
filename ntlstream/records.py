"""What passes between the parts: readings in; rows, scores and alerts out.

Times are microseconds since the epoch. Bulk data travels as arrays, never as an object a value.
"""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ntlstream.times import SECOND, format_instant

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.uint8]
Reason = Literal["high", "low", "erratic", "frozen", "new_state", "limit", "overdue", "stopped"]
Severity = Literal["warning", "critical"]

Resolution = Literal["recovered", "model_changed", "settled", "accepted", "suspended"]
# What an expected range follows from: the tag's usual values, the other tags now, those and the
# last two rows, the tag's own recent past, or how much it usually moves from row to row.
Basis = Literal["level", "balance", "motion", "recent", "jitter"]

PLANT_KINDS = ("anomaly", "change", "trend")  # the other kinds are about the monitor's own health
KINDS = (
    *PLANT_KINDS,
    *("no_data", "stale", "stalled", "lost_offsets", "bad_tags", "rejected_input"),
    *("falling_behind", "training_failed", "channel_failing", "low_disk", "damaged_state"),
    *("model_refused", "archive_failing", "copy_failing"),
)
_CRITICAL_KINDS = ("no_data", "stale", "stalled", "lost_offsets")
FOREVER = 2**62  # the end of a span that has not ended


@dataclass(frozen=True)
class Readings:
    """One partition's readings in their order of arrival.

    Values are finite, or by exception also `VOID` or `ALIVE`.
    """

    partition: str
    tags: tuple[str, ...]
    time: Ints
    tag: Ints  # an index into `tags`
    value: Floats
    received: int | None = None  # by the wall clock, if live. A `Polled` then follows
    together: Collection[tuple[str, ...]] = ()  # tags that came in one message


@dataclass(frozen=True)
class Expect:
    """Rows wait for this partition, even before its first reading."""

    partition: str


@dataclass(frozen=True)
class Idle:
    """The partition is caught up and silent: rows stop waiting for it until it speaks again."""

    partition: str


@dataclass(frozen=True)
class End:
    """The recording is over: every open row closes."""


@dataclass(frozen=True)
class Polled:
    """Ends one poll of a live source. It is how the grid learns that time has passed."""

    now: int  # by the wall clock
    elapsed: int  # since the poll before
    caught_up: Collection[str]  # the partitions with nothing more to read


Input = Readings | Expect | Idle | Polled | End


@dataclass(frozen=True)
class Late:
    """Readings that missed their rows, in their order of arrival. They are kept as history."""

    tags: tuple[str, ...]
    time: Ints
    until: Ints  # it holds no longer than this
    tag: Ints  # an index into `tags`
    value: Floats


@dataclass(frozen=True)
class Rejection:
    """Input that was not scored, with enough of it to find out why."""

    partition: str
    reason: Literal["unreadable", "late", "future"]
    detail: str
    count: int = 1
    sample: bytes = b""
    kept: Late | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Breaches:
    """Readings that are past their limits, whether or not a row shows them."""

    tags: tuple[str, ...]
    time: Ints
    due: Ints  # it belongs to the first row at or after this, which is later if it came late
    tag: Ints  # an index into `tags`
    value: Floats


NO_BREACHES = Breaches((), _NONE := np.empty(0, np.int64), _NONE, _NONE, np.empty(0))


@dataclass(frozen=True)
class SenderTrouble:
    """A sender, known by its tags, that rows wait for or go without."""

    kind: Literal["awaited", "behind", "ahead", "silent"]
    tags: tuple[str, ...]
    partition: str
    span: int  # by how much it is behind or ahead, or for how long it has been silent


@dataclass(frozen=True)
class Rows:
    """Rows at rising ticks. Ticks are missing only inside a long gap."""

    time: Ints
    tags: tuple[str, ...]
    values: Floats  # (rows, tags); NaN where a tag has no reading within its age limit
    # Where no reading came in the row's period, so that an earlier one stands in. None: nowhere.
    held: Flags | None = None
    stopped: Flags | None = None  # where a tag's area, or the plant, is not running

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, which: slice | Flags | Ints) -> Self:
        marks = (None if each is None else each[which] for each in (self.held, self.stopped))
        return type(self)(self.time[which], self.tags, self.values[which], *marks)

    @property
    def is_held(self) -> Flags:
        return np.zeros(self.values.shape, bool) if self.held is None else self.held

    @property
    def is_stopped(self) -> Flags:
        return np.zeros(self.values.shape, bool) if self.stopped is None else self.stopped

    @property
    def has_reading(self) -> Flags:
        return np.asarray(~np.isnan(self.values).all(axis=1))

    def with_tags(self, tags: tuple[str, ...]) -> Self:
        """These columns in this order; a tag that the rows lack is all NaN."""
        if tags == self.tags:
            return self
        column = {tag: index for index, tag in enumerate(self.tags)}
        places = [column.get(tag, -1) for tag in tags]
        values = np.column_stack([self.values, np.full(len(self), np.nan)])[:, places]
        marks = (
            None if each is None else np.column_stack([each, np.zeros(len(self), bool)])[:, places]
            for each in (self.held, self.stopped)
        )
        return type(self)(self.time, tags, values, *marks)

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int64), (), np.empty((0, 0)))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """One run of rows with every tag of the parts, in order of first appearance."""
        if not parts:
            return cls.empty()
        tags = tuple(dict.fromkeys(tag for part in parts for tag in part.tags))
        parts = [part.with_tags(tags) for part in parts]
        any_held = any(part.held is not None and part.held.any() for part in parts)
        any_stopped = any(part.stopped is not None for part in parts)
        return cls(
            np.concatenate([part.time for part in parts]),
            tags,
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.is_held for part in parts]) if any_held else None,
            np.concatenate([part.is_stopped for part in parts]) if any_stopped else None,
        )


class Status(IntEnum):
    """Whether a row was scored, or why not. Users see the name in lower case."""

    OK = 0
    WARMING_UP = 1
    STALE = 2
    NO_MODEL = 3
    STOPPED = 4


@dataclass(frozen=True)
class Scores:
    """One entry a row, all from one bundle."""

    time: Ints
    score: Floats  # NaN unless the status is OK
    ddcl: Floats
    alerting: Flags
    status: Codes
    model_version: str | None

    def __getitem__(self, which: slice) -> Self:
        return self._with([each[which] for each in self._arrays()])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Under the version of the first."""
        arrays = zip(*(part._arrays() for part in parts), strict=True)
        return parts[0]._with([np.concatenate(each) for each in arrays])

    def _arrays(self) -> list[NDArray[Any]]:
        return [self.time, self.score, self.ddcl, self.alerting, self.status]

    def _with(self, arrays: list[NDArray[Any]]) -> Self:
        time, score, ddcl, alerting, status = arrays
        return type(self)(time, score, ddcl, alerting, status, self.model_version)


@dataclass(frozen=True)
class Evidence:
    """One tag's part in an alert, at the tick where it was furthest from what was expected."""

    tag: str
    share: float  # of the alert's evidence, from 0 to 1
    reason: Reason
    value: float
    expected_low: float
    expected_high: float
    unit: str | None
    at: int
    moved_at: int  # when the tag first strayed
    moved_first: bool
    basis: Basis | None = None  # None for a fixed range: a limit, or the states seen in training
    averaged_over: int = 0  # `value` is the mean over this much time up to `at`; 0 for one reading


@dataclass(frozen=True)
class Alert:
    id: str
    plant: str
    kind: str
    state: Literal["firing", "resolved"]
    started_at: int
    detected_at: int
    ended_at: int | None
    peak_score: float
    evidence: tuple[Evidence, ...]  # the strongest first
    model_version: str | None
    revision: int = 1  # rises each time that channels are told
    resolution: Resolution | None = None
    summary: str | None = None  # in words, for all kinds but an anomaly
    about: tuple[str, ...] = ()  # a health alert's tags or channels
    severity: Severity = "warning"  # set by whoever raises the alert; 0.1.0's snapshots lack it
    # Each tag that has been wrong in its own right, with its area. The evidence also lists echoes.
    causes: tuple[tuple[str, str | None], ...] = ()

    @classmethod
    def of_health(
        cls, plant: str, kind: str, at: int, summary: str, about: tuple[str, ...] = ()
    ) -> Self:
        name = hashlib.sha256(f"{plant}\0{kind}\0{at}".encode()).hexdigest()[:10]
        at -= at % SECOND
        alert = cls(name, plant, kind, "firing", at, at, None, 0, (), None, 1, None, summary, about)
        return replace(alert, severity="critical" if kind in _CRITICAL_KINDS else "warning")

    @property
    def is_health(self) -> bool:
        return self.kind not in PLANT_KINDS

    @property
    def onset(self) -> int:
        """When the fault began: its leading tag often strays a little before `started_at`."""
        return min([self.started_at, *(item.moved_at for item in self.evidence[:1])])

    @property
    def area(self) -> str | None:
        """That of the foremost tag among its causes."""
        areas = dict(self.causes)
        return next(filter(None, map(areas.get, [*self.tags, *areas])), None)

    @property
    def tags(self) -> list[str]:
        if self.kind in ("stale", "bad_tags"):
            return list(self.about)
        return [item.tag for item in self.evidence]

    def to_json(self) -> dict[str, Any]:
        """The object that users get from `alerts --json`, `alerts.jsonl` and webhooks."""
        fields = dict(vars(self))  # `asdict` takes ten times as long
        for name in ("started_at", "detected_at", "ended_at"):
            fields[name] = None if fields[name] is None else format_instant(fields[name])
        evidence = [dict(vars(item)) for item in fields.pop("evidence")]
        for item in evidence:
            item |= {name: format_instant(item[name]) for name in ("at", "moved_at")}
            item["averaged_seconds"] = item.pop("averaged_over") / SECOND
        del fields["about"]
        fields |= {"causes": [tag for tag, _ in self.causes], "area": self.area}
        if self.kind != "anomaly":
            fields["peak_score"] = None
        return fields | {"tags": self.tags, "evidence": evidence}


# People say "fault" or "normal". "suspect" is an alert's word for it. "unfit" is not to be learned
# from either way, as during maintenance. "familiar" is what an earlier model learned as normal.
Verdict = Literal["fault", "normal", "suspect", "unfit", "familiar"]


@dataclass(frozen=True)
class Label:
    """What is known of a stretch of history, both ends included. A later one overrides."""

    start: int
    end: int
    verdict: Verdict
    # If any are named, "normal" covers only what these did, and "unfit" leaves the others usable.
    tags: tuple[str, ...] = ()
    # If it is an alert's word and no person's: how that ended, or "firing".
    alert: str | None = field(default=None, compare=False)
    # An answer to a review. Its "normal" says that this was no fault, not that it must never alert.
    reviewed: bool = field(default=False, compare=False)

    def meets(self, span: Sequence[Any]) -> bool:
        return bool(self.start <= span[1] and span[0] <= self.end)


def taken_back(
    vouched: Sequence[Sequence[Any]], confirmed: Sequence[Sequence[int]], labels: Sequence[Label]
) -> bool:
    """Whether a span that was `vouched` for, with its tags, is no longer or is now a fault."""
    normal = [each for each in labels if each.verdict == "normal"]
    faults = [
        each for each in labels if each.verdict == "fault" and not any(map(each.meets, confirmed))
    ]
    return any(
        not any(each.meets(span) and set(each.tags or span[2]) >= set(span[2]) for each in normal)
        or any(each.meets(span) for each in faults)
        for span in vouched
    )


@dataclass(frozen=True)
class Query:
    """A window of history that an operator is asked about."""

    start: int
    end: int
    score: float


@dataclass(frozen=True)
class Step:
    """All that one step of the monitor produced. It is stored in one transaction."""

    rows: Rows
    scores: Scores
    alerts: list[Alert]  # the latest state of each alert that changed
    notices: list[Alert]  # each revision that channels are to be told of, in order
    rejections: list[Rejection]
