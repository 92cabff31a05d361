"""Parsers for messages whose key, which is the MQTT topic, says what they are about."""

from collections.abc import Iterator
from dataclasses import replace

from ntlstream.config.inputs import PayloadSettings
from ntlstream.records import Readings
from ntlstream.sources.payloads.message import Group, Parser, RawMessage, Sent, UnreadableError
from ntlstream.stream.columns import MAX_TAGS

MAX_VALUE = 200  # bytes


class BareValue:
    """One number or word a message. It has no stamp, so it gets the message's own time."""

    def __init__(self, payload: PayloadSettings) -> None:
        self._short = payload.names == "short"

    def __call__(self, message: RawMessage) -> list[Group]:
        text = message.value.strip()
        if len(text) > MAX_VALUE or text.startswith((b"{", b"[")):
            raise UnreadableError("the message is not one value. Check source.payload")
        if not message.key:
            raise UnreadableError("the message has no key to name its tag. Check source.payload")
        topic = message.key.decode(errors="replace")
        tag = topic.rpartition("/")[2] if self._short else topic
        try:
            value: float | str = float(text)
        except ValueError:
            value = text.decode(errors="replace").strip('"')
        return [(message.timestamp, {tag: value})]


class Devices:
    """Bare values under one parent topic count as one sender's, so that its silence shows."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}  # tag, by parent
        self._known: set[str] = set()

    def link(self, readings: Readings) -> Readings:
        new = [tag for tag in readings.tags if tag not in self._known and "/" in tag]
        if not new or len(self._known) > MAX_TAGS:
            return readings
        self._known.update(new)
        pairs = [(self._first.setdefault(tag.rpartition("/")[0], tag), tag) for tag in new]
        return replace(readings, together=[*readings.together, *pairs])


class NamedByTopic:
    """Puts the topic before each name, for devices that all send the same fields."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser

    def __call__(self, message: RawMessage) -> Iterator[Group | Sent | UnreadableError]:
        topic = (message.key or b"").decode(errors="replace")
        for group in self._parser(message):
            if isinstance(group, Sent):
                yield Sent(group.stamp, f"{topic}/{group.writer}")
            elif isinstance(group, UnreadableError):
                yield group
            else:
                prefix = f"{topic}/{group[2].series if len(group) == 3 else ''}"
                yield group[0], {prefix + name: value for name, value in group[1].items()}
