"""Follows an OPC UA server's nodes, and acknowledges each notification once it is in the inbox.

Each connection goes through the same steps:

1. Find the nodes, and read their current values.
2. For those that have changed, read history up to those values. What it lacks is a loss, and the
   tag is missing for that time. Repeat until the present is near.
3. Subscribe, and do so once more up to the subscription's first values.
4. Store changes as they come, and keep-alives while there are none.
"""

import asyncio
import time
from collections.abc import Sequence

import structlog
from asyncua import Client, ua

from ntlstream.errors import UserError
from ntlstream.sources.inbox.log import Entry
from ntlstream.sources.inbox.receiver import Receiver, span_in_words
from ntlstream.sources.opcua import gaps
from ntlstream.sources.opcua.connection import connect, read, run
from ntlstream.sources.opcua.history import History
from ntlstream.sources.opcua.nodes import Found, Variable, find
from ntlstream.sources.opcua.security import RefusedError
from ntlstream.sources.opcua.subscription import Subscription
from ntlstream.sources.opcua.timeline import Reported, Timeline, reported, stamp_of
from ntlstream.sources.payloads.changes import Change, changes_message, keep_alive_message
from ntlstream.system import clock
from ntlstream.system.backoff import Backoff
from ntlstream.wording import some

NEAR_SECONDS = 5.0  # a round of history that takes no longer has come near the present
HISTORY_LAG_SECONDS = 0.5  # a server records a value a little after it has it
FIRST_VALUES_SECONDS = 5.0
FIRST_CHANGE_SECONDS = 20.0  # with none by then, the plant's clock is taken to be this machine's
FIRST_SEARCH_SECONDS, LONGEST_SEARCH_SECONDS = 10.0, 900.0  # for nodes that have gone
CHANGES_A_MESSAGE = 5_000

log = structlog.get_logger()


class OpcUaReceiver(Receiver):
    def receive(self) -> None:
        run(self._until_stopped())

    def can_fetch_again(self) -> bool:
        return Timeline(self.config, self.inbox.notes()).state.has_history

    async def _until_stopped(self) -> None:
        task = asyncio.create_task(self._connect())
        loop = asyncio.get_running_loop()

        def stop() -> None:
            loop.remove_reader(self.stop_signal)
            task.cancel()

        loop.add_reader(self.stop_signal, stop)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        elif not self.stopping.is_set():  # asyncua cancels what waits on a socket that it closes
            raise UserError("The OPC UA server has closed the connection. Check its log.")

    async def _connect(self) -> None:
        assert self.config.source
        assert self.config.source.opcua
        async with connect(self.config.source.opcua) as client:
            found = await find(client, self.config)
            # Once it has run, a node that is gone must not stop the watch on the others.
            if found.problems and (self.must_connect or not found.variables):
                raise RefusedError(found.problems[0])
            for problem in found.problems:
                log.error("some nodes are not read", cause=problem)
            await _Session(self, client, found).run()


class _Session:
    def __init__(self, receiver: Receiver, client: Client, found: Found) -> None:
        self._receiver, self._client, self._found = receiver, client, found
        self._config, self._variables = receiver.config, found.variables
        assert self._config.source
        assert self._config.source.opcua
        self._by_server = self._config.source.opcua.stamps == "server"
        self._timeline = Timeline(
            self._config, receiver.inbox.notes(), receiver.stored.newest_tick or 0
        )
        self._history = History(client, self._by_server)
        self._subscription = Subscription(client, self._config, self._variables)
        state, stored = self._timeline.state, receiver.stored
        self._reach = gaps.reach(self._config, not state.until, bool(stored.active_tags()))
        self._kept = [each for each in self._variables if each.has_history and self._reach]
        state.has_history = len(self._kept) == len(self._variables)

    async def run(self) -> None:
        """Returns if it is to connect again."""
        timeline = self._timeline
        self._receiver.connected()
        if with_history := bool(self._kept):
            await self._read_history()
        await self._subscription.open()
        refused = self._subscription.refused
        if len(refused) == len(self._variables):
            raise RefusedError(f"it refuses to report its nodes ({min(refused.values())})")
        if refused:
            log.error(
                "the server refuses to report some nodes", nodes=dict([*refused.items()][:10])
            )
        tags = {each.tag for each in self._variables} - refused.keys()
        log.info("subscribed", tags=len(tags), with_history=len(self._kept))
        first, later = await self._first_values(tags)
        if not timeline.state.until:
            first, later = await self._start_afresh(first, later)
        elif not with_history:
            await self._note_gap(first)
        gone = timeline.newest.keys() - tags
        self._store(timeline.end(gone))
        undated = await self._catch_up(first, later)
        self._store(timeline.as_they_happen(undated, clock.now()))
        await self._follow(searching=bool(gone or self._found.problems))

    async def _current(self) -> list[Reported]:
        nodes = [each.node for each in self._variables]
        values = await read(self._client, nodes, ua.AttributeIds.Value)
        pairs = zip(self._variables, values, strict=True)
        return [reported(each.tag, value, self._by_server) for each, value in pairs]

    async def _read_history(self) -> None:
        state, now, current = self._timeline.state, clock.now(), await self._current()
        earliest = now + state.lead - self._reach
        if state.until >= earliest:
            await self._note_gap(current)
        else:
            begins, standing = await gaps.first_values(self._history, self._kept, earliest, now)
            if state.until:
                span = span_in_words(self._config, state.until, begins or now)
                loss = f"the OPC UA server's history {span} is too old to be read"
                self._store(self._timeline.end(list(self._timeline.newest)), loss)
            if not begins:
                return
            self._store(self._timeline.begin_history(begins, standing))
        log.info("reading history", span=span_in_words(self._config, state.until, now))
        while True:
            began = time.monotonic()
            await self._catch_up(current)
            if time.monotonic() - began < NEAR_SECONDS:
                return
            current = await self._current()

    async def _note_gap(self, current: list[Reported]) -> None:
        timeline, period = self._timeline, self._config.period
        lacking = await gaps.unfilled(
            self._client, self._history, timeline, self._kept, current, period, clock.now()
        )
        if lacking:
            span = span_in_words(self._config, timeline.state.until, max(lacking.values()))
            loss = f"the OPC UA server has no history of {some(sorted(lacking))} {span}"
            self._store(timeline.end(lacking), loss)

    async def _first_values(self, tags: set[str]) -> tuple[list[Reported], list[Reported]]:
        """Each node's first value, and the changes that have come meanwhile."""
        first: dict[str, Reported] = {}
        later, deadline = [], time.monotonic() + FIRST_VALUES_SECONDS
        while len(first) < len(tags) and time.monotonic() < deadline:
            for value in await self._subscription.receive():
                if first.setdefault(value.tag, value) is not value:
                    later.append(value)
        return list(first.values()), later

    async def _start_afresh(
        self, first: list[Reported], later: list[Reported]
    ) -> tuple[list[Reported], list[Reported]]:
        """Starts the record. Only a change shows what time it is by the plant's stamps."""
        deadline = time.monotonic() + FIRST_CHANGE_SECONDS
        while not later and time.monotonic() < deadline:
            later = await self._subscription.receive()
            self._receiver.current_at = time.monotonic()
        return self._timeline.begin(first, later, clock.now()), later

    async def _catch_up(
        self, current: list[Reported], later: Sequence[Reported] = ()
    ) -> list[Reported]:
        """Stores history up to the `current` values, and the `later` ones, in order of time.

        Returns those that have no new stamp, and so no place in that order.
        """
        timeline, history = self._timeline, self._history
        dated: list[Reported] = []
        undated: list[Reported] = []
        for value in (*current, *later):
            (dated if value.stamp and timeline.is_news(value) else undated).append(value)
        news = {each.tag: each for each in reversed(dated)}
        spans = [
            (each, timeline.known_until(each.tag), stamp_of(news[each.tag]))
            for each in self._kept
            if each.tag in news and each.tag not in history.refused
        ]
        refused = set(history.refused)
        await asyncio.sleep(HISTORY_LAG_SECONDS if spans else 0)
        async for values in history.between(spans, dated):
            self._store(timeline.from_the_past(values, clock.now()))
        if failed := sorted(history.refused - refused):
            self._store([], f"the OPC UA server refused some history of {some(failed)}")
        return undated

    async def _follow(self, searching: bool) -> None:
        subscription, timeline = self._subscription, self._timeline
        searches = Backoff(FIRST_SEARCH_SECONDS, LONGEST_SEARCH_SECONDS)
        searches.failed()
        while True:
            subscription.acknowledge()
            self._receiver.current_at = time.monotonic()
            self._receiver.tend()
            values, losses = await subscription.receive(), []
            if subscription.overflowed and timeline.state.has_history:
                return
            if subscription.overflowed:
                losses.append("the OPC UA server's queue overflowed. Check its load and this one's")
            self._store(timeline.as_they_happen(values, now := clock.now()), *losses)
            if times := timeline.keep_alives(now):
                self._append(list(map(keep_alive_message, times)), [])
            # A server may still be loading its nodes, make one anew, or get room for more.
            if (searching or subscription.lacking) and searches.ready:
                searches.failed()
                if await subscription.could_report_more():
                    return
                if _differ((await find(self._client, self._config)).variables, self._variables):
                    return

    def _store(self, changes: list[Change], *losses: str) -> None:
        if changes or losses:
            changes.sort(key=lambda each: each.time)
            starts = range(0, len(changes), CHANGES_A_MESSAGE)
            parts = [changes[start : start + CHANGES_A_MESSAGE] for start in starts]
            self._append([changes_message(part) for part in parts], list(losses))

    def _append(self, messages: list[bytes], losses: list[str]) -> None:
        entry = Entry([(each, None, None) for each in messages], losses, self._timeline.take_note())
        self._receiver.inbox.append(entry, self._timeline.summary)
        self._receiver.tend()


def _differ(one: Sequence[Variable], other: Sequence[Variable]) -> bool:
    return {each.node for each in one} != {each.node for each in other}
