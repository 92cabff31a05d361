"""Keeps two MQTT topics that bring the same name from being mixed into one tag.

1. A topic that brings a name only after another has stopped is a publisher that has moved, and
   carries on the tag. So does one that restates the other's readings.
2. Topics that bring a name over the same span of time are different devices. The one that came
   first owns the name from then on, even while it is silent, and all others are refused.
3. That ends when the owner has sent it unopposed for a day, or the subscribed topics are changed.

The owners are kept on disk, so a restart does not hand a tag to another device.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from paho.mqtt.client import topic_matches_sub

from ntlstream.config.inputs import KEY, SourceSettings
from ntlstream.config.schema import Config
from ntlstream.sources.payloads.cache import DiskCache
from ntlstream.stream.columns import MAX_TAGS
from ntlstream.times import DAY

TOPICS_KEPT = 8  # of a name: the first half, and the newest
UNOPPOSED = DAY


@dataclass(slots=True)
class _Span:
    first: int
    last: int
    value: Any  # at `last`


def topic_owners(config: Config) -> "TopicOwners | None":
    """None where topics say nothing of devices, or are in the names anyway."""
    source = config.source
    if not (source and source.mqtt) or source.payload.format == "sparkplug":
        return None
    if source.payload.names == _names_with_topic(source):
        return None
    cache = DiskCache(config.state_dir / source.payload.format, read_only=False)
    return TopicOwners(cache, source.mqtt.topics, remedy(source))


def remedy(source: SourceSettings) -> str:
    return (
        f"Set source.payload.names: {_names_with_topic(source)}, narrow source.mqtt.topics, or "
        "leave the name out with files.ignore_columns"
    )


def _names_with_topic(source: SourceSettings) -> str:
    payload = source.payload
    return "full" if payload.format == "value" or payload.tag_field == KEY else "topic"


class TopicOwners:
    def __init__(self, cache: DiskCache, subscribed: list[str], remedy: str) -> None:
        self._cache, self._subscribed, self._remedy = cache, subscribed, remedy
        self._entry = json.dumps(["owners", *sorted(subscribed)])
        self._owners: dict[str, str] = json.loads(cache.load(self._entry) or b"{}")
        self._opposed_at: dict[str, int] = {}  # by the owner's stamps
        self._spans: dict[str, dict[str, _Span]] = {}  # by name and topic, in order of coming
        self._changed = False

    def refused(
        self,
        key: bytes | None,
        time: int,
        values: dict[str, Any],
        is_reading: Callable[[str, Any], bool],
    ) -> dict[str, str]:
        """Notes one topic's values. Returns the names that are another's, each with that topic."""
        topic, refused = _topic(key), {}
        for name, value in values.items():
            spans = self._spans.get(name)
            if spans and len(spans) == 1 and (own := spans.get(topic)):
                if time >= own.last and value is not None:
                    own.last, own.value = time, value
            elif name in self._owners:
                if not self._is_owner(name, topic, time):
                    refused[name] = self._owners[name]
            elif is_reading(name, value) and (other := self._rival(name, topic, time, value)):
                refused[name] = other
        return refused

    def is_alone(self, key: bytes | None, names: Iterable[str]) -> bool:
        """Whether no other topic has brought any of these names."""
        only = {_topic(key)}
        return not any(
            name in self._owners or self._spans.get(name, {}).keys() - only for name in names
        )

    def in_words(self, key: bytes | None, name: str, owner: str) -> str:
        return (
            f'the topics {owner[:200]} and {_topic(key)[:200]} both bring "{name}", and only the '
            f"first is read, as their values would be mixed. {self._remedy}"
        )

    def save(self) -> None:
        if self._changed:
            self._cache.save(self._entry, json.dumps(self._owners).encode())
            self._changed = False

    def _is_owner(self, name: str, topic: str, time: int) -> bool:
        if topic != self._owners[name]:
            self._opposed_at.pop(name, None)
            return False
        if time - self._opposed_at.setdefault(name, time) > UNOPPOSED:
            del self._owners[name], self._opposed_at[name]
            self._changed = True
        return True

    def _is_subscribed(self, topic: str) -> bool:
        return any(topic_matches_sub(each, topic) for each in self._subscribed)

    def _rival(self, name: str, topic: str, time: int, value: Any) -> str | None:
        """The earlier topic whose readings this one would be mixed with, if any."""
        if name not in self._spans and len(self._spans) + len(self._owners) >= 2 * MAX_TAGS:
            return None
        spans = self._spans.setdefault(name, {})
        if topic not in spans and len(spans) >= TOPICS_KEPT:
            del spans[list(spans)[TOPICS_KEPT // 2]]
        own = spans.setdefault(topic, _Span(time, time, value))
        if time >= own.last:
            own.last, own.value = time, value
        agreeing = [each for each in spans.values() if (each.last, each.value) == (time, value)]
        for each in agreeing[1:]:
            each.first = time + 1
        for other, earlier in spans.items():
            if earlier is own:
                break
            if own.first < earlier.last and earlier.first <= time:
                # The broker may still have had a queue of a topic that is no longer wanted.
                if owner := next(filter(self._is_subscribed, (other, topic)), None):
                    self._owners[name], self._changed = owner, True
                    del self._spans[name]
                return None if owner == topic else other
            if earlier.last == time and earlier.value != value:  # a move may fall within one stamp
                return other
        return None


def _topic(key: bytes | None) -> str:
    return (key or b"").decode(errors="replace")
