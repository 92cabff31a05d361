"""Finds tags, values, stamps and quality in a message's objects, where `source.payload` says.

A message holds items. An item is one reading if `tag_field` is set, and else a row: an object of
names and values, where a value may be an object with a stamp and a quality of its own.
"""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from ntlstream.config.inputs import KEY, TIMESTAMP, PayloadSettings
from ntlstream.sources.payloads import gateways
from ntlstream.sources.payloads.gateway_names import GatewayNames
from ntlstream.sources.payloads.message import Group, Prefixes, RawMessage, Sent, UnreadableError
from ntlstream.stream.words import SCHEMES, VOID, is_good

NUMBERS = {float, int, bool}
USUAL_QUALITY = ("quality", "Quality")

_Object = dict[str, Any]
_ONE_KIND = (set[type](), {str}, {int}, {bool})
_LONE_FORMATS = ("json", "reading", "umh")
_decode_json = msgspec.json.Decoder().decode
_remembered_is_good = lru_cache(256, typed=True)(is_good)


class LoneReadings(NamedTuple):
    """One entry a message, as written. A value of bad quality is `VOID`."""

    stamps: list[object]
    names: list[str]
    values: list[object]


def parse_json(text: bytes) -> Any:
    try:
        try:
            return _decode_json(text)
        except ValueError:  # such as NaN, Infinity, 1e999 or a byte-order mark
            return json.loads(text)
    except RecursionError:
        raise UnreadableError("the message is nested too deeply") from None
    except ValueError:
        raise UnreadableError("the message is not JSON. Check source.payload") from None


class Mapper:
    def __init__(self, payload: PayloadSettings, names: GatewayNames | None = None) -> None:
        self.names = names  # for the groups that have prefixes
        self._payload = payload
        paths = (payload.items_field, payload.row_field, payload.tag_field, *payload.time_field)
        self._unwraps = "payload" not in {path.partition(".")[0] for path in paths if path}
        self._has_series = payload.format in ("telegraf", "influx")
        self._quality = payload.quality_field or USUAL_QUALITY
        inside = f"{payload.row_field}." if payload.row_field else ""
        self._not_values = [
            path.removeprefix(inside)
            for path in (*payload.time_field, *payload.quality_field)
            if path.startswith(inside)
        ]

    @property
    def flat_time_field(self) -> str | None:
        """The stamp's field if messages are flat rows, which `FlatRows` can read; else None."""
        payload = self._payload
        shaped = payload.items_field or payload.row_field or payload.tag_field or self._has_series
        return None if shaped or payload.time_field[0] == TIMESTAMP else payload.time_field[0]

    def __call__(self, message: RawMessage) -> Iterator[Group | Sent | UnreadableError]:
        document = parse_json(message.value)
        document = gateways.unwrapped(document) if self._unwraps else document
        groups = self.groups(document, message)
        return chain(groups, _sent(document)) if self._payload.format == "opc-publisher" else groups

    def lone_readings(self, messages: Sequence[RawMessage]) -> LoneReadings | None:
        """A fast path, a field at a time, where each message is a flat object with one reading.

        None if any is not, or would be rejected.
        """
        payload, path = self._payload, self._payload.time_field[0]
        if not payload.tag_field or payload.items_field or payload.format not in _LONE_FORMATS:
            return None
        try:
            items = [_decode_json(message.value) for message in messages]
            values = list(map(itemgetter(payload.value_field), items))
            stamps: list[object] = (
                [message.timestamp for message in messages]
                if path == TIMESTAMP
                else list(map(itemgetter(path), items))
            )
            written = (
                [message.key for message in messages]
                if payload.tag_field == KEY
                else list(map(itemgetter(payload.tag_field), items))
            )
            kinds = set(map(type, values))
            if kinds & {dict, list} or set(map(type, written)) - {str, int, bytes}:
                return None
            names = {name: self._name(name) for name in set(written)}
            good = self._are_good(items)
        except (ValueError, KeyError, TypeError, RecursionError, UnreadableError):
            return None
        if type(None) in kinds or not all(good):
            pairs = zip(values, good, strict=True)
            values = [value if is_good and value is not None else VOID for value, is_good in pairs]
        return LoneReadings(stamps, list(map(names.__getitem__, written)), values)

    def _are_good(self, items: list[_Object]) -> list[bool]:
        path, *others = self._quality
        codes = [item.get(path) if "." not in path else _find(item, path) for item in items]
        if others and None in codes:
            codes = [_first(item, self._quality) for item in items]
        if set(map(type, codes)) - {type(None)} in _ONE_KIND:  # as keys, 1 and True are the same
            return list(map({code: self._is_good(code) for code in set(codes)}.__getitem__, codes))
        return list(map(self._is_good, codes))

    def groups(self, document: object, message: RawMessage) -> Iterator[Group | UnreadableError]:
        for envelope in document if isinstance(document, list) else [document]:
            items = _find(envelope, self._payload.items_field)
            for item in items if isinstance(items, list) else [envelope]:
                try:
                    if not isinstance(item, dict):
                        raise UnreadableError("the message is not a JSON object")
                    stamp = self._stamp(item, envelope, message)
                    if self._payload.tag_field:
                        yield stamp, {self._tag(item, message): self._value(item)}
                    elif prefixes := self._prefixes(item, envelope, message):
                        for group in self._row(item, stamp):
                            yield (group[0], group[1], prefixes) if type(group) is tuple else group
                    else:
                        yield from self._row(item, stamp)
                except UnreadableError as error:
                    yield error

    def _prefixes(self, item: _Object, envelope: Any, message: RawMessage) -> Prefixes | None:
        if self._payload.names == "short":
            return None
        if self._has_series:
            prefixes = gateways.telegraf_prefixes(item)
        elif self._payload.format == "opc-publisher":
            prefixes = gateways.opc_prefixes(item, envelope)
        elif self._payload.format == "plc4x":
            prefixes = gateways.plc4x_prefixes(message)
        else:
            return None
        return prefixes if prefixes.with_host else None

    def _stamp(self, item: _Object, envelope: object, message: RawMessage) -> object:
        for path in self._payload.time_field:
            if path == TIMESTAMP:
                return message.timestamp
            for holder in (item, envelope):
                if (stamp := _find(holder, path)) is not None:
                    return stamp
        return None

    def _tag(self, item: _Object, message: RawMessage) -> str:
        path = self._payload.tag_field
        return self._name((message.key or b"") if path == KEY else _find(item, path))

    def _name(self, tag: object) -> str:
        if type(tag) is bytes and self._payload.tag_field == KEY:
            tag = tag.decode(errors="replace")
        if type(tag) not in (str, int) or tag == "":
            path = self._payload.tag_field
            raise UnreadableError(f'no name in "{path}". Check source.payload.tag_field')
        return str(tag).rpartition(".")[2] if self._payload.names == "short" else str(tag)

    def _value(self, holder: _Object) -> object:
        if not self._is_good(_first(holder, self._quality)):
            return VOID
        path = self._payload.value_field
        value = _find(holder, path)
        if isinstance(value, dict):
            value = value.get("Body", value)  # OPC UA's reversible encoding
        if isinstance(value, dict | list):
            raise UnreadableError("the value is nested. Point source.payload.value_field at it")
        if value is None and path not in holder:
            raise UnreadableError(f'no "{path}". Check source.payload.value_field')
        return VOID if value is None else value

    def _is_good(self, quality: object) -> bool:
        if quality is None:
            return True
        short = type(quality) in NUMBERS or (type(quality) is str and len(quality) < 200)
        good = (_remembered_is_good if short else is_good)(quality, self._payload.quality)
        if good is None:
            raise UnreadableError(
                f"the quality code could be good or bad. Set source.payload.quality: {SCHEMES}"
            )
        return good

    def _row(self, item: _Object, stamp: object) -> Iterator[Group | UnreadableError]:
        payload = self._payload
        if payload.format == "opc-publisher" and "NodeId" in item:
            item = gateways.sample_as_data_set(item, payload.names == "short")
        found = _find(item, payload.row_field) if payload.row_field else item
        if not isinstance(found, dict):
            if found is None and payload.format == "opc-publisher" and "MessageType" in item:
                return  # metadata, or a keep-alive
            raise UnreadableError(f'no object in "{payload.row_field}". Check source.payload')
        row, quality = dict(found), _first(item, payload.quality_field)
        for name in self._not_values:
            row.pop(name, None)
        if not payload.quality_field:
            quality = self._take_quality(row)
        if self._has_series and type(quality) in NUMBERS and not payload.quality:
            row, quality = dict(found), None  # a measurement that is named Quality
        if not NUMBERS.issuperset(map(type, row.values())):
            lone = type(row.get("tag")) is str and "value" in row and len(row) <= 4
            if lone and not self._has_series:
                raise UnreadableError("this is one reading. Set source.payload to reading")
            yield from self._own_stamps(row, stamp)
        if row:
            yield stamp, (row if self._is_good(quality) else dict.fromkeys(row, VOID))

    def _take_quality(self, row: _Object) -> object:
        """Removes the row's quality. With no scheme set, a number stays, as a measurement."""
        for name in USUAL_QUALITY:
            word = row.get(name)
            if word is not None and (self._payload.quality or _is_quality_word(word)):
                return row.pop(name)
        return None

    def _own_stamps(self, row: _Object, stamp: object) -> Iterator[Group | UnreadableError]:
        """Removes and yields the values that are objects with their own stamp or quality."""
        payload = self._payload
        marks = [payload.value_field, *payload.quality_field]
        for name, holder in list(row.items()):
            if isinstance(holder, dict) and any(mark in holder for mark in marks):
                del row[name]
                own = _first(holder, payload.time_field)
                try:
                    yield stamp if own is None else own, {name: self._value(holder)}
                except UnreadableError as error:
                    yield error
        if row and all(isinstance(value, dict | list) for value in row.values()):
            raise UnreadableError("the values are nested. Set source.payload, or its row_field")


def _sent(document: object) -> Iterator[Sent]:
    """When and by which writer each of OPC Publisher's messages was sent."""
    for envelope in document if isinstance(document, list) else [document]:
        items = _find(envelope, "Messages")
        for item in items if isinstance(items, list) else [envelope]:
            writer = f"{_find(envelope, 'PublisherId')}/{_find(item, 'DataSetWriterId')}"
            yield Sent(_find(item, "Timestamp") or _find(envelope, "Timestamp"), writer[:300])


def _is_quality_word(word: object) -> bool:
    return isinstance(word, str) and is_good(word, None) is not None


def _find(holder: Any, path: str | None) -> Any:
    """What is under a key, or under a path of keys such as `meta.time`."""
    if path is None or not isinstance(holder, dict):
        return None
    if path in holder or "." not in path:
        return holder.get(path)
    head, _, rest = path.partition(".")
    return _find(holder.get(head), rest)


def _first(holder: _Object, paths: Sequence[str]) -> Any:
    for path in paths:
        if (found := _find(holder, path)) is not None:
            return found
    return None
