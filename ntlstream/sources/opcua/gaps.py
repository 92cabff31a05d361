"""Decides where reading resumes, and what the time without a connection has cost."""

from collections.abc import Sequence

from asyncua import Client, ua

from ntlstream.config.schema import Config
from ntlstream.sources.opcua.connection import plain, read
from ntlstream.sources.opcua.history import History
from ntlstream.sources.opcua.nodes import Variable
from ntlstream.sources.opcua.timeline import Reported, Timeline, stamp_of
from ntlstream.times import from_datetime

FIRST_ROWS = 400  # as `training.limits.MIN_ROWS`
SPARE = 1.25  # more history than a first model needs, as some rows will lack readings
GAP = 1.5  # periods between two values, at which a row has been missed

_STARTED = ua.NodeId(ua.ObjectIds.Server_ServerStatus_StartTime)


def reach(config: Config, first: bool, has_model: bool) -> int:
    """How far back history is read: at the first start, or after an outage."""
    assert config.source
    assert config.source.opcua
    if (asked := config.source.opcua.history) is not None:
        return asked
    if not first:
        return config.training_window
    needed = max(config.training.min_history, FIRST_ROWS * config.period)
    return 0 if has_model else int(SPARE * needed)


async def first_values(
    history: History, kept: Sequence[Variable], start: int, now: int
) -> tuple[int, list[Reported]]:
    """When history begins, from `start` on, and the values that stood then. 0 if it has none."""
    firsts = [await history.first_after(variable, start, now) for variable in kept]
    if not any(firsts):
        return 0, []
    begins = min(stamp_of(each) for each in firsts if each)
    before = [await history.last_until(variable, start) for variable in kept]
    return begins, [each for each in before if each]


async def unfilled(
    client: Client,
    history: History,
    timeline: Timeline,
    kept: Sequence[Variable],
    current: list[Reported],
    period: int,
    now: int,
) -> dict[str, int]:
    """The tags that changed unseen, each with the time from which it is known again.

    History is whole if it goes back to before the gap. But if the server has restarted, and has
    no value at all from the start of the gap, it recorded nothing while it was down.
    """
    until, variables = timeline.state.until, {each.tag: each for each in kept}
    resumes, whole = {}, set()
    for value in filter(timeline.is_news, current):
        if value.tag not in timeline.newest and timeline.newest:  # it is new in the settings
            continue
        resumes[value.tag] = value.stamp or now + timeline.state.lead
        if variable := variables.get(value.tag):
            if first := await history.first_after(variable, until, resumes[value.tag]):
                resumes[value.tag] = stamp_of(first)
            if await history.last_until(variable, until):
                whole.add(value.tag)
    late = {tag: at for tag, at in resumes.items() if at - until > GAP * period}
    if whole and len(late) == len(resumes):
        started = plain((await read(client, [_STARTED], ua.AttributeIds.Value))[0])
        if started and from_datetime(started) > until - timeline.state.lead:
            return late
    return {tag: at for tag, at in late.items() if tag not in whole - history.refused}
