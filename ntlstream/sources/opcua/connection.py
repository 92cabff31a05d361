"""One session with an OPC UA server. It says why when that fails."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from asyncua import Client, ua

from ntlstream.config.opcua import OpcUaSettings
from ntlstream.errors import UserError
from ntlstream.sources.opcua.security import RefusedError, secure

ANSWER_SECONDS = 10
SESSION_SECONDS = 30  # a PLC has few sessions, and a killed daemon's stays for so long
NODES_A_REQUEST = 100  # within the limits of small servers

Result = TypeVar("Result")

_LOGIN = "it refuses the login. Check source.opcua.username and password"
_DISTRUST = (
    "it does not accept this client's certificate, {certificate}. Trust it on the server, which "
    "most likely lists it as rejected"
)
_CAUSES = {
    "BadUserAccessDenied": _LOGIN,
    "BadIdentityToken": _LOGIN,
    "BadCertificate": _DISTRUST,
    "BadSecurityChecksFailed": _DISTRUST,
    "BadTooManySessions": "it has no session to spare. Close another client",
    "BadTcpEndpointUrlInvalid": "it does not know this address. Check source.opcua.url",
}

# It would write to standard error, past our log. All that matters reaches us as an exception.
logging.getLogger("asyncua").addHandler(logging.NullHandler())
logging.getLogger("asyncua").propagate = False


def run(work: Coroutine[Any, Any, Result]) -> Result:
    """In a loop of its own, which keeps quiet about asyncua's tasks that end with a connection."""
    with asyncio.Runner() as runner:
        runner.get_loop().set_exception_handler(lambda *_: None)
        return runner.run(work)


@asynccontextmanager
async def connect(settings: OpcUaSettings) -> AsyncIterator[Client]:
    """Whatever fails in the session becomes a `UserError`."""
    client = Client(settings.url, timeout=ANSWER_SECONDS, watchdog_intervall=ANSWER_SECONDS)
    client.name = client.description = "ntlstream"
    client.application_uri = client.product_uri = "urn:ntlstream"
    client.session_timeout = 1000 * SESSION_SECONDS
    if settings.username is not None and settings.password is not None:
        client.set_user(settings.username)
        client.set_password(settings.password.get_secret_value())
    stage = "asking"
    try:
        await secure(client, settings)
        stage = "opening"
        await client.connect()
        stage = "open"
        yield client
    except (RefusedError, OSError, ua.UaError) as error:
        cause = _cause(error, stage).replace("{certificate}", str(settings.cert_file))
        raise UserError(f"The OPC UA server at {settings.url} cannot be used: {cause}.") from None
    finally:
        with suppress(Exception):
            await asyncio.wait_for(client.disconnect(), 2)
        client.disconnect_socket()


def _cause(error: Exception, stage: str) -> str:
    if isinstance(error, RefusedError):
        return str(error)
    if isinstance(error, ua.UaStatusCodeError):
        name = ua.StatusCode(error.code).name
        known = (cause for start, cause in _CAUSES.items() if name.startswith(start))
        return next(known, f"it answers {name}. Check its log")
    if isinstance(error, socket.gaierror):
        return "its name is not known. Check source.opcua.url"
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there. Start the server, or correct source.opcua.url"
    return {
        "asking": "it does not answer as one. Check source.opcua.url, and the firewall",
        "opening": "it hangs up. Check its log, and that it trusts {certificate}",
        "open": "the connection was lost. Check the server and the network",
    }[stage]


def in_requests(items: Sequence[Result]) -> list[list[Result]]:
    starts = range(0, len(items), NODES_A_REQUEST)
    return [list(items[start : start + NODES_A_REQUEST]) for start in starts]


async def read(
    client: Client, nodes: Sequence[ua.NodeId], attribute: ua.AttributeIds
) -> list[ua.DataValue]:
    values = []
    for some in in_requests(nodes):
        asked = ua.ReadParameters(TimestampsToReturn=ua.TimestampsToReturn.Both)
        asked.NodesToRead = [ua.ReadValueId(node, attribute) for node in some]
        values += await client.uaclient.read(asked)
    return values


def plain(value: ua.DataValue) -> Any:
    """None unless its status is good."""
    good = value.StatusCode is None or value.StatusCode.is_good()
    return value.Value.Value if good and value.Value else None
