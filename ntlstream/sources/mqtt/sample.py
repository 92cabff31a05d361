"""Listens to a plant's topics for a while, in a session of its own that the broker then forgets."""

import secrets
import time
from collections import Counter

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.sources.mqtt.connection import connect, unusable
from ntlstream.sources.mqtt.messages import Taker
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.sample import MAX_BYTES, MESSAGES, Listening, Sample

ENOUGH = 4  # messages of one topic, to show the period


def take_sample(config: Config, listening: Listening) -> Sample:
    assert config.source
    settings = config.source.mqtt
    assert settings
    client_id = (settings.client_id or "ntlstream") + secrets.token_hex(6)
    messages: list[RawMessage] = []
    live: Counter[bytes] = Counter()
    size = retained = unqueued = 0
    with connect(settings, client_id, persistent=False) as connection:
        connection.subscribe()
        taker, began = Taker(config, connection, settings.topics), time.monotonic()
        while len(messages) < MESSAGES and size < MAX_BYTES:
            if listening.is_over(began, enough=max(live.values(), default=0) >= ENOUGH):
                break
            for message in (batch := connection.receive(0.2)):
                if taken := taker.take(message):
                    messages.append(RawMessage(*taken))
                    live[message.topic] += not message.retained
                    size, unqueued = size + len(taken[0]), unqueued + (not message.packet_id)
                else:
                    retained += message.retained
            connection.acknowledge(batch)
    if not messages:
        cause = (
            f"no new message came on {', '.join(settings.topics)} in {listening.most:.0f}s. Check "
            "source.mqtt.topics, that this user may read them, and that the publisher runs"
        )
        raise UserError(unusable(settings, cause))
    remarks = [f"{retained:,} retained messages are left out, as they may be old."] * bool(retained)
    if unqueued:
        remarks.append(
            f"{unqueued:,} messages came with QoS 0. The broker keeps none of those while the "
            "daemon is away, so each restart loses some."
        )
    return Sample({"mqtt": messages}, remarks=remarks)
