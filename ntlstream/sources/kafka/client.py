"""Opens kafka-python's clients with the plant's settings, and says why when that fails."""

from collections.abc import Callable, Iterable
from typing import Any

from kafka import TopicPartition

from ntlstream.config.kafka import KafkaSettings
from ntlstream.errors import UserError
from ntlstream.sources.kafka.internals import ConnectError, Failure, open_client
from ntlstream.sources.kafka.login import LoginError, note_refusal, sasl_options
from ntlstream.sources.payloads.message import RawMessage
from ntlstream.sources.tls import tls_context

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
    "login_refused": "it refuses {credentials}. Check source.kafka.sasl",
    "mechanism_refused": "it does not offer this source.kafka.sasl.mechanism. Try another",
    "login_unwanted": "it takes no login on this port. Remove source.kafka.sasl",
    "client_tls_refused": (
        "it refuses this client's TLS. Check source.kafka.tls.cert_file and key_file"
    ),
    "handshake": "the TLS handshake fails. Check that this port is the one for TLS",
    "nothing_listens": (
        "nothing listens there. Start the broker, or correct source.kafka.bootstrap_servers"
    ),
    "hung_up": "it hangs up at the login. Check {credentials}, and source.kafka.sasl.mechanism",
    "no_answer": (
        "it does not answer. Check source.kafka.bootstrap_servers, and whether the broker needs "
        "source.kafka.tls or source.kafka.sasl"
    ),
}
_CREDENTIALS = {"OAUTHBEARER": "the token", "AWS_MSK_IAM": "the AWS credentials or region"}


class UnusableError(UserError):
    """The broker is down or refuses. That may pass with no change to the settings."""


def connect(client: Callable[..., Any], settings: KafkaSettings, **options: object) -> Any:
    """A connected consumer, producer or admin client."""
    options = {
        "bootstrap_servers": settings.bootstrap_servers,
        "client_id": "ntlstream",
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 1000,
        "proxy_url": settings.proxy.get_secret_value() if settings.proxy else None,
        **_security(settings),
        **options,
    }
    try:
        return open_client(client, options)
    except ValueError:
        raise UserError("source.kafka.bootstrap_servers: write each as host:port.") from None
    except ConnectError as error:
        if settings.sasl and error.failure in ("login_refused", "hung_up"):
            note_refusal(settings.sasl)
        raise unusable(settings, _cause(settings, error.failure)) from None


def _cause(settings: KafkaSettings, failure: Failure) -> str:
    # A broker closes right after refusing a login, and the client may see only the closing.
    # With no login to refuse, hanging up tells nothing.
    if failure == "hung_up" and not settings.sasl:
        failure = "no_answer"
    if failure == "nothing_listens" and settings.proxy:
        return (
            "the proxy does not connect to it. Check source.kafka.proxy and its login, that it "
            "allows the broker's port, and that the broker is up"
        )
    mechanism = settings.sasl.mechanism if settings.sasl else ""
    credentials = _CREDENTIALS.get(mechanism, "the username or password")
    return _CAUSES[failure].format(credentials=credentials)


def partition_name(place: TopicPartition) -> str:
    """As in positions, rejections and the log."""
    return f"{place.topic}/{place.partition}"


def as_messages(records: Iterable[Any]) -> list[RawMessage]:
    """A consumer's records, without tombstones. Some may be whole batches."""
    messages = []
    for record in records:
        if type(record) is RawMessage:
            messages.append(record)
        elif type(value := record.value) is list:
            messages += as_messages(value)
        elif value is not None:
            replayed = REPLAYED in record.headers
            messages.append(RawMessage(value, record.key, record.timestamp, replayed))
    return messages


def unusable(settings: KafkaSettings, cause: str) -> UnusableError:
    servers = ", ".join(server.rpartition("@")[2] for server in settings.bootstrap_servers)
    return UnusableError(f"Cannot use the Kafka broker at {servers}: {cause}.")


def _security(settings: KafkaSettings) -> dict[str, object]:
    protocol = "SSL" if settings.tls else "PLAINTEXT"
    options: dict[str, object] = {"security_protocol": protocol}
    if settings.tls:
        options["ssl_context"] = tls_context(settings.tls, "source.kafka.tls")
    if settings.sasl:
        try:
            options |= {"security_protocol": f"SASL_{protocol}", **sasl_options(settings.sasl)}
        except LoginError as error:  # an identity provider that is away is an outage too
            raise unusable(settings, str(error)) from None
    return options
