"""What the fake Slack, GitHub and Claude share: a real HTTP server on loopback that can misbehave."""

import json
import socket
import struct
import sys
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


class FakeServer:
    """Subclasses implement `answer(request) -> Reply`, which runs under a lock."""

    def __init__(self):
        self.requests = []
        self.lock = threading.RLock()
        self._faults = []
        self._healed = threading.Event()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.fake = self
        self._serving = threading.Thread(target=self._serve, daemon=True)
        self._is_closing = False
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        self._serving.start()
        return self

    def __exit__(self, *_):
        self.heal()
        self._is_closing = True
        socket.create_connection(self._http.server_address).close()  # this ends the wait for a request
        self._serving.join()
        self._http.server_close()

    def _serve(self):
        """`serve_forever` would keep waking to see whether it should stop."""
        while not self._is_closing:
            self._http.handle_request()

    def fail(self, how, times=1, on=""):
        """`how` is "hang", "drop" (act, then lose the answer), "reset", "rubbish", a status or a Reply.

        `on` is part of "METHOD /path".
        """
        self._healed.clear()
        self._faults += [(on, how)] * times

    def heal(self):
        self._faults.clear()
        self._healed.set()

    def respond(self, request):
        with self.lock:
            self.requests.append(request)
            fault = next((f for f in self._faults if f[0] in f"{request.method} {request.path}"), None)
            if not fault:
                return self.answer(request)
            self._faults.remove(fault)
            if fault[1] == "drop":
                self.answer(request)
        match fault[1]:
            case "hang":
                self._healed.wait(300)
            case "reset":
                raise ConnectionResetError
            case "rubbish":
                return Reply(b"<html>\xff not what you asked for")
            case int(status):
                return Reply({"message": "fault"}, status, {"Retry-After": "1"} if status == 429 else {})
            case Reply() as reply:
                return reply
        return None


class _Http(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            return
        try:
            reply = self.server.fake.respond(
                Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
            )
        except ConnectionResetError:  # a socket that closes without lingering sends a reset
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        if reply is None:
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body)} | reply.headers
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass
