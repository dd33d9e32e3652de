"""An OpenAI-compatible server on loopback, which counts requests outside the worker that makes them."""

import json
import os
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "fake-key-for-tests-0123456789"


@dataclass
class Reply:
    """With no `text`, a valid draft that differs for each request. With a `status` that is not 200, an error."""

    text: str | None = None
    status: int = 200
    tokens: tuple[int, int] | None = (200, 50)  # in and out
    finish_reason: str = "stop"
    calls: list = field(default_factory=list)  # of tools, each a name and its arguments; Chat Completions only
    headers: dict = field(default_factory=dict)
    body: bytes | None = None  # sent in place of all the above
    hold: threading.Event | None = None  # the request is counted at once, and answered when this is set


@dataclass
class Request:
    number: int  # from 1
    path: str
    headers: dict
    body: dict
    draft: str = ""  # the text that it was answered with

    @property
    def prompt(self):
        return (self.body.get("messages") or self.body["input"])[-1]["content"]


class FakeModel:
    """`script` queues replies: each a text, a `Reply`, or a function of the `Request` that gives one.

    After them it gives `default`. It speaks Chat Completions (`openai-chat:`) and Responses (`openai:`).
    """

    def __init__(self, *replies, name="openai-chat:gpt-4o-mini"):
        self.name, self.requests, self.default = name, [], Reply()
        self._replies, self._lock, self._held = deque(replies), threading.Lock(), []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    @property
    def env(self):
        return {
            "SIGNOFF_MODEL": self.name,
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            # Each request's client would read a whole file of certificates, where a folder is read only when needed.
            "SSL_CERT_FILE": "",
            "SSL_CERT_DIR": os.devnull,
        }

    def script(self, *replies):
        self._replies.extend(replies)

    def stop(self):
        """From now on connections are refused."""
        for hold in self._held:
            hold.set()
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _answer(self, path, headers, body):
        with self._lock:
            request = Request(len(self.requests) + 1, path, headers, body)
            self.requests.append(request)
            reply = self._replies.popleft() if self._replies else self.default
        reply = reply(request) if callable(reply) else reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        text = _valid_draft(request) if reply.text is None else reply.text
        if reply.status == 200:
            request.draft = text
            payload = (_response if path.endswith("/responses") else _completion)(request, reply)
        else:
            payload = {"error": {"message": reply.text or "Something went wrong.", "type": "error"}}
        if reply.hold:
            self._held.append(reply.hold)
            reply.hold.wait(120)
        return reply, json.dumps(payload).encode() if reply.body is None else reply.body


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # the default of 5 would turn away a burst of workers


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        except (OSError, ValueError):  # its sender was killed part-way
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply, payload = self.server.fake._answer(self.path, headers, body)
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(payload),
                **reply.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *_):
        pass


def _valid_draft(request):
    cited = re.findall(r"refund policy v\d+", request.prompt) or ["refund policy v1"]
    return f"Recommend approval under {cited[-1]}. This is reply {request.number}."


def _completion(request, reply):
    message = {"role": "assistant", "content": request.draft}
    for index, (name, args) in enumerate(reply.calls):
        function = {"name": name, "arguments": json.dumps(args)}
        call = {"id": f"call_{request.number}_{index}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    return {
        "id": f"chatcmpl-{request.number}",
        "object": "chat.completion",
        "created": 1_750_000_000,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason}],
        "usage": _usage(reply, "prompt_tokens", "completion_tokens"),
    }


def _response(request, reply):
    content = [{"type": "output_text", "text": request.draft, "annotations": []}]
    return {
        "id": f"resp_{request.number}",
        "object": "response",
        "created_at": 1_750_000_000,
        "model": request.body["model"],
        "status": "completed",
        "output": [{"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": content}],
        "usage": _usage(reply, "input_tokens", "output_tokens"),
    }


def _usage(reply, *names):
    return reply.tokens and dict(zip(names, reply.tokens, strict=True), total_tokens=sum(reply.tokens))
