"""One connection to an MQTT broker, driven by its caller's thread. It says why when it fails.

It speaks MQTT 5 if the broker does, and otherwise 3.1.1. Only 5 lets a client ask for more
messages in flight than the broker's default, which is 20 for Mosquitto.
"""

import socket
import ssl
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from paho.mqtt.client import MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from ntlstream.config.mqtt import MqttSettings
from ntlstream.errors import UserError
from ntlstream.sources.mqtt.internals import BufferedClient, Message
from ntlstream.sources.tls import tls_context
from ntlstream.system import clock

ANSWER_SECONDS = 5
KEEPALIVE_SECONDS = 10  # a dead link shows after two of these
IN_FLIGHT = 16_384  # three seconds at 5,000 messages a second
SESSION_SECONDS = 30 * 86_400  # how long the broker is asked to keep an absent daemon's session

_OLD_PROTOCOL = 132
_LOGIN = "it refuses the login. Check source.mqtt.username and password"
_CLIENT_ID = "it refuses the client's name. Set source.mqtt.client_id to one that it allows"
_TAKEN = "another client has taken this session. Give each its own source.mqtt.client_id"
_REASONS = {133: _CLIENT_ID, 134: _LOGIN, 135: _LOGIN, 142: _TAKEN}  # by MQTT 5's codes
_CERTIFICATE_FAULTS = {  # by OpenSSL's codes
    10: "its certificate has expired. Renew it, or check this clock",
    **dict.fromkeys((62, 64), "its certificate is for another host. Use that as source.mqtt.host"),
}
_UNTRUSTED = (
    "its certificate is not trusted. Set source.mqtt.tls.ca_file to the authority that signed it"
)


class _MayBeOlderError(UserError):
    """The broker refuses, or hangs up, as one does that does not know MQTT 5."""


@contextmanager
def connect(settings: MqttSettings, client_id: str, persistent: bool) -> Iterator["Connection"]:
    try:
        connection = Connection(settings, client_id, persistent, modern=True)
    except _MayBeOlderError:
        connection = Connection(settings, client_id, persistent, modern=False)
    try:
        yield connection
    finally:
        connection.close()


def unusable(settings: MqttSettings, cause: str) -> str:
    host, port = settings.address
    return f"The MQTT broker at {host}:{port} cannot be used: {cause}."


class Connection:
    def __init__(
        self, settings: MqttSettings, client_id: str, persistent: bool, modern: bool
    ) -> None:
        self._settings, self._modern = settings, modern
        self.resumed: bool | None = None  # whether the broker still had the session
        self.subscribed = False
        self.heard_at = clock.now()
        self._refusal: UserError | None = None
        self._asked_at = time.monotonic()
        self._client = client = BufferedClient(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if modern else not persistent,
            protocol=MQTTv5 if modern else MQTTv311,
            reconnect_on_failure=False,
        )
        client.connect_timeout = ANSWER_SECONDS
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_subscribe = self._on_subscribe
        if settings.username is not None:
            password = settings.password.get_secret_value() if settings.password else None
            client.username_pw_set(settings.username, password)
        if settings.tls:
            client.tls_set_context(tls_context(settings.tls, "source.mqtt.tls"))
        try:
            self._open(persistent)
        except BaseException:
            client.close()
            raise

    def subscribe(self, dropped: Collection[str] = ()) -> None:
        """To the settings' topics, and no longer to those `dropped`. `subscribed` follows."""
        if dropped:
            self._client.unsubscribe(list(dropped))
        how = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
        wanted: Any = [(topic, how if self._modern else 1) for topic in self._settings.topics]
        self._client.subscribe(wanted)
        self._asked_at = time.monotonic()

    def receive(self, timeout: float, interrupt: int | None = None) -> list[Message]:
        """What comes within `timeout` seconds, or until the descriptor `interrupt` is readable."""
        self._exchange(timeout, interrupt)
        messages, self._client.messages = self._client.messages, []
        return messages

    def acknowledge(self, messages: list[Message]) -> None:
        """It is sent by the next `receive`, or by `close`."""
        self._client.acknowledge(messages)

    def publish(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload)

    def close(self) -> None:
        with suppress(OSError):
            self._client.say_goodbye()
        self._client.close()

    def _open(self, persistent: bool) -> None:
        options: dict[str, Any] = {}
        if self._modern:
            asked = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            asked.ReceiveMaximum = IN_FLIGHT
            asked.SessionExpiryInterval = SESSION_SECONDS * persistent
            options = {"clean_start": not persistent, "properties": asked}
        try:
            self._client.connect(*self._settings.address, KEEPALIVE_SECONDS, **options)
        except OSError as error:
            raise self._error(_not_connected(error, self._settings)) from None
        opened: Any = self._client.socket()
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # acknowledgements are small
        self._asked_at = time.monotonic()
        while self.resumed is None:
            self._exchange(0.2)

    def _exchange(self, timeout: float, interrupt: int | None = None) -> None:
        try:
            self._client.loop_misc()
            self._client.flush()
            if self._client.read(timeout, interrupt):
                self.heard_at, self._asked_at = clock.now(), time.monotonic()
        except OSError as error:
            raise self._refusal or self._hung_up(error) from None
        except (ValueError, KeyError, IndexError, AssertionError):
            raise self._error("its answer is not MQTT. Check source.mqtt.port") from None
        if self._refusal:
            raise self._refusal
        if not self.subscribed and time.monotonic() - self._asked_at > ANSWER_SECONDS:
            raise self._error("it does not answer. Check source.mqtt.port, and source.mqtt.tls")

    def _hung_up(self, error: OSError) -> UserError:
        if self.resumed is not None:
            return self._error(
                "the connection was lost. Check the broker and the network, and that no other "
                "client has this one's client_id"
            )
        if self._settings.tls:
            cause = "it hangs up. Check whether it needs source.mqtt.tls.cert_file and key_file"
        else:
            cause = "it hangs up. Check source.mqtt.port, and whether it needs source.mqtt.tls"
        return self._error(
            cause, UserError if isinstance(error, ssl.SSLError) else _MayBeOlderError
        )

    def _error(self, cause: str, kind: type[UserError] = UserError) -> UserError:
        return kind(unusable(self._settings, cause))

    def _on_connect(self, _: Any, __: Any, flags: Any, reason: Any, ___: Any) -> None:
        if not reason.is_failure:
            self.resumed = bool(flags.session_present)
            return
        cause = _REASONS.get(reason.value, f'it answers "{reason}". Check its log')
        kind = _MayBeOlderError if reason.value == _OLD_PROTOCOL else UserError
        self._refusal = self._error(cause, kind)

    def _on_disconnect(self, _: Any, __: Any, flags: Any, reason: Any, ___: Any) -> None:
        if flags.is_disconnect_packet_from_server and not self._refusal:
            cause = f'it ends the connection with "{reason}". Check its log'
            self._refusal = self._error(_REASONS.get(reason.value, cause))

    def _on_subscribe(self, _: Any, __: Any, ___: Any, reasons: Any, ____: Any) -> None:
        for topic, reason in zip(self._settings.topics, reasons, strict=False):
            if reason.is_failure:
                self._refusal = self._error(f"this user may not subscribe to {topic}. Allow it")
        self.subscribed = True


def _not_connected(error: OSError, settings: MqttSettings) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return _CERTIFICATE_FAULTS.get(error.verify_code, _UNTRUSTED)
    if isinstance(error, socket.gaierror):
        return "its name is not known. Check source.mqtt.host"
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there. Start the broker, or correct source.mqtt.host and port"
    if settings.tls and isinstance(error, ssl.SSLError | ConnectionError):
        return "the TLS handshake fails. Check that this port is the one for TLS, and its cert_file"
    return "it does not answer. Check source.mqtt.host and port, and the firewall"
