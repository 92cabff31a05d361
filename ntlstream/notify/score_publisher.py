"""Publishes every score to a Kafka channel's `scores_topic`.

It follows the stored history, so that scoring never waits for it and an outage loses nothing.
"""

import structlog

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.notify.channels.kafka import KafkaTopic
from ntlstream.store import outbox, score_feed
from ntlstream.store.database import transaction, writing
from ntlstream.system.clock import Clock
from ntlstream.system.threads import in_thread
from ntlstream.times import from_datetime

POLL_SECONDS, RETRY_SECONDS = 1.0, 30.0

log = structlog.get_logger()


class ScorePublisher:
    def __init__(
        self, config: Config, name: str, channel: KafkaTopic, topic: str, clock: Clock
    ) -> None:
        self.name = name
        self._config, self._channel, self._topic, self._clock = config, channel, topic, clock

    async def run(self) -> None:
        while True:
            try:
                more = await in_thread(self._publish_batch)
            except Exception as error:  # a bug in the Kafka client must not stop the plant
                cause = error if isinstance(error, UserError | OSError) else type(error).__name__
                log.warning("scores not published yet", channel=self.name, cause=str(cause))
                await self._clock.sleep(RETRY_SECONDS)
            else:
                await self._clock.sleep(0 if more else POLL_SECONDS)

    def _publish_batch(self) -> bool:
        """True if the batch was full, so that more scores may be waiting."""
        if scores := score_feed.unsent(self._config, self.name):
            plant = {"plant": self._config.plant}
            answer = self._channel.publish(self._topic, [plant | score for score in scores])
            with writing(self._config) as db, transaction(db):
                if answer.outcome == "accepted":
                    score_feed.advance(db, self.name, from_datetime(scores[-1]["time"]))
                    if self.name not in outbox.waiting(db):  # the alerts' topic may be failing
                        outbox.end_trouble(db, self.name)
                else:
                    outbox.note_trouble(db, self.name, answer.cause, refused=False)
            if answer.outcome != "accepted":
                raise UserError(answer.cause)
        return len(scores) == score_feed.TICKS
