"""Turns one partition's messages into readings. A bad value costs only itself."""

import json
import math
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from ntlstream.config.inputs import Payload
from ntlstream.config.schema import Config
from ntlstream.records import Readings, Rejection
from ntlstream.stream.stamps import LATEST, from_epoch, from_local
from ntlstream.times import HOUR, format_instant, from_datetime

CLOCK_ALLOWANCE = HOUR  # how far a sender's clock may be ahead of ours
MAX_BYTES = 1 << 20
MAX_NAME = 256
MAX_SAMPLE = 512

_LABEL = re.compile(
    r"(?i)(is[ _]?)?(labels?|anomaly|anomalous|attack|fault)([ _]?(label|flag|number))?"
    r"|att[ _]?flag|normal/attack|change[ _]?point"
)
_BOOLEANS = {"true": 1.0, "false": 0.0}
_FLOATS = {float, int, bool}


def is_label(name: str) -> bool:
    """Whether data sets give this name to their answers, which no model may see."""
    return bool(_LABEL.fullmatch(name))


def is_tag(name: str, config: Config) -> bool:
    if config.tags:
        return name in config.tags
    return name not in config.not_tags and not is_label(name)


class _Skip(Exception):
    """The message gives no reading, for the reason in the text."""


class Decoder:
    def __init__(self, config: Config, partition: str) -> None:
        self._config = config
        self._payload = config.source.payload if config.source else Payload()
        self._partition = partition
        self._previous: int | None = None

    def decode(self, messages: Iterable[bytes], not_after: int) -> tuple[Readings, list[Rejection]]:
        """The messages' readings in order, and one rejection for each kind of problem."""
        batch = _Batch(self._config)
        problems: dict[str, Rejection] = {}
        written: object = ()
        time = 0
        for message in messages:
            try:
                fields = _parse(message)
                stamp = fields.pop(self._payload.time_field, None)
                if stamp != written:
                    time, written = self._instant(stamp, not_after), stamp
                if time > not_after:
                    detail = f"stamped {format_instant(time)}, ahead of this machine's clock"
                    detail += ". Check both clocks, and files.timezone"
                    self._note(problems, "future", detail, message)
                    continue
                self._previous = time
                if self._payload.format == "json":
                    batch.add_row(time, fields)
                else:
                    batch.add_reading(time, *self._reading(fields))
            except _Skip as skip:
                self._note(problems, str(skip), str(skip), message)
        return batch.readings(self._partition), list(problems.values())

    def _note(self, problems: dict[str, Rejection], kind: str, detail: str, message: bytes) -> None:
        first = problems.get(kind)
        problems[kind] = Rejection(
            self._partition,
            "future" if kind == "future" else "unreadable",
            first.detail if first else detail,
            first.count + 1 if first else 1,
            first.sample if first else message[:MAX_SAMPLE],
        )

    def _reading(self, fields: dict[str, Any]) -> tuple[str, object]:
        tag = fields.get(self._payload.tag_field)
        if type(tag) not in (str, int):
            raise _Skip(f'no name in "{self._payload.tag_field}". Check source.payload.tag_field')
        if self._payload.value_field not in fields:
            raise _Skip(f'no "{self._payload.value_field}". Check source.payload.value_field')
        return str(tag), fields[self._payload.value_field]

    def _instant(self, stamp: object, not_after: int) -> int:
        if stamp is None:
            raise _Skip(f'no "{self._payload.time_field}". Check source.payload.time_field')
        try:
            if isinstance(stamp, str):
                time = self._from_text(stamp.strip(), not_after)
            elif isinstance(stamp, int | float) and not isinstance(stamp, bool):
                time = from_epoch(stamp)
            else:
                time = -1
        except (ValueError, OverflowError):
            time = -1
        if not 0 <= time < LATEST:
            raise _Skip("the time is not ISO 8601 or an epoch number between 1970 and 2200")
        return time

    def _from_text(self, stamp: str, not_after: int) -> int:
        if stamp.replace(".", "", 1).isdigit():
            return from_epoch(int(stamp) if stamp.isdigit() else float(stamp))
        moment = datetime.fromisoformat(stamp)
        if moment.tzinfo:
            return from_datetime(moment)
        first, second = from_local(moment, self._config.files.timezone)
        near = not_after - CLOCK_ALLOWANCE if self._previous is None else self._previous
        return second if second > first and abs(second - near) <= abs(first - near) else first


class _Batch:
    """Gathers values in flat lists, so that a message costs no array of its own."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tags: dict[str, int] = {}
        self._indices: dict[str, int] = {}  # by the name as written; -1 if it is no tag
        self._layout: tuple[list[str], list[int]] = [], []
        self._times: list[int] = []
        self._counts: list[int] = []
        self._tag: list[int] = []
        self._values: list[Any] = []

    def add_row(self, time: int, fields: dict[str, Any]) -> None:
        names = list(fields)
        if names != self._layout[0]:
            self._layout = names, [self._index(name) for name in names]
        indices, values = self._layout[1], list(fields.values())
        if not _FLOATS.issuperset(map(type, values)):
            nested = any(isinstance(value, dict | list) for value in values)
            values = [_number(value) for value in values]
            if nested and all(math.isnan(value) for value in values):
                raise _Skip("the values are nested. Send one flat object a row")
        if names and max(indices) < 0 and not self._config.tags:
            raise _Skip("no field is a tag. Check source.payload and files.ignore_columns")
        if len(names) <= 3 and "tag" in fields and type(fields["tag"]) is str and "value" in fields:
            raise _Skip("this is one reading, not a row. Set source.payload to reading")
        self._times.append(time)
        self._counts.append(len(indices))
        self._tag += indices
        self._values += values

    def add_reading(self, time: int, tag: str, value: object) -> None:
        if isinstance(value, dict | list):
            raise _Skip("the value is nested. Send a number")
        self._times.append(time)
        self._counts.append(1)
        self._tag.append(self._index(tag))
        self._values.append(value if type(value) is float else _number(value))

    def readings(self, partition: str) -> Readings:
        try:
            value = np.array(self._values, np.float64)
        except OverflowError:  # a whole number of hundreds of digits
            value = np.array([_number(value) for value in self._values])
        tag = np.array(self._tag, np.int64)
        time = np.repeat(np.array(self._times, np.int64), self._counts)
        keep = np.isfinite(value) & (tag >= 0)
        used = np.bincount(tag[keep], minlength=len(self._tags)) > 0
        tags = tuple(name for name, index in self._tags.items() if used[index])
        return Readings(partition, tags, time[keep], (np.cumsum(used) - 1)[tag[keep]], value[keep])

    def _index(self, written: str) -> int:
        if written not in self._indices:
            name = written.strip()
            # A lone surrogate is valid JSON but cannot be stored.
            valid = 0 < len(name) <= MAX_NAME and name.encode(errors="replace").decode() == name
            self._indices[written] = (
                self._tags.setdefault(name, len(self._tags))
                if valid and is_tag(name, self._config)
                else -1
            )
        return self._indices[written]


def _parse(message: bytes) -> dict[str, Any]:
    if len(message) > MAX_BYTES:
        raise _Skip(f"the message is over {MAX_BYTES:,} bytes")
    try:
        try:
            fields = msgspec.json.decode(message)
        except msgspec.DecodeError:
            fields = json.loads(message)  # slower, but takes NaN, Infinity and 1e999
    except RecursionError:
        raise _Skip("the message is nested too deeply") from None
    except ValueError:
        raise _Skip("the message is not JSON") from None
    if not isinstance(fields, dict):
        raise _Skip("the message is not a JSON object")
    return fields


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, OverflowError):
        return math.nan
    except ValueError:
        return _BOOLEANS.get(value.strip().lower(), math.nan)
