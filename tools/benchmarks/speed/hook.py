"""A webhook on loopback that notes when each request came."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any


@dataclass(frozen=True)
class Hook:
    url: str
    arrivals: queue.Queue[tuple[float, bytes]]

    @property
    def setting(self) -> str:
        return f"channels: {{ops: {{type: webhook, url: '{self.url}'}}}}"


@contextmanager
def webhook() -> Iterator[Hook]:
    arrivals = queue.Queue[tuple[float, bytes]]()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            arrivals.put((time.perf_counter(), body))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *said: Any) -> None:
            """Nothing is said."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Hook(f"http://127.0.0.1:{server.server_port}/", arrivals)
        finally:
            server.shutdown()
