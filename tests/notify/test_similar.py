"""A notice names the past alert that is most like its own."""

import asyncio
from datetime import UTC

import pytest

from ntlstream.notify.channels import open_channel
from ntlstream.notify.render import Renderer
from ntlstream.notify.routes import Router
from ntlstream.store import incidents, outbox, verdicts
from ntlstream.store.database import reading
from ntlstream.times import DAY
from tests.notify.delivery import HOSTILE, deliver, plant, queue, start, until
from tests.stored import START, firing, resolved

OLD, NEW = resolved(firing("old")), firing("new", at=START + DAY)


@pytest.fixture
def intake(tmp_path, receiver):
    return plant(tmp_path, {"ops": receiver})


def router(config):
    return Router(config, "ops", open_channel(config, "ops", None), 0)


async def test_the_webhook_and_the_chat_say_what_it_turned_out_to_be(tmp_path, new_receiver):
    hook, chat = new_receiver(), new_receiver()
    config = plant(tmp_path, {"ops": hook, "chat": {"type": "slack", "url": chat.url}})
    queue(config, OLD, channels=())
    verdicts.judge_alert(config, OLD, "fault", "ann")
    incidents.write_up(config, OLD, "ann", HOSTILE, "a blocked strainer", "WO-7")
    queue(config, NEW, firing("unlike", "FT201", START + DAY))
    await deliver(config)
    match, none = (body["similar"] for body in hook.accepted)
    assert (match["id"], match["verdict"], match["note"]["text"]) == ("old", "fault", HOSTILE)
    assert none is None
    text = chat.accepted[0]["attachments"][0]["blocks"][1]["text"]["text"]
    assert text.startswith(
        "Like alert old of 2026-03-02: real fault; cause: a blocked strainer; work order WO-7; "
        "ann noted: &lt;script&gt;"
    )
    assert "Like alert" not in str(chat.accepted[1])
    with reading(config) as db:  # as Alertmanager is sent them again
        assert [each.similar for each in router(config).open_alerts(db)] == [match, None]


@pytest.mark.parametrize("known_at_first", [True, False])
async def test_a_repeat_after_a_crash_says_the_same(intake, receiver, known_at_first):
    def kept():
        with reading(intake) as db:
            return outbox.kept_matches(db, "ops", "new")

    queue(intake, *[OLD] * known_at_first, channels=())
    queue(intake, NEW)
    receiver.answering.clear()
    _, running = start(intake)
    await until(lambda: receiver.requests and kept(), "the first attempt")
    running.cancel()
    await asyncio.wait([running])
    queue(intake, OLD, channels=())
    incidents.write_up(intake, OLD, "ann", cause="found since")
    receiver.answering.set()
    queue(intake, resolved(NEW))
    await deliver(intake)
    first, again, ending = (body for _, _, body in receiver.requests)
    assert first == again
    assert bool(first["similar"]) == known_at_first
    assert ending["similar"]["cause"] == "found since"


def test_a_digest_names_the_match_too(intake):
    queue(intake, OLD, channels=())
    queue(intake, NEW)
    with reading(intake) as db:
        (line,) = Renderer(None, UTC).digest(router(intake).triage(db, 0).due).lines
    assert line.endswith("Like alert old of 2026-03-02: nobody said what it was")
