r"""Influx line protocol: `pumps,area=raw\ water P101=t,starts=412i 1772431200000000000`."""

import re
from collections.abc import Iterator
from typing import Any

from ntlstream.sources.payloads.mapper import Mapper
from ntlstream.sources.payloads.message import Group, RawMessage, UnreadableError

# Every repeat is possessive, so that no line takes more than one pass.
_KEY = r"(?:[^\\,= ]|\\.)++"
_VALUE = r'"(?:[^\\"]|\\.)*+"|[^, "]++'
_FIELD = rf"{_KEY}=(?:{_VALUE})"
_LINE = re.compile(
    rf"((?:[^\\, ]|\\.)++)((?:,{_KEY}=(?:[^\\, ]|\\.)++)*+)"
    rf" ++({_FIELD}(?:,{_FIELD})*+)(?: ++(-?[0-9]{{1,19}}))?"
)
_TAGS = re.compile(rf",({_KEY})=((?:[^\\, ]|\\.)++)")
_FIELDS = re.compile(rf"({_KEY})=({_VALUE})")
_ESCAPE = re.compile(r'\\([,= "\\])')
_BOOLEANS = {"t": True, "T": True, "f": False, "F": False}


class Influx(Mapper):
    def __call__(self, message: RawMessage) -> Iterator[Group | UnreadableError]:
        for line in map(str.strip, message.value.decode(errors="replace").split("\n")):
            if not line or line.startswith("#"):
                continue
            if match := _LINE.fullmatch(line):
                yield from self.groups(_metric(*match.groups()), message)
            else:
                yield UnreadableError("a line is not Influx line protocol. Check source.payload")


def _metric(name: str, tags: str, fields: str, stamp: str | None) -> dict[str, Any]:
    """The line as Telegraf's JSON has it."""
    return {
        "name": _plain(name),
        "tags": {_plain(key): _plain(value) for key, value in _TAGS.findall(tags)},
        "fields": {_plain(key): _value(value) for key, value in _FIELDS.findall(fields)},
        "timestamp": None if stamp is None else int(stamp),
    }


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _value(text: str) -> object:
    if text.startswith('"'):
        return _plain(text[1:-1])
    try:
        return float(text[:-1] if text[-1] in "iu" else text)
    except ValueError:
        return _BOOLEANS.get(text, text)
