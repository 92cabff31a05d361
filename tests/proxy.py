"""An HTTP proxy on loopback. Whatever host it is asked for, it goes to that port on loopback."""

import base64
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

LOGIN = "ops:proxy-horse"


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://{LOGIN}@127.0.0.1:{self.server_address[1]}"
        self.passed = []  # the method and the host:port of each request
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        headers = b"".join(iter(self.rfile.readline, b"\r\n"))
        if b"Basic " + base64.b64encode(LOGIN.encode()) not in headers:
            self.wfile.write(b"HTTP/1.1 407 Who is this\r\nContent-Length: 0\r\n\r\n")
            return
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.server.passed.append((method, url.netloc))
        with socket.create_connection(("127.0.0.1", url.port)) as peer:
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                peer.sendall(f"{method} {url.path} HTTP/1.1\r\n".encode() + headers + b"\r\n")
            threading.Thread(target=_relay, args=(self.request, peer), daemon=True).start()
            _relay(peer, self.request)


def _relay(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
