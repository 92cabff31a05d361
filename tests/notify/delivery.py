"""Dispatchers on a real store, for the tests of delivery."""

import asyncio
from contextlib import asynccontextmanager

from ntlstream.config.load import config_from
from ntlstream.notify.channels import open_channel
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.store import outbox
from ntlstream.store.database import reading
from tests.clocks import HastyClock
from tests.receiver import wait_until
from tests.stored import commit, made_up_step

CONSOLE = "http://127.0.0.1:8642"
HOSTILE = "<script>alert(1)</script> <!channel> @everyone [x](y) {{DATE(1)}} =1+1\r\nBcc: a@b"


def plant(folder, channels, **more):
    """A channel is its settings, or a receiver for a webhook."""
    channels = {
        name: each if isinstance(each, dict) else {"type": "webhook", "url": each.url}
        for name, each in channels.items()
    }
    settings = {"plant": "intake", "period": "1s", "channels": channels, **more}
    return config_from(settings, "plant.yaml", folder)


def queue(config, *notices, channels=None):
    channels = config.channels if channels is None else channels
    commit(config, made_up_step(notices=notices), channels=channels)


def waiting(config):
    with reading(config) as db:
        return outbox.waiting(db)


def start(config, name="ops", clock=None):
    sender = Dispatcher(config, name, open_channel(config, name, CONSOLE), clock or HastyClock())
    return sender, asyncio.create_task(sender.run())


async def until(condition, what):
    return await asyncio.to_thread(wait_until, condition, what, 60)


@asynccontextmanager
async def dispatching(config, name="ops", clock=None):
    sender, running = start(config, name, clock)
    try:
        yield sender
    finally:
        sender.close()
        await running


async def deliver(config, *names, clock=None):
    """Starts, sends all that is due, and stops."""
    for name in names or config.channels:
        async with dispatching(config, name, clock):
            await until(lambda name=name: name not in waiting(config), "an empty outbox")
