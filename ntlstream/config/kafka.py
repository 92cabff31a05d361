"""How a Kafka cluster is reached. A source, a channel and a group of workers all take these."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from ntlstream.config.fields import LocalPath, Names, Section
from ntlstream.config.http import SecretUrl
from ntlstream.config.tls import MayUseTls

# RFC 7628, section 3.1. A control character would end the field and start another.
_ExtensionName = Annotated[str, Field(pattern=r"^[A-Za-z]+$")]
_ExtensionValue = Annotated[str, Field(pattern=r"^[ -~]+$")]


class SaslSettings(Section):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
    username: str | None = None
    password: SecretStr | None = None
    token_url: SecretUrl | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    scope: str | None = None
    ca_file: LocalPath | None = None  # for `token_url`
    token_file: LocalPath | None = None
    extensions: dict[_ExtensionName, _ExtensionValue] | None = None

    @model_validator(mode="after")
    def _fits_the_mechanism(self) -> Self:
        needed, optional, name = ["username", "password"], [], str(self.mechanism)
        if self.mechanism == "AWS_MSK_IAM":
            needed = []
        elif self.mechanism == "OAUTHBEARER" and self.token_file:
            needed, optional, name = ["token_file"], ["extensions"], "OAUTHBEARER with token_file"
        elif self.mechanism == "OAUTHBEARER":
            needed = ["token_url", "client_id", "client_secret"]
            optional, name = ["scope", "ca_file", "extensions"], "OAUTHBEARER without token_file"
        given = [key for key, value in self if value is not None and key != "mechanism"]
        if missing := [key for key in needed if key not in given]:
            raise ValueError(f"{name} needs {' and '.join(missing)}")
        if extra := [key for key in given if key not in needed + optional]:
            raise ValueError(f"{name} takes no {extra[0]}; remove it")
        return self


class KafkaAccess(MayUseTls):
    bootstrap_servers: Names = Field(min_length=1)
    sasl: SaslSettings | None = None
    proxy: SecretStr | None = None

    @field_validator("proxy")
    @classmethod
    def _as_the_client_takes_it(cls, proxy: SecretStr | None) -> SecretStr | None:
        shape = r"(http|socks5h?)://([^/?#\s\[\]]+@)?([\w.-]+|\[[0-9a-fA-F:]+\]):\d+/?"
        try:
            url = proxy.get_secret_value() if proxy else None
            if url is None or (re.fullmatch(shape, url) and urlsplit(url).port):
                return proxy
        except ValueError:  # its text would quote the address
            pass
        raise ValueError("write http://host:port, or the same with socks5:// or socks5h://")

    @model_validator(mode="after")
    def _iam_is_over_tls(self) -> Self:
        if self.sasl and self.sasl.mechanism == "AWS_MSK_IAM" and not self.tls:
            raise ValueError("AWS_MSK_IAM needs TLS; add a bare `tls:`")
        return self

    @property
    def own_cluster(self) -> "KafkaSettings":
        """These settings alone, with no topics to read."""
        access = {name: getattr(self, name) for name in KafkaAccess.model_fields}
        return KafkaSettings.model_construct(topics=[], **access)


class KafkaSettings(KafkaAccess):
    topics: Names = Field(min_length=1)
