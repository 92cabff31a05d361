"""Our reading of PUBLISH packets, against what paho writes."""

import socket
from contextlib import closing

import pytest
from paho.mqtt.client import MQTTMessageInfo, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from ntlstream.sources.mqtt.internals import BufferedClient, Message


@pytest.mark.parametrize("protocol", [MQTTv5, MQTTv311])
@pytest.mark.parametrize("piece", [1, 7, 50_000])
def test_messages_are_read_however_the_stream_is_cut(protocol, piece):
    sent = [
        Message("plant/température".encode(), b"3.4", 65_535, True, False),
        Message(b"a", b"", 0, False, True),
        Message(b"t" * 300, bytes(range(256)) * (70 if piece > 1 else 1), 1, False, False),
    ]
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("name", "value" * 40)
    writer, reader = (BufferedClient(CallbackAPIVersion.VERSION2, protocol=protocol) for _ in "ab")
    writer._sock, reader._sock = socket.socketpair()
    with closing(writer), closing(reader):
        for each in sent:
            how = min(each.packet_id, 1), each.retained, each.duplicate, MQTTMessageInfo(0)
            extra = {"properties": properties} if each.packet_id else {}
            writer._send_publish(each.packet_id, each.topic, each.payload, *how, **extra)
        for start in range(0, len(writer._unsent), piece):
            writer._sock.sendall(writer._unsent[start : start + piece])
            assert reader.read(60, None)
    assert reader.messages == sent
