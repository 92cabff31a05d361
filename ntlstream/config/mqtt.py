"""How an MQTT broker is reached, and which of its topics are read."""

import re
from itertools import combinations
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from ntlstream.config.fields import Names
from ntlstream.config.tls import MayUseTls

_LEVEL = r"(\+|[^/+#\0]*)"
_FILTER = re.compile(rf"({_LEVEL}/)*({_LEVEL}|#)")


class MqttSettings(MayUseTls):
    host: str
    port: int | None = Field(default=None, ge=1, le=65_535)
    topics: Names = Field(min_length=1)
    username: str | None = None
    password: SecretStr | None = None
    client_id: str | None = Field(default=None, min_length=1, max_length=200)
    rebirth: bool = False

    @field_validator("host")
    @classmethod
    def _alone(cls, host: str) -> str:
        if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F:.]+", host):
            raise ValueError("write the name or address alone; port and username have their own")
        return host

    @field_validator("topics")
    @classmethod
    def _each_message_once(cls, topics: list[str]) -> list[str]:
        for topic in topics:
            if not (0 < len(topic) < 10_000 and topic.isprintable() and _FILTER.fullmatch(topic)):
                raise ValueError(
                    f"{topic[:100]!r} is no topic; + stands for one whole level, and a last # for "
                    "the rest"
                )
            if topic.startswith("$share/"):
                raise ValueError("a shared subscription gets only some messages; name the topic")
        for one, other in combinations(topics, 2):
            if _overlap(one.split("/"), other.split("/")):
                raise ValueError(f"{one} and {other} would bring some messages twice; keep one")
        return topics

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if self.password is not None and self.username is None:
            raise ValueError("password needs username")
        return self

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.tls else 1883)


def _overlap(one: list[str], other: list[str]) -> bool:
    if one[0].startswith("$") != other[0].startswith("$"):  # which no wildcard matches
        return False
    for ours, theirs in zip(one, other, strict=False):
        if "#" in (ours, theirs):
            return True
        if ours != theirs and "+" not in (ours, theirs):
            return False
    return one[len(other) :] + other[len(one) :] in ([], ["#"])
