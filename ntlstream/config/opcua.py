"""How an OPC UA server is reached and trusted, and which of its nodes are read."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import SecretStr, field_validator, model_validator

from ntlstream.config.fields import Duration, LocalPath, Section

NODE_ID = re.compile(r"(?:ns=(\d{1,5});|nsu=([^;]+);)?(i=\d{1,10}|[sgb]=.+)")


class OpcUaSettings(Section):
    url: str
    folder: str | None = None  # a node's id, or a path of names below Objects
    nodes: dict[str, str | None] = {}  # each node's tag, or None for the name that the server gives
    security: Literal["encrypt", "sign", "none"] | None = None
    fingerprint: str | None = None
    ca_file: LocalPath | None = None
    cert_file: LocalPath = Path("opcua-client.pem")
    key_file: LocalPath = Path("opcua-client.key")
    key_password: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    stamps: Literal["source", "server"] = "source"
    history: Duration | None = None

    @field_validator("url")
    @classmethod
    def _with_a_port(cls, url: str) -> str:
        host = r"[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-fA-F:.]+\]"
        found = re.fullmatch(rf"(opc\.tcp://(?:{host}))(?::(\d{{1,5}}))?(/[^@\s]*)?", url)
        if not found or not 0 < int(found[2] or 1) < 65_536:
            raise ValueError("write such as opc.tcp://host:4840; a login goes under username")
        return f"{found[1]}:{found[2] or 4840}{found[3] or ''}"

    @field_validator("nodes", mode="before")
    @classmethod
    def _by_id(cls, nodes: object) -> object:
        """A list of ids, or `TAG: id` lines."""
        if isinstance(nodes, str):
            nodes = re.split(r",\s*(?=nsu?=|[isgb]=)", nodes)
        if isinstance(nodes, list):
            pairs = [(node, None) for node in nodes]
        elif isinstance(nodes, dict):
            pairs = [(node, tag) for tag, node in nodes.items()]
        else:
            return nodes
        for node, _ in pairs:
            if not (isinstance(node, str) and NODE_ID.fullmatch(node)):
                raise ValueError(f'{str(node)[:100]!r} is no id; write such as "ns=2;s=LT101"')
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a node is listed twice; keep one")
        return dict(pairs)

    @field_validator("fingerprint")
    @classmethod
    def _sha256(cls, fingerprint: str | None) -> str | None:
        plain = fingerprint and re.sub(r"[: ]", "", fingerprint).lower()
        if plain is not None and not re.fullmatch(r"[0-9a-f]{64}", plain):
            raise ValueError("write the certificate's SHA-256, which has 64 hexadecimal digits")
        return plain

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not (self.folder or self.nodes):
            raise ValueError("say what to read, with folder or nodes")
        if self.security == "none" and (self.fingerprint or self.ca_file):
            raise ValueError("no certificate is checked with security: none; remove one of them")
        if (self.password is None) != (self.username is None):
            raise ValueError("set both username and password")
        return self
