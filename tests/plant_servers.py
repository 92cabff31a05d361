"""Mosquitto and OPC UA servers for tests. Without one a test is skipped, or fails under CI."""

from contextlib import contextmanager

from tests.peers import installed
from tools.sources.mqtt import Mosquitto
from tools.sources.opcua import OpcUaServer


@contextmanager
def running(server):
    if isinstance(server, Mosquitto):
        installed("mosquitto")
    elif server.kind == "node-opcua":
        installed("npm")
    try:
        server.start()
        yield server
    finally:
        server.kill()


def mosquitto(folder, *settings):
    return running(Mosquitto(folder / "mosquitto", *settings))


def opcua_server(kind, folder):
    return running(OpcUaServer(kind, folder))
