"""How evidence is put into words, for the report, the terminal and every channel."""

import math
from collections.abc import Sequence
from datetime import tzinfo
from itertools import pairwise

from ntlstream.records import Alert, Basis, Evidence, Verdict
from ntlstream.times import SECOND, format_duration, to_datetime

REASONS = {
    "high": "too high",
    "low": "too low",
    "erratic": "erratic",
    "frozen": "frozen",
    "new_state": "state never seen",
    "limit": "past its limit",
    "overdue": "there far too long",
    "stopped": "stopped",
}
KIND_NAMES = {
    "anomaly": "abnormal",
    "change": "at a new level",
    "trend": "drifting",
    "no_data": "no data",
    "stale": "too few tags",
    "stalled": "daemon stuck",
    "lost_offsets": "messages lost",
    "bad_tags": "bad tags",
    "rejected_input": "input rejected",
    "falling_behind": "falling behind",
    "training_failed": "training failing",
    "archive_failing": "archiving failing",
    "copy_failing": "copies failing",
    "model_refused": "new model refused",
    "channel_failing": "channel failing",
    "low_disk": "disk low",
    "damaged_state": "state damaged",
    "test": "test alert",
}
_BASES: dict[Basis, str] = {
    "level": "from its usual values",
    "balance": "from the other tags",
    "motion": "from the last rows",
    "recent": "from its recent past",
    "jitter": "from its usual movement",
}
_FIXED_RANGES = {"limit": "from its limits", "new_state": "from the states seen in training"}


def verdict_name(verdict: Verdict, kind: str) -> str:
    """Of one on an alert of that kind, as on the console's buttons."""
    normal = "false alarm" if kind == "anomaly" else "accepted as normal"
    return {"fault": "real fault", "normal": normal}.get(verdict, "maintenance")


def headline(alert: Alert, zone: tzinfo) -> str:
    if alert.summary:
        return alert.summary
    if not alert.evidence:
        return "No tag stands out"
    return sentence(alert.evidence[0], alert.started_at, zone)


def sentence(evidence: Evidence, dated: int, zone: tzinfo) -> str:
    """Such as `FT201 was 41 m³/h at 06:00:12, expected 115 to 122`.

    `dated` is an instant whose date the reader is shown, so a time on that day needs none.
    It is plain text: escape it for markup.
    """
    value, expected = reading(evidence)
    tag, when = evidence.tag, taken(evidence, dated, zone)
    if evidence.reason == "frozen":
        return f"{tag} was frozen at {value} {when}"
    if evidence.reason == "stopped":
        return f"{tag} read {value} {when}, a stop that was not planned"
    if evidence.reason == "erratic":
        return f"{tag} was erratic, reading {value} {when}"
    remark = {"new_state": ", a state never seen", "limit": ", past its limit"}
    remark["overdue"] = f", and had been for {format_duration(evidence.at - evidence.moved_at)}"
    verb = "averaged" if evidence.averaged_over else "was"
    return f"{tag} {verb} {value} {when}{remark.get(evidence.reason, '')}, expected {expected}"


def taken(evidence: Evidence, dated: int, zone: tzinfo) -> str:
    """When its value is from: `at 06:00:12`, or `over the 16s up to 06:00:12` for a mean."""
    at = moment(evidence.at, zone).removeprefix(f"{to_datetime(dated, zone).date()} ")
    if evidence.averaged_over:
        return f"over the {format_duration(evidence.averaged_over)} up to {at}"
    return f"at {at}"


def has_range(evidence: Evidence) -> bool:
    """An erratic or a frozen tag is odd in how it moves, wherever its value lies."""
    return evidence.reason not in ("erratic", "frozen", "stopped")


def reading(evidence: Evidence) -> tuple[str, str | None]:
    """The value with its unit, and the expected range if any: `("41 m³/h", "115 to 122")`."""
    if has_range(evidence):
        exact = evidence.value, evidence.expected_low, evidence.expected_high
        value, low, high = numbers(*exact)
        if value in (low, high) and not exact[1] <= exact[0] <= exact[2]:
            value, low, high = (f"{each:z,}".removesuffix(".0") for each in exact)
        expected = low if low == high else f"{low} to {high}"
    else:
        value, expected = numbers(evidence.value)[0], None
    return f"{value} {evidence.unit}" if evidence.unit else value, expected


def basis(evidence: Evidence) -> str | None:
    """What the expected range follows from."""
    if not has_range(evidence):
        return None
    if evidence.basis:
        return _BASES[evidence.basis]
    return _FIXED_RANGES.get(evidence.reason, "from its earlier readings")


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def amount(value: float, unit: str | None) -> str:
    return f"{numbers(value)[0]} {unit or ''}".strip()


def numbers(*values: float) -> list[str]:
    """The values rounded alike: to three digits, or as many more as show how they differ."""
    finite = sorted({value for value in values if math.isfinite(value)})
    size = max(map(abs, finite), default=0.0)
    magnitude = math.floor(math.log10(size)) if size else 0
    # A difference in the last bits of a float is no difference.
    gaps = [gap for low, high in pairwise(finite) if (gap := high - low) > size * 1e-13]
    decimals = max([2 - magnitude, *(-math.floor(math.log10(gap) - math.log10(2)) for gap in gaps)])
    if not -5 <= magnitude < 15:
        return [f"{value:.{decimals + magnitude + 1}g}" for value in values]
    texts = (f"{value:z,.{max(decimals, 0)}f}" for value in values)
    return [text.rstrip("0").rstrip(".") if "." in text else text for text in texts]


def moment(instant: int, zone: tzinfo) -> str:
    """Such as `2026-03-02 06:00:00`, for a reader who is told the zone elsewhere."""
    return to_datetime(instant, zone).replace(tzinfo=None).isoformat(" ")


def zoned(instant: int, zone: tzinfo) -> str:
    """To the second, such as `2026-03-02 07:00:00 CET`."""
    return f"{moment(instant // SECOND * SECOND, zone)} {to_datetime(instant, zone).tzname()}"


def between(start: int, end: int, zone: tzinfo) -> str:
    """Such as `2026-03-02 06:00:00 to 2026-03-02 14:00:00 CET`; both zones if the clocks change."""
    first, last = zoned(start, zone), zoned(end, zone)
    return f"{first.removesuffix(' ' + last.rpartition(' ')[2])} to {last}"


def printable(text: str) -> str:
    """For a terminal: line breaks and escape codes in users' text are spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
