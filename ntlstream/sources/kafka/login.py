"""kafka-python's options for each SASL mechanism. It asks for credentials at every login."""

import math
import re
import threading
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import msgspec

from ntlstream.config.kafka import SaslSettings
from ntlstream.sources.kafka.internals import token_provider
from ntlstream.system.clock import SYSTEM_CLOCK, Clock
from ntlstream.system.web import WebError, fetch

_TOKEN = re.compile(r"[\w.~+/-]+=*", re.ASCII)  # RFC 6750, section 2.1


class LoginError(Exception):
    """The credentials cannot be had. Its text gives the cause and the remedy, and no secret."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 0  # seconds; a token that does not say is used once


class Tokens:
    """An identity provider's tokens, by the client credentials grant (RFC 6749, section 4.4)."""

    def __init__(self, sasl: SaslSettings, clock: Clock = SYSTEM_CLOCK) -> None:
        self.sasl, self._clock = sasl, clock
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = self._expires_at = -math.inf

    def current(self) -> str:
        """A token is renewed at half its life, and used to the end if the provider is away."""
        with self._lock:
            if (now := self._clock.monotonic()) >= self._renew_at:
                try:
                    grant = self._ask()
                    self._token, self._expires_at = grant.access_token, now + grant.expires_in
                except LoginError:
                    if now >= self._expires_at:
                        raise
                self._renew_at = (now + self._expires_at) / 2
            return self._token

    def forget(self) -> None:
        self._renew_at = -math.inf

    def _ask(self) -> _Grant:
        sasl = self.sasl
        assert sasl.token_url
        assert sasl.client_secret
        form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
        login = quote_plus(sasl.client_id or ""), quote_plus(sasl.client_secret.get_secret_value())
        try:
            url = sasl.token_url.get_secret_value()
            answer = fetch(url, sasl.ca_file, login, urlencode(form).encode())
            grant = msgspec.json.decode(answer, type=_Grant, strict=False)
            if _TOKEN.fullmatch(grant.access_token):
                return grant
            cause = "its token is malformed"
        except WebError as error:
            cause = str(error)
        except ValueError:
            cause = "it answers with no token"
        raise LoginError(
            f"source.kafka.sasl.token_url gives no token ({cause}). Check it, and client_id, "
            "client_secret, scope and ca_file"
        )


_shared: list[Tokens] = []  # all of a process's clients use one token, as providers ration them
_sharing = threading.Lock()


def sasl_options(sasl: SaslSettings) -> dict[str, object]:
    """Tries the credentials first, because the client would hide why it cannot get them."""
    options: dict[str, object] = {"sasl_mechanism": sasl.mechanism}
    if sasl.mechanism == "AWS_MSK_IAM":
        _check_aws()
    elif sasl.mechanism == "OAUTHBEARER":

        def token() -> str:
            return _read_token(sasl.token_file) if sasl.token_file else _tokens(sasl).current()

        token()
        options["sasl_oauth_token_provider"] = token_provider(token, sasl.extensions or {})
    else:
        assert sasl.password is not None
        options["sasl_plain_username"] = sasl.username
        options["sasl_plain_password"] = sasl.password.get_secret_value()
    return options


def note_refusal(sasl: SaslSettings) -> None:
    """The next login asks for a new token, in case this one was revoked or lacks a new right."""
    if sasl.token_url:
        _tokens(sasl).forget()


def _tokens(sasl: SaslSettings) -> Tokens:
    with _sharing:
        if not (alike := [each for each in _shared if each.sasl == sasl]):
            _shared.extend(alike := [Tokens(sasl)])
        return alike[0]


def _read_token(path: Path) -> str:
    try:
        token = path.read_text(errors="replace").strip()
    except OSError as error:
        raise LoginError(f"{path}: {error.strerror}. Check source.kafka.sasl.token_file") from None
    if not _TOKEN.fullmatch(token):
        raise LoginError(f"{path}: holds no token alone. Check source.kafka.sasl.token_file")
    return token


def _check_aws() -> None:
    """Finds the region and the credentials in the way that the client will."""
    try:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
    except ImportError:
        raise LoginError(
            "AWS_MSK_IAM needs an extra. Install ntlstream[aws] in the same way as ntlstream"
        ) from None
    try:
        session = Session()
        if not session.get_config_variable("region"):
            raise LoginError("AWS_MSK_IAM needs the cluster's region. Set AWS_DEFAULT_REGION")
        if credentials := session.get_credentials():
            credentials.get_frozen_credentials()
            return
        cause = "there are none"
    except (BotoCoreError, ClientError, OSError) as error:
        cause = type(error).__name__
    raise LoginError(
        f"AWS_MSK_IAM gets no credentials ({cause}). Give this machine a role, or set "
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    )
