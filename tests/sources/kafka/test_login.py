"""Tokens and the settings of a login. test_client.py tries them on a broker."""

import pytest

from ntlstream.config.kafka import SaslSettings
from ntlstream.config.load import config_from
from ntlstream.errors import UserError
from ntlstream.sources.kafka.login import LoginError, Tokens
from tests.clocks import ManualClock


def test_a_token_is_renewed_early_and_outlasts_its_provider(provider):
    tokens = Tokens(SaslSettings(**provider.login), clock := ManualClock())

    def token_after(seconds):
        clock.advance(seconds)
        return provider.granted.index(tokens.current())

    assert [token_after(0), token_after(1799), token_after(1)] == [0, 0, 1]
    provider.away = True
    assert token_after(3599) == 1
    with pytest.raises(LoginError, match="it answers 503"):
        token_after(1)
    provider.away = False
    assert token_after(0) == 2


OAUTH = {"mechanism": "OAUTHBEARER"}


@pytest.mark.parametrize(
    ("security", "advice"),
    [
        ({"sasl": {"mechanism": "PLAIN", "username": "a"}}, "PLAIN needs password"),
        ({"sasl": OAUTH | {"client_secret": "horse"}}, "needs token_url and client_id"),
        ({"sasl": OAUTH | {"token_file": "t", "password": "horse"}}, "takes no password"),
        ({"sasl": OAUTH | {"token_file": "t", "extensions": {"a": "\1horse"}}}, "extensions"),
        ({"sasl": {"mechanism": "AWS_MSK_IAM"}}, "needs TLS"),
        ({"proxy": "https://a:horse@127.0.0.1:1"}, "socks5"),
        ({"proxy": "http://a:horse@127.0.0.1"}, "host:port"),
        ({"proxy": "http://a:horse@127.0.0.1:99999"}, "host:port"),
    ],
)
def test_a_login_that_cannot_work_is_refused_without_its_secret(tmp_path, security, advice):
    kafka = {"bootstrap_servers": "127.0.0.1:1", "topics": "t", **security}
    with pytest.raises(UserError, match=advice) as error:
        config_from({"plant": "p", "period": "1s", "source": {"kafka": kafka}}, "p.yaml", tmp_path)
    assert "horse" not in str(error.value)
