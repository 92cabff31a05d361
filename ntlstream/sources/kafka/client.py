"""Opens kafka-python's clients with the plant's settings, and says why when that fails."""

import logging
import re
import ssl
from collections.abc import Callable, Iterable
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError
from kafka.net.compat import KafkaNetClient

from ntlstream.config.inputs import KafkaSettings, TlsSettings
from ntlstream.errors import UserError
from ntlstream.sources.payloads.message import RawMessage

CONNECT_SECONDS = 5
REPLAYED = ("ntlstream-replay", b"json")  # the header of a flat row on a topic of another format
CONSUMER = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "metrics_enabled": False,
    "fetch_max_wait_ms": 200,
    "fetch_max_bytes": 8 << 20,
    "max_partition_fetch_bytes": 2 << 20,
    "receive_message_max_bytes": 256 << 20,  # an oversized message must arrive to be skipped
    "max_poll_records": 1 << 30,  # a whole fetch at once, so that no partition is left behind
}

# The client raises the same timeout whatever the cause, which shows only in its log.
_CAUSES = {
    "mismatch": "its certificate is for another host name. Use that name in bootstrap_servers",
    "certificate has expired": "its certificate has expired. Renew it, or check this clock",
    "CERTIFICATE_VERIFY_FAILED": (
        "its certificate is not trusted. Set source.kafka.tls.ca_file to the authority that "
        "signed it"
    ),
    "SaslAuthenticationFailed": "it refuses the username or password. Check source.kafka.sasl",
    "UnsupportedSaslMechanism": "it does not offer this source.kafka.sasl.mechanism. Try another",
    "IllegalSaslState": "it takes no login on this port. Remove source.kafka.sasl",
    "ALERT": "it refuses this client's TLS. Check source.kafka.tls.cert_file and key_file",
    "Handshake failed": "the TLS handshake fails. Check that this port is the one for TLS",
    "REFUSED": "nothing listens there. Start the broker, or correct source.kafka.bootstrap_servers",
}
_HUNG_UP = (
    "it hangs up at the login. Check the username or password, and source.kafka.sasl.mechanism"
)
_NO_ANSWER = (
    "it does not answer. Check source.kafka.bootstrap_servers, and whether the broker needs "
    "source.kafka.tls or source.kafka.sasl"
)


class UnusableError(UserError):
    """The broker is away or refuses, which may pass with no change to the settings."""


class _Complaints(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text += record.getMessage().lower()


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
    networks = []  # a constructor that fails leaves its thread and sockets open

    def network(**configs: object) -> KafkaNetClient:
        networks.append(KafkaNetClient(**configs))
        # The clients do not pass this option on, and would bring a deleted topic back by asking.
        networks[-1].cluster.config["allow_auto_create_topics"] = client is KafkaProducer
        return networks[-1]

    complaints = _Complaints()
    logger = logging.getLogger("kafka.net")
    logger.addHandler(complaints)
    try:
        return client(kafka_client=network, **options)
    except ValueError:
        raise UserError("source.kafka.bootstrap_servers: write each as host:port.") from None
    except (KafkaError, OSError):
        for opened in networks:
            opened.close()
        causes = (cause for sign, cause in _CAUSES.items() if sign.lower() in complaints.text)
        # A broker closes right after refusing a login, and the client may see only the closing.
        hung_up = settings.sasl and re.search(r"version=\(\d.{,99}disconnected", complaints.text)
        raise unusable(settings, next(causes, _HUNG_UP if hung_up else _NO_ANSWER)) from None
    finally:
        logger.removeHandler(complaints)


def as_messages(records: Iterable[Any]) -> list[RawMessage]:
    """A consumer's records, less the tombstones."""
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
