"""Follows a server's nodes for a while, in a session of its own, and asks what they are."""

import time

from ntlstream.config.schema import Config
from ntlstream.sources.opcua.connection import connect, run
from ntlstream.sources.opcua.nodes import describe, find
from ntlstream.sources.opcua.security import RefusedError
from ntlstream.sources.opcua.subscription import Subscription
from ntlstream.sources.opcua.timeline import Reported, Timeline
from ntlstream.sources.payloads.changes import BAD, changes_message
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.sample import Listening, Sample
from ntlstream.system import clock
from ntlstream.times import MILLISECOND, SECOND
from ntlstream.wording import some


def take_sample(config: Config, listening: Listening) -> Sample:
    return run(_sample(config, listening))


async def _sample(config: Config, listening: Listening) -> Sample:
    assert config.source
    assert config.source.opcua
    async with connect(config.source.opcua) as client:
        found = await find(client, config)
        if found.problems:
            raise RefusedError(found.problems[0])
        described = await describe(client, found.variables)
        subscription = Subscription(client, config, found.variables)
        await subscription.open()
        for tag, status in subscription.refused.items():
            raise RefusedError(f"it refuses to report {tag} ({status}). Check this user's rights")
        began = time.monotonic()
        heard: set[str] = set()
        first: list[Reported] = []
        later: list[Reported] = []
        while not listening.is_over(began, enough=len(heard) == len(found.variables)):
            for value in await subscription.receive():
                (later if value.tag in heard else first).append(value)
                heard.add(value.tag)
            subscription.acknowledge()
    timeline, now = Timeline(config, []), clock.now()
    first = timeline.begin(first, later, now)
    changes = timeline.from_the_past(first, now) + timeline.as_they_happen(later, now)
    messages = [RawMessage(changes_message(changes), None, now // MILLISECOND)]
    kept = sum(each.has_history for each in found.variables)
    remarks = [f"The server has history of {kept:,} of {len(found.variables):,} nodes."]
    if bad := [tag for tag, (_, value) in timeline.newest.items() if value == BAD]:
        remarks.append(f"The status of these is not good: {some(bad)}.")
    return Sample({"opcua": messages}, [], described, remarks, least_period=SECOND)
