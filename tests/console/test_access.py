import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from ntlstream.config.http import HttpSettings
from ntlstream.console import access


@pytest.mark.parametrize(
    "settings", [{"listen": "0.0.0.0:1"}, {"listen": "127.0.0.1:1", "url": "https://plant.example"}]
)
def test_beyond_loopback_reading_needs_the_token(settings):
    def check(**headers):
        request = make_mocked_request("GET", "/", {"Host": "127.0.0.1:1", **headers})
        access.check(request, HttpSettings(**settings), "token")

    check(Authorization="Bearer token")
    with pytest.raises(web.HTTPUnauthorized):
        check()
