"""The handover as one page with no script, so that it can be mailed and printed.

The console shows the same page. Users' text reaches it only escaped.
"""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from math import asinh
from zoneinfo import ZoneInfo

import jinja2

from ntlstream.handover.facts import Handover
from ntlstream.records import PLANT_KINDS
from ntlstream.store.answers import Stamp
from ntlstream.times import DAY, SECOND, format_duration, parse_instant
from ntlstream.wording import KIND_NAMES, between, moment, verdict_name, zoned

_AXIS_LABELS = 4
_LEAST_TOP = 10.0  # of the score's axis, or a calm shift's noise would fill the chart


def render(facts: Handover) -> str:
    zone = ZoneInfo(facts["timezone"])

    def instant(stamp: Stamp) -> int:
        return parse_instant(stamp, zone)

    start, end = instant(facts["start"]), instant(facts["end"])

    def place(stamp: Stamp | None) -> float:
        """From 0 to 100 across the span."""
        share = 1 if stamp is None else (instant(stamp) - start) / max(end - start, 1)
        return round(100 * min(max(share, 0), 1), 2)

    peaks = facts["coverage"]["peaks"]
    top = max([_LEAST_TOP, *filter(None, peaks)])
    return _template().render(
        facts,
        style=(files("ntlstream.charts") / "page.css").read_text("utf-8"),
        own_style=(files(__package__) / "handover.css").read_text("utf-8"),
        span=between(start, end, zone),
        made=zoned(instant(facts["made_at"]), zone),
        axis=list(_axis(start, end, zone)),
        top=top,
        heights=[peak and round(asinh(max(peak, 0)) / asinh(top), 3) for peak in peaks],
        place=place,
        local=lambda stamp: moment(instant(stamp), zone)[:16],
        lasted=lambda first, last: format_duration(instant(last) - instant(first)),
        duration=lambda seconds: format_duration(seconds * SECOND),
        percent=_percent,
        verdict_name=verdict_name,
        kind_names=KIND_NAMES,
        plant_kinds=PLANT_KINDS,
    )


@cache
def _template() -> jinja2.Template:
    source = (files(__package__) / "handover.html").read_text("utf-8")
    template: jinja2.Template = jinja2.Template(
        source, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return template


def _axis(start: int, end: int, zone: ZoneInfo) -> Iterator[str]:
    shown = slice(11, 16) if end - start <= DAY else slice(5, 16)
    for step in range(_AXIS_LABELS):
        at = moment(start + (end - start) * step // (_AXIS_LABELS - 1), zone)
        yield at[:10] if end - start > 30 * DAY else at[shown]


def _percent(part: float, whole: float) -> str:
    """It never rounds to all or to nothing."""
    share = part / whole if whole else 0
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"
