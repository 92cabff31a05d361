"""The TLS settings of a connection to a broker."""

from pydantic import SecretStr, model_validator

from ntlstream.config.fields import LocalPath, Section


class TlsSettings(Section):
    ca_file: LocalPath | None = None
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None
    key_password: SecretStr | None = None


class MayUseTls(Section):
    tls: TlsSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_tls_is_on(cls, value: object) -> object:
        bare = isinstance(value, dict) and value.get("tls", False) in (None, True)
        return value | {"tls": {}} if isinstance(value, dict) and bare else value
