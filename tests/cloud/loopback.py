"""The HTTP server under every mock. It listens on loopback, in a thread of the test's process."""

import contextlib
import http.server
import json
import socket
import threading
import urllib.parse
from dataclasses import dataclass, field
from email.message import Message


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urllib.parse.urlsplit(self.target).path

    @property
    def query(self):
        return dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body or "{}")


@dataclass
class Response:
    status: int = 200
    body: bytes | dict = b""
    headers: dict = field(default_factory=dict)

    def encoded(self):
        if isinstance(self.body, bytes):
            return self.headers, self.body
        return {"Content-Type": "application/json", **self.headers}, json.dumps(self.body).encode()


@contextlib.contextmanager
def serving(answer):
    """Yields the URL at which `answer` turns each Request into a Response."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            response = answer(Request(self.command, self.path, self.headers, body))
            headers, payload = response.encoded()
            self.send_response(response.status)
            for name, value in {**headers, "Content-Length": len(payload)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if headers.get("Transfer-Encoding") == "chunked":
                chunks = [*(payload[at : at + 4096] for at in range(0, len(payload), 4096)), b""]
                payload = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
            self.wfile.write(payload)

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = respond

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
