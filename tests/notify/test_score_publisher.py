import asyncio

import pytest
from structlog.testing import capture_logs

from ntlstream.notify.channel import Answer
from ntlstream.notify.score_publisher import ScorePublisher
from ntlstream.store import outbox, score_feed
from ntlstream.store.database import reading, writing
from tests.clocks import HastyClock
from tests.notify.delivery import plant, queue, until
from tests.stored import START, commit, firing, made_up_step


class Topic:
    """Raises each of `errors` in turn, and then accepts."""

    def __init__(self, *errors):
        self.errors, self.published = list(errors), []

    def publish(self, topic, values):
        if self.errors:
            raise self.errors.pop(0)
        self.published += values
        return Answer("accepted")


@pytest.fixture
def config(tmp_path):
    """With one score to publish."""
    bus = {"type": "kafka", "topic": "a", "scores_topic": "s", "bootstrap_servers": "127.0.0.1:1"}
    config = plant(tmp_path, {"ops": bus})
    with writing(config) as db:
        score_feed.begin(db, "ops")
    commit(config, made_up_step([START]))
    return config


async def publish(config, topic):
    running = asyncio.create_task(ScorePublisher(config, "ops", topic, "s", HastyClock()).run())
    await until(lambda: running.done() or not score_feed.unsent(config, "ops"), "the score")
    assert running.cancel(), running.exception()


async def test_published_scores_do_not_hide_a_failing_alert_topic(config):
    queue(config, firing())
    with writing(config) as db:
        outbox.note_trouble(db, "ops", "not authorized", refused=False)
    await publish(config, topic := Topic())
    with reading(config) as db:
        assert (len(topic.published), list(outbox.troubles(db))) == (1, ["ops"])


async def test_an_exception_is_retried_and_its_text_is_not_logged(config):
    with capture_logs() as logs:
        await publish(config, topic := Topic(KeyError("a secret")))
    assert [log["cause"] for log in logs] == ["KeyError"]
    assert [score["plant"] for score in topic.published] == ["intake"]
