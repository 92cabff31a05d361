"""Stand-ins on loopback for an identity provider, and for the login of Amazon's MSK."""

import base64
import json
import socket
import socketserver
import ssl
import struct
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

SASL_HANDSHAKE, SASL_AUTHENTICATE = 17, 36  # Kafka's API keys


def unsigned_token(seconds, scope="kafka"):
    """A JWT of the kind that Kafka's own validator for trials takes."""
    claims = {"sub": "monitor", "scope": scope, "exp": time.time() + seconds}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


class _Serving:
    daemon_threads = True

    def start(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Provider(_Serving, ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Grants)
        self.seconds, self.away, self.granted = 3600, False, []
        self.login = {
            "mechanism": "OAUTHBEARER",
            "token_url": f"http://127.0.0.1:{self.server_port}/token",
            "client_id": "monitor",
            "client_secret": "correct:horse",
            "scope": "kafka",
        }
        self.start()


class _Grants(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        known = base64.b64decode(self.headers["Authorization"][6:]) == b"monitor:correct%3Ahorse"
        if server.away or not known or form["grant_type"] != ["client_credentials"]:
            self.send_error(503 if server.away else 401)
            return
        server.granted.append(token := unsigned_token(server.seconds, *form["scope"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token, "expires_in": server.seconds}).encode())

    def log_message(self, *_):
        pass


class IamFront(_Serving, socketserver.ThreadingTCPServer):
    """Takes any AWS_MSK_IAM login over TLS and keeps it. A real broker answers all else."""

    def __init__(self, broker_port, *certificate):
        super().__init__(("127.0.0.1", 0), _Requests)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.broker_port, self.logins = broker_port, []
        self.start()


class _Requests(socketserver.StreamRequestHandler):
    def handle(self):
        broker = socket.create_connection(("127.0.0.1", self.server.broker_port))
        with broker, broker.makefile("rb") as answers, suppress(OSError):
            while request := _frame(self.rfile):
                key, correlation = int.from_bytes(request[:2]), request[4:8]
                if key == SASL_HANDSHAKE:
                    answer = correlation + struct.pack(">hih", 0, 1, 11) + b"AWS_MSK_IAM"
                elif key == SASL_AUTHENTICATE:  # version 2: tagged fields and compact lengths
                    self.server.logins.append(json.loads(request[request.index(b'{"') : -1]))
                    answer = correlation + b"\0" + b"\0\0" + b"\0" + b"\3{}" + bytes(8) + b"\0"
                else:
                    broker.sendall(len(request).to_bytes(4) + request)
                    answer = _frame(answers)
                self.wfile.write(len(answer).to_bytes(4) + answer)


def _frame(stream):
    return stream.read(int.from_bytes(stream.read(4)))
