"""Notices as a title and lines of plain text. Each channel escapes it for its own markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, Literal, get_args
from urllib.parse import quote

from ntlstream.records import Alert, Resolution
from ntlstream.store.concerns import in_words, name_of
from ntlstream.store.outbox import Notice
from ntlstream.store.similar import Match
from ntlstream.times import SECOND, format_duration, parse_instant, to_datetime
from ntlstream.wording import KIND_NAMES, headline, printable, sentence, verdict_name, zoned

DIGEST_ALERTS = 25  # with LINE_LENGTH, this keeps a digest within every service's size limit
LINE_LENGTH = 200
_TAGS_DESCRIBED = 3
_SETTLED = "It has not gone back. A change alert stands in its place until it does, or is accepted."
_ENDINGS: dict[Resolution | None, str] = {
    "model_changed": "closed by a new model",
    "settled": "not recovered, now a standing change",
    "accepted": "accepted as normal",
}

Tone = Literal["critical", "warning", "resolved"]  # the gravest first


@dataclass(frozen=True)
class RenderedMessage:
    title: str
    lines: list[str]
    link: str | None
    tone: Tone

    @property
    def body(self) -> str:
        return "\n".join([*self.lines, *([self.link] if self.link else [])])


def clip(text: str, most: int = LINE_LENGTH) -> str:
    """One line of at most so many characters."""
    text = printable(text[: most + 1])
    return text if len(text) <= most else f"{text[: most - 1]}…"


@dataclass(frozen=True)
class Renderer:
    console: str | None  # its address
    zone: tzinfo

    def link(self, alert: Alert, whole_plant: bool = False) -> str | None:
        if self.console is None:
            return None
        plant = f"{self.console}/plants/{quote(alert.plant, safe='')}"
        return plant if whole_plant or alert.kind == "test" else f"{plant}/alerts/{alert.id}"

    def message(self, notice: Notice) -> RenderedMessage:
        alert = notice.alert
        new = set(map(name_of, notice.news))
        evidence = sorted(alert.evidence, key=lambda item: item.tag not in new)
        lines = [
            clip(sentence(item, alert.started_at, self.zone)) for item in evidence[:_TAGS_DESCRIBED]
        ]
        if more := evidence[_TAGS_DESCRIBED:]:
            lines.append(clip(f"Also involved: {', '.join(item.tag for item in more)}"))
        if alert.summary or not lines:
            lines.insert(0, clip(headline(alert, self.zone), 2 * LINE_LENGTH))
        if alert.state == "resolved":
            lines[0] = f"When it fired: {lines[0]}"
        if alert.resolution == "settled":
            lines.insert(0, _SETTLED)
        if notice.similar and alert.state == "firing" and notice.event != "acknowledged":
            lines.append(clip(_match_text(notice.similar, alert, self.zone), 2 * LINE_LENGTH))
        place = clip(alert.plant, 40) + (f", {clip(alert.area, 40)}" if alert.area else "")
        title = f"{place}: {_event_text(notice, self.zone)} (alert {alert.id})"
        return RenderedMessage(title, lines, self.link(alert), _tone(alert))

    def digest(self, notices: Sequence[Notice]) -> RenderedMessage:
        """Each alert once, in its latest state, in the order of first mention."""
        latest = list({notice.alert.id: notice.alert for notice in notices}.values())
        firing = [alert for alert in latest if alert.state == "firing"]
        title = f"{clip(latest[0].plant, 40)}: {len(latest)} alerts, {len(firing)} still firing"
        lines = [_digest_line(each, notices, self.zone) for each in latest]
        tone = min(map(_tone, latest), key=get_args(Tone).index)
        return RenderedMessage(title, lines, self.link(latest[0], whole_plant=True), tone)

    def to_json(self, notice: Notice) -> dict[str, Any]:
        message = self.message(notice)
        return notice.alert.to_json() | {
            "delivery_key": notice.key,
            "event": notice.event,
            "new": sorted(set(map(name_of, notice.news))),
            "similar": notice.similar,
            "title": message.title,
            "url": message.link,
        }


def _tone(alert: Alert) -> Tone:
    if alert.state == "firing":
        return alert.severity
    return "warning" if alert.resolution == "settled" else "resolved"


def _digest_line(alert: Alert, notices: Sequence[Notice], zone: tzinfo) -> str:
    news = in_words({new for each in notices if each.alert.id == alert.id for new in each.news})
    parts = [_state_text(alert, zone), alert.area and clip(alert.area, 40), news and f"new: {news}"]
    match = [each.similar for each in notices if each.alert.id == alert.id][-1]
    like = f". {_match_text(match, alert, zone)}" if match and alert.state == "firing" else ""
    return clip(f"{alert.id} {', '.join(filter(None, parts))}: {headline(alert, zone)}{like}")


def _match_text(match: Match, alert: Alert, zone: tzinfo) -> str:
    """Such as `Like alert 91c0 of 2026-02-11: real fault; cause: blocked strainer`."""
    day, note = to_datetime(parse_instant(match["started_at"], zone), zone).date(), match["note"]
    known = [
        match["verdict"] and verdict_name(match["verdict"], alert.kind),
        match["cause"] and f"cause: {clip(match['cause'], 150)}",
        match["work_order"] and f"work order {clip(match['work_order'], 40)}",
        note and f"{clip(note['author'], 40)} noted: {note['text']}",
    ]
    said = "; ".join(filter(None, known)) or "nobody said what it was"
    return f"Like alert {match['id']} of {day}: {said}"


def _event_text(notice: Notice, zone: tzinfo) -> str:
    state = _state_text(notice.alert, zone)
    if news := in_words(notice.news):
        return f"new: {clip(news, 80)}; {state}"
    match notice.event:
        case "acknowledged":
            return f"acknowledged by {clip(notice.author or '', 40)}"
        case "reminder":
            return f"not acknowledged, {state}"
        case "updated":
            return f"update, {state}"
    return state


def _state_text(alert: Alert, zone: tzinfo) -> str:
    name, start = KIND_NAMES[alert.kind], zoned(alert.started_at, zone)
    if alert.ended_at is None:
        return f"{name} since {start}"
    lasted = format_duration((alert.ended_at - alert.started_at) // SECOND * SECOND)
    how = _ENDINGS.get(alert.resolution, "resolved")
    return f"{how}, {name} for {lasted} from {start}"
