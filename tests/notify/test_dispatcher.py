import asyncio
from dataclasses import replace

import pytest
from pydantic import SecretStr
from structlog.testing import capture_logs

from ntlstream.errors import UserError
from ntlstream.notify import dispatcher
from ntlstream.notify.dispatcher import Dispatcher
from ntlstream.notify.webhook import WebhookChannel
from ntlstream.store import outbox
from ntlstream.store.database import reading, transaction, writing
from tests.receiver import SECRET, wait_until
from tests.stored import commit, firing, made_up_step, resolved

ONE, TWO = firing("one"), firing("two")


@pytest.fixture(autouse=True)
def _short_delays(monkeypatch):
    monkeypatch.setattr(dispatcher, "FIRST_DELAY", 0.01)


def queue(config, *notices, channels=("ops",)):
    commit(config, made_up_step(notices=notices), channels=channels)


def restart_with(config, *channels):
    with writing(config) as db, transaction(db):
        outbox.catch_up(db, channels)


def waiting(config):
    with reading(config) as db:
        return outbox.waiting(db)


def start(config, receiver, name="ops"):
    sender = Dispatcher(config, name, WebhookChannel(SecretStr(receiver.url)))
    return sender, asyncio.create_task(sender.run())


async def deliver(config, receiver, name="ops"):
    sender, running = start(config, receiver, name)
    await asyncio.to_thread(wait_until, lambda: name not in waiting(config), "an empty outbox", 20)
    sender.close()
    await running


async def test_retries_keep_the_order_and_the_key_and_the_address_stays_secret(intake, receiver):
    queue(intake, ONE, resolved(ONE), TWO)
    receiver.script = [(503, {}), (500, {}), (200, {}), (429, {})]
    with capture_logs() as logs:
        await deliver(intake, receiver)
    attempts = [body["delivery_key"] for _, _, body in receiver.requests]
    assert attempts == ["one-1"] * 3 + ["one-2"] * 2 + ["two-1"]
    assert [log["cause"] for log in logs if "cause" in log] == ["HTTP 503", "HTTP 500", "HTTP 429"]
    assert SECRET not in str(logs)


async def test_the_delay_doubles_to_a_limit_and_honours_retry_after(intake, receiver, monkeypatch):
    waits = []

    async def pause(_, seconds):
        waits.append(seconds)
        return True

    monkeypatch.setattr(dispatcher, "FIRST_DELAY", 8)
    monkeypatch.setattr(Dispatcher, "_pause", pause)
    queue(intake, ONE)
    receiver.script = [(503, {})] * 4 + [(429, {"Retry-After": n}) for n in ("120", "9" * 400)]
    await deliver(intake, receiver)
    assert waits == [8, 16, 30, 30, 120, 3600]


async def test_a_notice_is_recorded_only_after_it_is_accepted(intake, receiver):
    queue(intake, ONE)
    receiver.answering.clear()
    _, running = start(intake, receiver)
    await asyncio.to_thread(wait_until, lambda: receiver.requests, "the first attempt")
    running.cancel()
    assert waiting(intake) == {"ops": 1}

    receiver.answering.set()
    await deliver(intake, receiver)
    await deliver(intake, receiver)
    assert [body["delivery_key"] for _, _, body in receiver.requests] == ["one-1", "one-1"]


async def test_a_full_disk_does_not_page_twice(intake, receiver, monkeypatch):
    failures, settle = [UserError("disk full")] * 3, outbox.settle

    def settle_at_last(*arguments):
        if failures:
            raise failures.pop()
        settle(*arguments)

    monkeypatch.setattr(outbox, "settle", settle_at_last)
    queue(intake, ONE)
    await deliver(intake, receiver)
    assert receiver.keys == ["one-1"]


async def test_a_hung_channel_delays_no_other(intake, receiver, new_receiver):
    hung = new_receiver()
    hung.answering.clear()
    queue(intake, ONE, TWO, channels=["hung", "ops"])
    _, running = start(intake, hung, "hung")
    await asyncio.to_thread(wait_until, lambda: hung.requests, "the hung attempt")
    await deliver(intake, receiver)
    assert receiver.keys == ["one-1", "two-1"]
    assert len(hung.requests) == 1
    running.cancel()


async def test_closing_does_not_wait_out_a_retry(intake, receiver):
    queue(intake, ONE)
    receiver.script = [(429, {"Retry-After": "3000"})]
    sender, running = start(intake, receiver)
    sender.close()
    await asyncio.wait_for(running, 60)
    assert waiting(intake) == {"ops": 1}


async def test_no_resolution_follows_an_alert_that_the_channel_refused(intake, receiver):
    queue(intake, ONE, resolved(ONE), TWO, resolved(TWO))
    receiver.script = [(400, {})]
    await deliver(intake, receiver)
    assert receiver.keys == ["two-1", "two-2"]
    assert len(receiver.requests) == 3


async def test_a_new_channel_hears_of_open_alerts_only(intake, receiver, new_receiver):
    queue(intake, ONE, resolved(ONE), TWO)
    await deliver(intake, receiver)
    restart_with(intake, "ops", "new")
    queue(intake, resolved(TWO), channels=["ops", "new"])
    new = new_receiver()
    await deliver(intake, new, "new")
    await deliver(intake, receiver)
    assert new.keys == ["two-1", "two-2"]
    assert receiver.keys == ["one-1", "one-2", "two-1", "two-2"]


async def test_a_mended_channel_gets_the_open_alert_that_it_refused(intake, receiver):
    queue(intake, ONE)
    receiver.script = [(404, {})]
    await deliver(intake, receiver)
    restart_with(intake, "ops")
    await deliver(intake, receiver)
    assert receiver.keys == ["one-1"]


async def test_a_channel_that_returns_gets_the_end_of_what_it_was_told(intake, receiver):
    queue(intake, ONE)
    await deliver(intake, receiver)
    worse = replace(ONE, revision=2)
    queue(intake, worse, resolved(worse), TWO, resolved(TWO), channels=[])
    restart_with(intake, "ops")
    await deliver(intake, receiver)
    assert receiver.keys == ["one-1", "one-2", "one-3"]
