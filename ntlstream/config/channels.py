"""The settings that say who is told of what, and where the console listens."""

import difflib
import ipaddress
import re
import socket
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ntlstream.config.fields import Duration, Names, PositiveDuration, Section, written
from ntlstream.config.inputs import Kafka, Sasl, TakesTls, Tls
from ntlstream.records import KINDS, Alert, Severity

# What each type of channel needs, and what else it takes.
_SETTINGS = {
    "webhook": ("url", "secret"),
    "slack": ("url",),
    "teams": ("url",),
    "pagerduty": ("routing_key", "url"),
    "alertmanager": ("url", "group_wait", "heartbeat"),
    "kafka": ("topic", "scores_topic", "bootstrap_servers", "tls", "sasl"),
    "apprise": ("url",),
}
_WHOLE_ADDRESS = "write a whole address that starts with http:// or https://"


def matches(name: str, pattern: str) -> bool:
    """Only `*` and `?` are special, since tags' names hold brackets."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def is_kind(alert: Alert, kind: str) -> bool:
    return kind == alert.kind or (kind == "health" and alert.kind != "anomaly")


def known_kind(kind: str) -> str:
    if kind not in (*KINDS, "health"):
        raise ValueError(f"choose from health, {', '.join(KINDS)}")
    return kind


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_http(url: str) -> bool:
    try:
        AnyHttpUrl(url)
    except ValueError:
        return False
    return True


_OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class Channel(TakesTls):
    type: Literal["webhook", "slack", "teams", "pagerduty", "alertmanager", "kafka", "apprise"]
    url: SecretStr | None = None
    secret: SecretStr | None = Field(default=None, min_length=1)
    routing_key: SecretStr | None = None
    group_wait: Duration = written("30s")
    heartbeat: bool = True
    topic: _Topic | None = None
    scores_topic: _Topic | None = None
    bootstrap_servers: Names = []
    tls: Tls | None = None
    sasl: Sasl | None = None

    @field_validator("url")
    @classmethod
    def _http(cls, url: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if url is None or info.data.get("type") == "apprise" or _is_http(url.get_secret_value()):
            return url
        raise ValueError(_WHOLE_ADDRESS)

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        own = _SETTINGS[self.type]
        if not getattr(self, own[0]):
            raise ValueError(f"a {self.type} channel needs {own[0]}; add it")
        for name in sorted(self.model_fields_set - {"type", *own}):
            raise ValueError(f"a {self.type} channel takes no {name}, only {', '.join(own)}")
        if (self.tls or self.sasl) and not self.bootstrap_servers:
            raise ValueError("tls and sasl are for a cluster of its own; add bootstrap_servers")
        return self

    def cluster(self, source: Kafka | None) -> Kafka | None:
        """Its own, or else the one that the plant is read from."""
        if not self.bootstrap_servers:
            return source
        return Kafka.model_construct(
            bootstrap_servers=self.bootstrap_servers, topics=[], tls=self.tls, sasl=self.sasl
        )


class Route(Section):
    """It matches an alert that meets each condition given, by any of that condition's values."""

    to: Names
    plant: Annotated[list[str], _OneOrMany] = []
    kind: Annotated[list[Annotated[str, AfterValidator(known_kind)]], _OneOrMany] = []
    severity: Annotated[list[Severity], _OneOrMany] = []
    tag: Annotated[list[str], _OneOrMany] = []
    after: Duration = written("0s")
    remind_every: PositiveDuration | None = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: object) -> object:
        """A key is never quoted: a secret pasted in the wrong place reads as one."""
        known = list(cls.model_fields)
        for key in value if isinstance(value, dict) else ():
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                hint = f"did you mean {close[0]}" if close else f"choose from {', '.join(known)}"
                raise ValueError(f"one of its keys is not a setting ({hint})")
        return value

    def matches(self, alert: Alert) -> bool:
        return (
            (not self.plant or any(matches(alert.plant, each) for each in self.plant))
            and (not self.kind or any(is_kind(alert, each) for each in self.kind))
            and (not self.severity or alert.severity in self.severity)
            and (not self.tag or any(matches(t, each) for t in alert.tags for each in self.tag))
        )


Routes = Annotated[list[Route], BeforeValidator(lambda value: [] if value is None else value)]


def check_channels(channels: dict[str, Channel], routes: list[Route], source: Kafka | None) -> None:
    for number, route in enumerate(routes):
        for name in sorted(set(route.to) - channels.keys()):
            raise ValueError(f'routes.{number}.to: "{name}" is not under channels; add it there')
    for name, channel in channels.items():
        if channel.type == "kafka" and not channel.cluster(source):
            raise ValueError(f"channels.{name} needs bootstrap_servers, as there is no source")
        shared = source and channel.bootstrap_servers in ([], source.bootstrap_servers)
        if source and shared and {channel.topic, channel.scores_topic} & set(source.topics):
            raise ValueError(f"channels.{name} would write to a topic that is read; choose another")


class Health(Section):
    no_data_after: PositiveDuration | None = None
    heartbeat_url: SecretStr | None = None
    heartbeat_every: PositiveDuration = written("1m")

    @field_validator("heartbeat_url")
    @classmethod
    def _http(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not _is_http(url.get_secret_value()):
            raise ValueError(_WHOLE_ADDRESS)
        return url


class Http(Section):
    listen: str | None = None
    url: str | None = None  # where operators' browsers reach the console
    token: SecretStr | None = None

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str | None) -> str | None:
        match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", listen or "")
        if listen is not None and (not match or int(match[1]) > 65_535):
            raise ValueError("write a host and a port, such as 127.0.0.1:8642")
        return listen

    @field_validator("url")
    @classmethod
    def _origin(cls, url: str | None) -> str | None:
        if url is not None and not (
            _is_http(url) and re.fullmatch(r"https?://[\w.:\[\]-]+/?", url)
        ):
            raise ValueError("write an address with no path or login, such as https://plant.lan")
        return url and url.rstrip("/")

    @field_validator("token")
    @classmethod
    def _hard_to_guess(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not re.fullmatch(r"[!-~]{16,}", token.get_secret_value()):
            raise ValueError("write at least 16 letters, digits or signs, with no spaces")
        return token

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = (self.listen or "").rpartition(":")
        return host.strip("[]"), int(port)

    def link(self, port: int | None = None) -> str | None:
        """The address that messages link to. `port` is the one that the system chose for port 0."""
        if self.url or not self.listen:
            return self.url
        host, own_port = self.address
        host = socket.gethostname() if host in ("0.0.0.0", "::") else host
        return f"http://{f'[{host}]' if ':' in host else host}:{port or own_port}"

    @property
    def local(self) -> bool:
        """Whether only this machine reaches the console, with no proxy in front of it."""
        public = urlsplit(self.url).hostname if self.url else None
        return is_loopback(self.address[0]) and (public is None or is_loopback(public))
