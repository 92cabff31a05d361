"""Keeps a persistent MQTT session, and acknowledges each message once it is in the inbox.

All that has come during one write to disk goes into the next, so a slow disk makes batches larger.
The session is named after the inbox, so no other plant, and no restored copy, takes it over.
"""

import time

import structlog

from ntlstream.sources.inbox.log import Entry
from ntlstream.sources.inbox.receiver import GATHER_SECONDS, Receiver, span_in_words
from ntlstream.sources.mqtt.connection import Connection, connect
from ntlstream.sources.mqtt.internals import Message
from ntlstream.sources.mqtt.messages import Taker, has_stamps
from ntlstream.sources.mqtt.session import LAST_ID, Session
from ntlstream.system import clock

WAIT_SECONDS = 1.0

log = structlog.get_logger()


class MqttReceiver(Receiver):
    def receive(self) -> None:
        assert self.config.source
        settings = self.config.source.mqtt
        assert settings
        client_id = settings.client_id or f"ntlstream{self.inbox.identity:014x}"  # 23 always fit
        with connect(settings, client_id, persistent=True) as connection:
            session = Session(self.inbox.notes(), has_stamps(self.config))
            losses = self._missed(session, bool(connection.resumed))
            if not connection.resumed:
                session.begin_anew()
            before = session.state.topics or []
            self._store(session, connection, Entry(losses=losses))
            connection.subscribe(dropped=set(before) - set(settings.topics))
            taker = Taker(self.config, connection, set(settings.topics) - set(before))
            while not connection.subscribed and not self.stopping.is_set():
                self._take_batch(session, connection, taker)
            session.state.topics = settings.topics
            self._store(session, connection, Entry())
            self.connected()
            log.info("subscribed", topics=settings.topics, resumed=connection.resumed)
            while not self.stopping.is_set():
                self.current_at = time.monotonic()
                self._take_batch(session, connection, taker)
            connection.heard_at = clock.now()
            self._store(session, connection, Entry())

    def _missed(self, session: Session, resumed: bool) -> list[str]:
        """What the time without a connection has cost."""
        state, now = session.state, clock.now()
        since = state.heard_at
        if not since and "mqtt" in self.stored.positions:  # the inbox was lost, or is not restored
            since, resumed = self.stored.newest_tick or 0, False
        span = span_in_words(self.config, since, now)
        if since and not resumed:
            return [f"the MQTT broker has no session that kept the messages {span}"]
        if not since or now - since <= self.config.period:
            return []
        if state.unqueued:
            return [f"the MQTT broker kept no message with QoS 0 {span}, as it does those with 1"]
        if not has_stamps(self.config):
            return [f"the messages {span} have no stamps, so they count as of when they arrived"]
        return []

    def _take_batch(self, session: Session, connection: Connection, taker: Taker) -> None:
        wait = GATHER_SECONDS if self.tend() else WAIT_SECONDS
        messages, entry = connection.receive(wait, self.stop_signal), Entry()
        if not messages:
            return
        for message in messages:
            if _is_new(message, session) and (taken := taker.take(message)):
                entry.messages.append(taken)
        if skipped := session.skipped:
            entry.losses.append(
                f"the MQTT broker dropped at least {skipped:,} messages. Lengthen its queue, "
                "which is max_queued_messages for Mosquitto"
                if skipped < LAST_ID // 2
                else "the MQTT broker has lost messages, by a full queue or a crash"
            )
            session.skipped = 0
        self._store(session, connection, entry)
        connection.acknowledge(messages)

    def _store(self, session: Session, connection: Connection, entry: Entry) -> None:
        session.state.heard_at = connection.heard_at
        entry.note = session.take_note()
        self.inbox.append(entry, session.summary)


def _is_new(message: Message, session: Session) -> bool:
    if not message.retained:
        session.note_qos(queued=bool(message.packet_id))
    if message.packet_id:
        return session.is_new(message.packet_id, message.duplicate, message.topic, message.payload)
    return True
