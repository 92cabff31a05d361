import asyncio
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from ntlstream.errors import UserError
from ntlstream.notify.channels.webhook import Webhook
from ntlstream.store import outbox
from ntlstream.system.clock import SYSTEM_CLOCK
from tests.clocks import HastyClock
from tests.notify.delivery import deliver, plant, queue, start, waiting
from tests.receiver import SECRET, wait_until
from tests.stored import firing, resolved

ONE, TWO = firing("one"), firing("two")


@pytest.fixture
def intake(tmp_path, receiver):
    return plant(tmp_path, {"ops": receiver})


async def test_retries_keep_the_order_and_the_key_and_the_address_stays_secret(intake, receiver):
    queue(intake, ONE, resolved(ONE), TWO)
    receiver.script = [(503, {}), (500, {}), (200, {}), (429, {})]
    with capture_logs() as logs:
        await deliver(intake)
    attempts = [body["delivery_key"] for _, _, body in receiver.requests]
    assert attempts == ["one-1"] * 3 + ["one-2"] * 2 + ["two-1"]
    assert [log["cause"] for log in logs if "cause" in log] == ["HTTP 503", "HTTP 500", "HTTP 429"]
    assert SECRET not in str(logs)


async def test_the_delay_doubles_to_a_limit_and_honours_retry_after(intake, receiver):
    queue(intake, ONE)
    receiver.script = [(503, {})] * 7 + [(429, {"Retry-After": n}) for n in ("120", "9" * 400)]
    await deliver(intake, clock=(clock := HastyClock()))
    assert clock.waits[:9] == [1, 2, 4, 8, 16, 30, 30, 120, 3600]


async def test_a_notice_is_recorded_only_after_it_is_accepted(intake, receiver):
    queue(intake, ONE)
    receiver.answering.clear()
    _, running = start(intake)
    await asyncio.to_thread(wait_until, lambda: receiver.requests, "the first attempt")
    running.cancel()
    assert waiting(intake) == {"ops": 1}

    receiver.answering.set()
    await deliver(intake)
    await deliver(intake)
    assert [body["delivery_key"] for _, _, body in receiver.requests] == ["one-1", "one-1"]


async def test_a_full_disk_does_not_page_twice(intake, receiver, monkeypatch):
    failures, settle = [UserError("disk full")] * 3, outbox.record_outcome

    def settle_at_last(*arguments):
        if failures:
            raise failures.pop()
        settle(*arguments)

    monkeypatch.setattr(outbox, "record_outcome", settle_at_last)
    queue(intake, ONE)
    await deliver(intake)
    assert (receiver.keys, failures) == (["one-1"], [])


async def test_a_hung_channel_delays_no_other(intake, receiver, new_receiver):
    hung = new_receiver()
    hung.answering.clear()
    both = plant(intake.state_dir.parent, {"hung": hung, "ops": receiver})
    queue(both, ONE, TWO)
    _, running = start(both, "hung")
    await asyncio.to_thread(wait_until, lambda: hung.requests, "the hung attempt")
    await deliver(intake)
    assert receiver.keys == ["one-1", "two-1"]
    assert len(hung.requests) == 1
    running.cancel()


async def test_closing_does_not_wait_out_a_retry(intake, receiver):
    queue(intake, ONE)
    receiver.script = [(429, {"Retry-After": "3000"})]
    sender, running = start(intake, clock=SYSTEM_CLOCK)
    sender.close()
    await asyncio.wait_for(running, 60)
    assert (len(receiver.requests), waiting(intake)) == (1, {"ops": 1})


async def test_no_resolution_follows_an_alert_that_the_channel_refused(intake, receiver):
    queue(intake, ONE, resolved(ONE), TWO, resolved(TWO))
    receiver.script = [(400, {})]
    await deliver(intake)
    assert receiver.keys == ["two-1", "two-2"]
    assert len(receiver.requests) == 3


async def test_a_new_channel_hears_of_open_alerts_only(intake, receiver, new_receiver):
    queue(intake, ONE, resolved(ONE), TWO)
    await deliver(intake)
    new = new_receiver()
    both = plant(intake.state_dir.parent, {"new": new, "ops": receiver})
    await deliver(both)
    queue(both, resolved(TWO))
    await deliver(both)
    assert new.keys == ["two-1", "two-2"]
    assert receiver.keys == ["one-1", "one-2", "two-1", "two-2"]


async def test_a_mended_channel_gets_the_open_alert_that_it_refused(intake, receiver):
    queue(intake, ONE)
    receiver.script = [(404, {})]
    await deliver(intake)
    assert len(receiver.requests) == 1
    await deliver(intake)
    assert receiver.keys == ["one-1"]


async def test_a_channel_that_returns_gets_the_end_of_what_it_was_told(intake, receiver):
    queue(intake, ONE)
    await deliver(intake)
    worse = replace(ONE, revision=2)
    queue(intake, worse, resolved(worse), TWO, resolved(TWO), channels=[])
    await deliver(intake)
    assert receiver.keys == ["one-1", "one-2", "one-3"]


async def test_a_librarys_exception_is_retried_and_its_text_is_not_logged(
    intake, receiver, monkeypatch
):
    surprises, send = [RuntimeError(receiver.url)], Webhook.send

    async def send_at_last(self, notice):
        if surprises:
            raise surprises.pop()
        return await send(self, notice)

    monkeypatch.setattr(Webhook, "send", send_at_last)
    queue(intake, ONE)
    with capture_logs() as logs:
        await deliver(intake)
    assert receiver.keys == ["one-1"]
    assert [log["cause"] for log in logs if "cause" in log] == ["RuntimeError"]
