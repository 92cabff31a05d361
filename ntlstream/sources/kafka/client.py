"""Opens kafka-python's clients with the plant's settings, and says why when that fails."""

import ssl
from collections.abc import Callable, Iterable
from typing import Any

from kafka import TopicPartition

from ntlstream.config.inputs import KafkaSettings, TlsSettings
from ntlstream.errors import UserError
from ntlstream.sources.kafka.internals import ConnectError, Failure, open_client
from ntlstream.sources.payloads.message import RawMessage

CONNECT_SECONDS = 5
# The header by which `ntlstream replay` marks a flat JSON row on a topic of another format.
REPLAYED = ("ntlstream-replay", b"json")
CONSUMER = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "metrics_enabled": False,
    "fetch_max_wait_ms": 200,
    "fetch_max_bytes": 8 << 20,
    "receive_message_max_bytes": 256 << 20,  # an oversized message must arrive to be skipped
    "max_poll_records": 1 << 30,  # a whole fetch at once, so that no partition is left behind
}

_CAUSES: dict[Failure, str] = {
    "wrong_host": "its certificate is for another host name. Use that name in bootstrap_servers",
    "expired": "its certificate has expired. Renew it, or check this clock",
    "untrusted": (
        "its certificate is not trusted. Set source.kafka.tls.ca_file to the authority that "
        "signed it"
    ),
    "login_refused": "it refuses the username or password. Check source.kafka.sasl",
    "mechanism_refused": "it does not offer this source.kafka.sasl.mechanism. Try another",
    "login_unwanted": "it takes no login on this port. Remove source.kafka.sasl",
    "client_tls_refused": (
        "it refuses this client's TLS. Check source.kafka.tls.cert_file and key_file"
    ),
    "handshake": "the TLS handshake fails. Check that this port is the one for TLS",
    "nothing_listens": (
        "nothing listens there. Start the broker, or correct source.kafka.bootstrap_servers"
    ),
    "hung_up": (
        "it hangs up at the login. Check the username or password, and source.kafka.sasl.mechanism"
    ),
    "no_answer": (
        "it does not answer. Check source.kafka.bootstrap_servers, and whether the broker needs "
        "source.kafka.tls or source.kafka.sasl"
    ),
}


class UnusableError(UserError):
    """The broker is down or refuses. That may pass with no change to the settings."""


def connect(client: Callable[..., Any], settings: KafkaSettings, **options: object) -> Any:
    """A connected consumer, producer or admin client."""
    options = {
        "bootstrap_servers": settings.bootstrap_servers,
        "client_id": "ntlstream",
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
        **_security(settings),
        **options,
    }
    try:
        return open_client(client, options)
    except ValueError:
        raise UserError("source.kafka.bootstrap_servers: write each as host:port.") from None
    except ConnectError as error:
        # A broker closes right after refusing a login, and the client may see only the closing.
        # With no login to refuse, hanging up tells nothing.
        no_clue = error.failure == "hung_up" and not settings.sasl
        raise unusable(settings, _CAUSES["no_answer" if no_clue else error.failure]) from None


def partition_name(place: TopicPartition) -> str:
    """As in positions, rejections and the log."""
    return f"{place.topic}/{place.partition}"


def as_messages(records: Iterable[Any]) -> list[RawMessage]:
    """A consumer's records, without tombstones."""
    return [
        RawMessage(record.value, record.key, record.timestamp, REPLAYED in record.headers)
        for record in records
        if record.value is not None
    ]


def unusable(settings: KafkaSettings, cause: str) -> UnusableError:
    servers = ", ".join(server.rpartition("@")[2] for server in settings.bootstrap_servers)
    return UnusableError(f"Cannot use the Kafka broker at {servers}: {cause}.")


def _security(settings: KafkaSettings) -> dict[str, object]:
    protocol = "SSL" if settings.tls else "PLAINTEXT"
    options: dict[str, object] = {"security_protocol": protocol}
    if settings.tls:
        options["ssl_context"] = _tls_context(settings.tls)
    if settings.sasl:
        options |= {
            "security_protocol": f"SASL_{protocol}",
            "sasl_mechanism": settings.sasl.mechanism,
            "sasl_plain_username": settings.sasl.username,
            "sasl_plain_password": settings.sasl.password.get_secret_value(),
        }
    return options


def _tls_context(tls: TlsSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except OSError:
        raise UserError(
            f"{tls.ca_file}: is missing or not a PEM certificate. Check source.kafka.tls.ca_file."
        ) from None
    if tls.key_file and not tls.cert_file:
        raise UserError("source.kafka.tls.key_file needs its certificate. Set cert_file too.")
    if tls.cert_file:
        password = tls.key_password.get_secret_value() if tls.key_password else ""
        try:
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
        except OSError:
            raise UserError(
                f"{tls.cert_file}: cannot be loaded with its key. Check that cert_file and "
                "key_file under source.kafka.tls are a pair of PEM files, and key_password."
            ) from None
    return context
