"""A subscription whose notifications are acknowledged only when the caller says so.

asyncua's own loop acknowledges each one whether or not it could be stored, so it is not used.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Any

from asyncua import Client, ua
from asyncua.ua.ua_binary import struct_from_binary

from ntlstream.config.schema import Config
from ntlstream.sources.opcua.connection import ANSWER_SECONDS, in_requests, plain, read
from ntlstream.sources.opcua.nodes import Variable
from ntlstream.sources.opcua.security import RefusedError
from ntlstream.sources.opcua.timeline import Reported, reported
from ntlstream.times import MILLISECOND

PUBLISH_MS = 250
KEEPALIVE_MS = 1_000
LIFETIME_MS = 120_000  # with no request to publish, as while the last of the history is read
QUEUE = 1_000  # values of one node, between two notifications
MOST_AT_ONCE = 100_000
SAMPLES_A_PERIOD = 2  # so that each row has a fresh one; more would only load the PLC

_OVERFLOW = 0x480  # in a status code: the queue was full
_GONE = (ua.StatusCodes.BadNodeIdInvalid, ua.StatusCodes.BadNodeIdUnknown)


class Subscription:
    def __init__(self, client: Client, config: Config, variables: Sequence[Variable]) -> None:
        assert config.source
        assert config.source.opcua
        self._client, self._config, self._variables = client, config, variables
        self._by_server = config.source.opcua.stamps == "server"
        self._queues: dict[int, int] = {}  # each node's size, by its place
        self._unacknowledged: list[ua.SubscriptionAcknowledgement] = []
        self._acknowledged: list[ua.SubscriptionAcknowledgement] = []
        self._id, self._next_number, self._patience = 0, 1, float(ANSWER_SECONDS)
        self.refused: dict[str, str] = {}  # by tag, the server's status
        self.lacking: set[int] = set()  # the places of those, and of nodes that have gone since
        self.overflowed = False  # whether the last `receive` lacks some changes

    async def open(self) -> None:
        request = ua.CreateSubscriptionRequest()
        request.Parameters = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=PUBLISH_MS,
            RequestedLifetimeCount=LIFETIME_MS // PUBLISH_MS,
            RequestedMaxKeepAliveCount=KEEPALIVE_MS // PUBLISH_MS,
            PublishingEnabled=True,
        )
        if (protocol := self._client.uaclient.protocol) is None:
            raise ConnectionError
        response = struct_from_binary(
            ua.CreateSubscriptionResponse, await protocol.send_request(request)
        )
        response.ResponseHeader.ServiceResult.check()
        granted = response.Parameters
        self._id = granted.SubscriptionId
        self._patience += granted.RevisedPublishingInterval * granted.RevisedMaxKeepAliveCount / 1e3
        await self._monitor(range(len(self._variables)))

    async def could_report_more(self) -> bool:
        """Whether a lacking node has a value and is accepted now. If so, subscribe anew."""
        places = sorted(self.lacking)
        nodes = [self._variables[place].node for place in places]
        values = await read(self._client, nodes, ua.AttributeIds.Value)
        there = [at for at, value in zip(places, values, strict=True) if plain(value) is not None]
        await self._monitor(there)
        return len(self.lacking) < len(places)

    async def _monitor(self, wanted: Sequence[int]) -> None:
        for places in in_requests(wanted):
            items = [self._item(place) for place in places]
            asked = ua.CreateMonitoredItemsParameters(self._id, ua.TimestampsToReturn.Both, items)
            results = await self._client.uaclient.create_monitored_items(asked)
            for place, result in zip(places, results, strict=True):
                if result.StatusCode.is_good():
                    self._queues[place] = result.RevisedQueueSize
                    self.lacking.discard(place)
                else:
                    self.refused[self._variables[place].tag] = result.StatusCode.name
                    self.lacking.add(place)

    async def receive(self) -> list[Reported]:
        """The next changes. A keep-alive, about once a second, gives none."""
        items: list[Any] = []
        self.overflowed = False
        while await self._publish(items) and len(items) < MOST_AT_ONCE:
            pass  # one node's changes may all come before another's
        items = [each for each in items if each.ClientHandle in self._queues]
        counts = Counter(each.ClientHandle for each in items)
        # Not every server marks an overflow.
        self.overflowed |= any(count == self._queues[at] >= QUEUE for at, count in counts.items())
        codes = {each.Value.StatusCode.value for each in items if each.Value.StatusCode}
        self.overflowed |= any(code & _OVERFLOW == _OVERFLOW for code in codes)
        if self.lacking or not codes.isdisjoint(_GONE):
            for each in items:
                gone = each.Value.StatusCode and each.Value.StatusCode.value in _GONE
                (self.lacking.add if gone else self.lacking.discard)(each.ClientHandle)
        return [
            reported(self._variables[each.ClientHandle].tag, each.Value, self._by_server)
            for each in items
        ]

    def acknowledge(self) -> None:
        """All that has been received. It goes with the next request."""
        self._acknowledged += self._unacknowledged
        self._unacknowledged = []

    async def _publish(self, items: list[Any]) -> bool:
        """Adds one notification's items, and says whether more are waiting."""
        acknowledged, self._acknowledged = self._acknowledged, []
        async with asyncio.timeout(self._patience):
            response = await self._client.uaclient.session.publish(acknowledged)
        response.ResponseHeader.ServiceResult.check()
        message = response.Parameters.NotificationMessage
        if not message.NotificationData:
            return False
        for data in message.NotificationData:
            if isinstance(data, ua.StatusChangeNotification):
                raise RefusedError(f"it ends the subscription ({data.Status.name}). Check its log")
            items += getattr(data, "MonitoredItems", None) or []
        self.overflowed |= message.SequenceNumber > self._next_number
        self._next_number = message.SequenceNumber + 1
        self._unacknowledged.append(
            ua.SubscriptionAcknowledgement(self._id, message.SequenceNumber)
        )
        return bool(response.Parameters.MoreNotifications)

    def _item(self, place: int) -> ua.MonitoredItemCreateRequest:
        variable = self._variables[place]
        interval = min(self._config.period / SAMPLES_A_PERIOD / MILLISECOND, KEEPALIVE_MS)
        how = ua.MonitoringParameters(
            ClientHandle=place,
            SamplingInterval=interval if variable.least_interval else 0,
            QueueSize=QUEUE,
            DiscardOldest=True,
        )
        if not self._config.by_exception:  # a value is then needed even if only its stamp is new
            how.Filter = ua.DataChangeFilter(ua.DataChangeTrigger.StatusValueTimestamp)
        what = ua.ReadValueId(variable.node, ua.AttributeIds.Value)
        return ua.MonitoredItemCreateRequest(what, ua.MonitoringMode.Reporting, how)
