"""How evidence is put into words, for the report, the terminal and every channel."""

import math
from itertools import pairwise

from ntlstream.records import Alert, Evidence
from ntlstream.times import format_instant

REASONS = {
    "high": "too high",
    "low": "too low",
    "erratic": "erratic",
    "frozen": "frozen",
    "new_state": "state never seen",
    "limit": "past its limit",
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
    "channel_failing": "channel failing",
    "low_disk": "disk low",
    "damaged_state": "state damaged",
    "test": "test alert",
}


def headline(alert: Alert) -> str:
    return sentence(alert.evidence[0]) if alert.evidence else alert.summary or "No tag stands out"


def sentence(evidence: Evidence) -> str:
    """Such as `FT201 is 41 m³/h, expected 115 to 122`. It is plain text: escape it for markup."""
    value, expected = reading(evidence)
    tag = evidence.tag
    if evidence.reason == "frozen":
        return f"{tag} is frozen at {value}"
    remark = {
        "erratic": " and erratic",
        "new_state": ", a state never seen",
        "limit": ", past its limit",
    }.get(evidence.reason, "")
    return f"{tag} is {value}{remark}, expected {expected}"


def reading(evidence: Evidence) -> tuple[str, str]:
    """The value with its unit, and the expected range: `("41 m³/h", "115 to 122")`."""
    value, low, high = numbers(evidence.value, evidence.expected_low, evidence.expected_high)
    return (
        f"{value} {evidence.unit}" if evidence.unit else value,
        low if low == high else f"{low} to {high}",
    )


def numbers(*values: float) -> list[str]:
    """The values rounded alike: to three digits, or as many more as show how they differ."""
    finite = sorted({value for value in values if math.isfinite(value)})
    size = max(map(abs, finite), default=0.0)
    magnitude = math.floor(math.log10(size)) if size else 0
    # A difference in the last bits of a float is no difference.
    gaps = [gap for low, high in pairwise(finite) if (gap := high - low) > size * 1e-13]
    decimals = max([2 - magnitude, *(-math.floor(math.log10(gap / 2)) for gap in gaps)])
    if not -5 <= magnitude < 15:
        return [f"{value:.{decimals + magnitude + 1}g}" for value in values]
    texts = (f"{value:z,.{max(decimals, 0)}f}" for value in values)
    return [text.rstrip("0").rstrip(".") if "." in text else text for text in texts]


def moment(instant: int) -> str:
    """In UTC, such as `2026-03-02 06:00:00`."""
    return format_instant(instant).replace("T", " ").removesuffix("Z")


def printable(text: str) -> str:
    """For a terminal: line breaks and escape codes in users' text are spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
