"""Reads nodes' raw history, a page at a time, and joins it in order of time.

Servers differ: some include the bounds, some stop after one page if a number of values is asked
for, and most have only a few continuation points. So each page is a request of its own that starts
after the last stamp, and whatever is outside the span is dropped here.
"""

from bisect import bisect_right
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from asyncua import Client, ua

from ntlstream.sources.opcua.nodes import Variable
from ntlstream.sources.opcua.timeline import UNSET_BEFORE, Reported, reported, stamp_of
from ntlstream.times import to_datetime

VALUES_AT_ONCE = 100_000  # in memory, of all nodes together
LEAST_PAGE, MOST_PAGE = 100, 1_000

_Codes = ua.StatusCodes
_NO_VALUE = (_Codes.BadBoundNotFound, _Codes.BadBoundNotSupported, _Codes.BadNoData)
# These are the connection's trouble, and say nothing of whether there is history.
_PASSING = ("BadSession", "BadSecure", "BadConnection", "BadTimeout", "BadShutdown", "BadServer")


@dataclass
class _Cursor:
    variable: Variable
    after: int
    end: int
    waiting: list[Reported] = field(default_factory=list)


class History:
    def __init__(self, client: Client, by_server: bool) -> None:
        self._client, self._by_server = client, by_server
        self.refused: set[str] = set()  # tags for which a request has failed

    async def last_until(self, variable: Variable, time: int) -> Reported | None:
        """The value that it had then."""
        values, _ = await self._page(variable, time, UNSET_BEFORE, 2)
        return max((each for each in values if stamp_of(each) <= time), key=stamp_of, default=None)

    async def first_after(self, variable: Variable, time: int, end: int) -> Reported | None:
        values, _ = await self._page(variable, time, max(end, time) + 1, 3)
        return next((each for each in values if stamp_of(each) > time), None)

    async def between(
        self, spans: Sequence[tuple[Variable, int, int]], besides: list[Reported]
    ) -> AsyncIterator[list[Reported]]:
        """Each variable's values after one instant and before another, merged with `besides`."""
        cursors = [_Cursor(*span) for span in spans]
        size = min(max(VALUES_AT_ONCE // max(len(cursors), 1), LEAST_PAGE), MOST_PAGE)
        queues = [each.waiting for each in cursors] + [sorted(besides, key=stamp_of)]
        while any(queues) or any(each.after < each.end for each in cursors):
            for cursor in cursors:
                if cursor.after < cursor.end and len(cursor.waiting) <= size // 2:
                    await self._refill(cursor, size)
            reached = min((each.after for each in cursors if each.after < each.end), default=2**63)
            values: list[Reported] = []
            for queue in queues:
                count = bisect_right(queue, reached, key=stamp_of)
                values += queue[:count]
                del queue[:count]
            yield sorted(values, key=stamp_of)

    async def _refill(self, cursor: _Cursor, size: int) -> None:
        page, more = await self._page(cursor.variable, cursor.after, cursor.end, size)
        values = [each for each in page if cursor.after < stamp_of(each) < cursor.end]
        cursor.waiting += sorted(values, key=stamp_of)
        cursor.after = stamp_of(cursor.waiting[-1]) if values and more else cursor.end

    async def _page(
        self, variable: Variable, start: int, end: int, size: int
    ) -> tuple[list[Reported], bool]:
        """Also says whether there may be more. It reads backwards if `end` is before `start`."""
        span = ua.ReadRawModifiedDetails(False, to_datetime(start), to_datetime(end), size, False)
        node = ua.HistoryReadValueId(variable.node)
        asked = ua.HistoryReadParameters(span, ua.TimestampsToReturn.Source, False, [node])
        if self._by_server:
            asked.TimestampsToReturn = ua.TimestampsToReturn.Server
        data: list[ua.DataValue] = []
        try:
            while True:  # a server that is short of time gives a short page, or an empty one
                (result,) = await self._client.uaclient.history_read(asked)
                if result.StatusCode.value not in _NO_VALUE:
                    result.StatusCode.check()
                data += getattr(result.HistoryData, "DataValues", None) or []
                node.ContinuationPoint = result.ContinuationPoint
                if len(data) >= size or not node.ContinuationPoint:
                    break
            if node.ContinuationPoint:
                asked.ReleaseContinuationPoints = True
                await self._client.uaclient.history_read(asked)
        except ua.UaStatusCodeError as error:
            if ua.StatusCode(error.code).name.startswith(_PASSING):
                raise
            self.refused.add(variable.tag)
        real = (
            each for each in data if not each.StatusCode or each.StatusCode.value not in _NO_VALUE
        )
        values = (reported(variable.tag, each, self._by_server) for each in real)
        return [each for each in values if each.stamp], len(data) >= size
