"""A real web server on loopback that can be stopped, and started again on the same port.

After `POST /fail` it answers 503, until `POST /recover`.
"""

import threading
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, owner: "WebServer", *arguments: Any) -> None:
        self._owner = owner
        super().__init__(*arguments)

    def do_GET(self) -> None:
        self._answer(*((503, b"failing") if self._owner.is_failing else (200, b"ok")))

    def do_POST(self) -> None:
        switches = {"/fail": True, "/recover": False}
        self._owner.is_failing = switches.get(self.path, self._owner.is_failing)
        self.do_GET()

    def _answer(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(ThreadingTCPServer):
    # Not HTTPServer, which looks up its own name as it binds.
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024


class WebServer:
    def __init__(self, address: str = "127.0.0.1", port: int = 0) -> None:
        self._address, self.port, self.is_failing = address, port, False
        self._server: _Server | None = None
        self.start()

    @property
    def is_running(self) -> bool:
        return self._server is not None

    def start(self) -> None:
        self._server = _Server((self._address, self.port), partial(_Handler, self))
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
