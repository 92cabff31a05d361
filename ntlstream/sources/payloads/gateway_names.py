"""Names the tags of gateways that say who sent a value: Telegraf, OPC Publisher and PLC4X.

1. A tag's name holds its series, such as a measurement or a writer, since many share field names.
2. It leaves out the host, which changes whenever a collector is moved or its container is made
   anew. A new host carries on the tags of the host before it.
3. Hosts that send one field over the same span of time are measuring different things. The one
   that came later then has its host in that name for good, and so has every host after it.
4. A name that the plant already uses comes first, with the host or without the series.

The names are kept on disk, so a restart changes none.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ntlstream.sources.names import MAX_NAME, folded
from ntlstream.sources.payloads.cache import DiskCache
from ntlstream.sources.payloads.message import Prefixes
from ntlstream.stream.columns import MAX_TAGS

HOSTS_KEPT = 8  # of a series; beyond these, hosts whose tags another carries on are forgotten
MAX_NAMES = 2 * HOSTS_KEPT * MAX_TAGS  # a flood of names beyond this is not remembered

_ENTRY = "names"
_Stored = dict[str, dict[str, dict[str, str]]]  # tags by series, host and field


@dataclass
class _Host:
    """What one host sends of one series, by field. Only `tags` outlives the process."""

    tags: dict[str, str] = field(default_factory=dict)
    first: dict[str, int] = field(default_factory=dict)
    last: dict[str, tuple[int, dict[str, Any]]] = field(default_factory=dict)  # with its values


class GatewayNames:
    def __init__(self, cache: DiskCache, names_in_use: Collection[str]) -> None:
        self._cache = cache
        self._in_use = {folded(name) for name in names_in_use}
        stored: _Stored = json.loads(cache.load(_ENTRY) or b"{}")  # msgspec refuses lone surrogates
        # A series' hosts are in the order in which they came.
        self._series = {
            series: {host: _Host(tags) for host, tags in hosts.items()}
            for series, hosts in stored.items()
        }
        given = [tag for hosts in stored.values() for own in hosts.values() for tag in own.values()]
        self._given, self._count = set(given), len(given)
        self._changed = False

    def named(self, prefixes: Prefixes, time: int, values: dict[str, Any]) -> dict[str, Any]:
        """The values under their tags' names."""
        hosts = self._series.get(prefixes.series, {})
        own = hosts.get(prefixes.host)
        if not own or not values.keys() <= own.first.keys():
            values = {name: value for name, value in values.items() if len(name) <= MAX_NAME}
            new = [name for name in values if not own or name not in own.first]
            if not values or self._count + len(new) > MAX_NAMES:
                return {prefixes.with_host + name: value for name, value in values.items()}
            hosts = self._series.setdefault(prefixes.series, hosts)
            own = own or self._add_host(hosts, prefixes.host)
            for name in new:
                self._give(own, name, self._choose(prefixes, name, own, hosts.values()))
                own.first[name] = time
        last = time, values
        for name in values:
            own.last[name] = last
        for earlier in hosts.values():
            if earlier is own:
                break
            for name in values.keys() & earlier.last.keys():
                if earlier.tags[name] == own.tags[name] and _clash(earlier, own, name):
                    self._give(own, name, prefixes.with_host + name)
        return {own.tags[name]: value for name, value in values.items()}

    def save(self) -> None:
        if self._changed:
            stored = {
                series: {host: own.tags for host, own in hosts.items()}
                for series, hosts in self._series.items()
            }
            self._cache.save(_ENTRY, json.dumps(stored).encode())
            self._changed = False

    def _choose(self, prefixes: Prefixes, name: str, own: _Host, hosts: Collection[_Host]) -> str:
        with_host, plain = prefixes.with_host + name, prefixes.series + name
        kept = own.tags.get(name)
        if with_host != plain and folded(with_host) in self._in_use:
            return with_host
        if kept and folded(kept) in self._in_use:
            return kept
        for tag in (plain, name) if prefixes.optional_series else (plain,):
            if folded(tag) in self._in_use and tag not in self._given:
                return tag
        if kept:
            return kept
        earlier = {host.tags[name] for host in hosts if name in host.tags}
        return with_host if len(earlier) > 1 else next(iter(earlier), plain)

    def _give(self, own: _Host, name: str, tag: str) -> None:
        if own.tags.get(name) != tag:
            self._count += name not in own.tags
            own.tags[name], self._changed = tag, True
            self._given.add(tag)

    def _add_host(self, hosts: dict[str, _Host], host: str) -> _Host:
        if len(hosts) >= HOSTS_KEPT:
            newest = next(reversed(hosts.values()))
            for name, old in list(hosts.items())[:-1]:
                if old.tags.items() <= newest.tags.items():
                    self._count -= len(hosts.pop(name).tags)
        return hosts.setdefault(host, _Host())


def _clash(earlier: _Host, later: _Host, name: str) -> bool:
    """Whether the two have sent the field over the same span of time."""
    (end, last_values), (now, values) = earlier.last[name], later.last[name]
    start = later.first[name]
    if start == now == end and values[name] == last_values[name]:
        later.first[name] += 1  # a new host restates the last change, under that change's stamp
        return False
    return start <= end and earlier.first[name] <= now
