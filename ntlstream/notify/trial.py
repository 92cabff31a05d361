"""A test alert, fired and resolved with one attempt each."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.notify.channels import open_channel
from ntlstream.records import Alert
from ntlstream.store import outbox
from ntlstream.store.database import reading, transaction, writing
from ntlstream.store.outbox import Notice
from ntlstream.system.clock import now
from ntlstream.times import SECOND, format_duration


async def try_channels(
    config: Config, names: Iterable[str], report: Callable[[str], None]
) -> list[str]:
    """Returns the channels that failed."""
    channels = {name: open_channel(config, name, config.http.link()) for name in names}
    summary = "This is a test from `ntlstream notify-test`. Nothing is wrong with the plant."
    alert = Alert.of_health(config.plant, "test", now(), summary)

    async def passes(name: str) -> bool:
        channel = channels[name]
        answer = await channel.send(Notice.of(alert))
        if answer.outcome == "accepted":
            if channel.min_open_time:
                wait = format_duration(channel.min_open_time)
                report(f"{name}: fired; resolving in {wait}, once group_wait has passed")
                await asyncio.sleep(channel.min_open_time / SECOND)
            ended = replace(alert, state="resolved", ended_at=now(), resolution="recovered")
            answer = await channel.send(Notice.of(replace(ended, revision=2)))
        await channel.close()
        passed = answer.outcome == "accepted"
        report(f"{name}: fired and resolved" if passed else f"{name}: failed: {answer.cause}")
        if passed:
            await asyncio.to_thread(_end_trouble, config, name)
        return passed

    results = await asyncio.gather(*map(passes, channels))
    return [name for name, passed in zip(channels, results, strict=True) if not passed]


def _end_trouble(config: Config, name: str) -> None:
    """A repaired channel would otherwise count as failing until the next alert, maybe weeks off."""
    with suppress(UserError, OSError):  # the test needs no store
        with reading(config) as db:
            idle = name in outbox.troubles(db) and name not in outbox.waiting(db)
        if idle:
            with writing(config) as db, transaction(db):
                outbox.end_trouble(db, name)
