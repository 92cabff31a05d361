"""asyncua's server, for tools/sources/opcua.py, which describes the commands."""

import asyncio
import itertools
import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from asyncua import Server, ua
from asyncua.crypto import cert_gen
from asyncua.crypto.permission_rules import User, UserRole
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

URI = "urn:ntlstream:test"
PORT, PASSWORD = sys.argv[1:]


class Users:
    def get_user(self, _: Any, username: Any = None, password: Any = None, **__: Any) -> Any:
        known = username is None or (username, password) == ("ops", PASSWORD)
        return User(UserRole.User) if known else None


class Plant:
    def __init__(self, server: Any) -> None:
        self.server = server
        self.folders: dict[str, dict[str, Any]] = {}
        self.loads: list[asyncio.Task[None]] = []

    async def add(self, name: str, row: Any, history: bool) -> None:
        objects = self.server.nodes.objects
        if name not in self.folders:
            await objects.add_folder(ua.NodeId(name, 2), ua.QualifiedName(name, 2))
        folder, nodes = self.server.get_node(ua.NodeId(name, 2)), self.folders.setdefault(name, {})
        for tag, value in row[1].items():
            node = nodes[tag] = await folder.add_variable(
                ua.NodeId(f"{name}.{tag}", 2), ua.QualifiedName(tag, 2), _typed(value)
            )
            about = ua.DataValue(ua.LocalizedText(f"About {tag}"))
            await node.write_attribute(ua.AttributeIds.Description, about)
            unit = ua.EUInformation(DisplayName=ua.LocalizedText("m"))
            await node.add_property(ua.NodeId(f"{name}.{tag}.unit", 2), "0:EngineeringUnits", unit)
        await self.write(name, [row])
        if history:
            await self.server.historize_node_data_change([nodes[tag] for tag in row[1]], None)

    async def write(self, name: str, rows: Any) -> None:
        for stamp, values in rows:
            moment = stamp and datetime.fromtimestamp(stamp / 1000, UTC)
            for tag, value in values.items():
                status = ua.StatusCode(ua.StatusCodes.BadSensorFailure if value is None else 0)
                data = ua.DataValue(_typed(value), status, moment)
                await self.server.write_attribute_value(self.folders[name][tag].nodeid, data)

    async def load(self, name: str, every: float) -> None:
        first = int(time.time()) + 1
        for number in itertools.count():
            await asyncio.sleep((due := first + number * every) - time.time())
            values = {tag: (number * 7 + at) % 101 for at, tag in enumerate(self.folders[name])}
            await self.write(name, [(round(1000 * due), values)])


def _typed(value: Any) -> Any:
    return float(value) if type(value) is int else value


def _make_certificate() -> None:
    key = cert_gen.generate_private_key()
    names, uses = [x509.UniformResourceIdentifier(URI)], [ExtendedKeyUsageOID.SERVER_AUTH]
    certificate = cert_gen.generate_self_signed_app_certificate(key, "test", {}, names, uses)
    Path("key.pem").write_bytes(cert_gen.dump_private_key_as_pem(key))
    Path("server.pem").write_bytes(certificate.public_bytes(Encoding.PEM))


async def main() -> None:
    server = Server(user_manager=Users())
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{PORT}")
    await server.set_application_uri(URI)
    await server.register_namespace("urn:plant")
    if not Path("server.pem").exists():  # noqa: ASYNC240
        _make_certificate()
    await server.load_certificate("server.pem")
    await server.load_private_key("key.pem")
    plant = Plant(server)
    while line := await asyncio.to_thread(sys.stdin.readline):
        match json.loads(line):
            case {"add": name, "row": row, "history": history}:
                await plant.add(name, row, history)
            case {"write": name, "rows": rows}:
                await plant.write(name, rows)
            case {"load": name, "every": every}:
                plant.loads.append(asyncio.create_task(plant.load(name, every)))
            case {"listen": _}:
                await server.start()
        print("done", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
