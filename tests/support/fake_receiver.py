"""A receiver of webhooks on loopback, which checks each with the Standard Webhooks library."""

import base64
import secrets
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook


def new_secret():
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


class Heard(NamedTuple):
    id: str
    event: dict
    path: str
    body: bytes
    headers: dict


class FakeReceiver:
    """`status` is a number, or "hang" or "trickle", which last until it is changed."""

    def __init__(self, status=204, tls=None):
        self.heard, self.status, self.secret = [], status, new_secret()
        receiver, self.closed = self, threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, headers = self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)
                event, status = Webhook(receiver.secret).verify(body, headers), receiver.status
                receiver.heard.append(Heard(headers["webhook-id"], event, self.path, body, headers))
                if isinstance(status, int):
                    self.send_response(status)
                    self.send_header("Location", f"{receiver.url}&moved")
                    self.end_headers()
                with suppress(OSError):
                    while isinstance(status, str) and receiver.status == status and not receiver.closed.wait(0.02):
                        self.wfile.write(b"H" if status == "trickle" else b"")

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self.server = Server(("127.0.0.1", 0), Handler)
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}/private-path?private-token"
        self.setting = f"{self.url} {self.secret}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.server.shutdown()
        self.server.server_close()
