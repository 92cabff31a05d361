"""Where the console listens, and the checks on any HTTP address in the settings."""

import re
import socket
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, AnyHttpUrl, SecretStr, field_validator

from ntlstream.config.fields import Section
from ntlstream.system.hosts import is_loopback


def _is_http(url: str) -> bool:
    try:
        AnyHttpUrl(url)
    except ValueError:
        return False
    return True


def _whole_address(url: SecretStr) -> SecretStr:
    if not _is_http(url.get_secret_value()):
        raise ValueError("write a whole address that starts with http:// or https://")
    return url


SecretUrl = Annotated[SecretStr, AfterValidator(_whole_address)]


class HttpSettings(Section):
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
        host, port = self.address
        public = urlsplit(self.url or f"http://{self.listen}")
        direct = public.scheme == "http" and port in (0, 80 if public.port is None else public.port)
        return direct and is_loopback(host) and is_loopback(public.hostname or "")
