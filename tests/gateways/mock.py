"""A mock provider and a client that share no code with leaktap, to confirm its findings on the wire."""

import json
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WAIT_SECONDS = 30


class Provider(ThreadingHTTPServer):
    """Answers every request with `message`, or with a stream of `deltas`, or with an `error`.

    `whole` or `events` is the reply of another API. Before the last delta it waits for `may_finish`.
    `received` has each request's path, and its headers and body.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.may_finish, self.finished = threading.Event(), threading.Event()
        self.script()

    def script(self, message=None, deltas=({"content": "fine"},), error="", held=False, **more):
        self.whole, self.events, self.note = more.get("whole"), more.get("events"), more.get("header", "")
        self.message, self.deltas, self.error = message or {"content": "fine"}, deltas, error
        self.received = []
        self.finished.clear()
        self.may_finish.clear() if held else self.may_finish.set()

    def saw(self, text):
        return any(text in body for _, body in self.received)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        provider, body = (
            self.server,
            self.rfile.read(int(self.headers["Content-Length"])).decode(errors="replace"),
        )
        provider.received.append((self.path, f"{self.headers}\n{body}"))
        if provider.error:
            self._whole(400, {"error": {"message": provider.error, "type": "invalid_request_error"}})
        elif provider.whole:
            self._whole(200, provider.whole)
        elif provider.events:
            self._head(200, "text/event-stream")
            self.wfile.write("".join(f"data: {json.dumps(event)}\n\n" for event in provider.events).encode())
        elif body.startswith("{") and json.loads(body).get("stream"):
            self._stream(provider)
        else:
            reply = _completion("chat.completion", "stop", message={"role": "assistant", **provider.message})
            self._whole(200, reply | {"input_tokens": 1})

    def _whole(self, status, reply):
        self._head(status, "application/json")
        self.wfile.write(json.dumps(reply).encode())

    def _stream(self, provider):
        self._head(200, "text/event-stream")
        *early, last = provider.deltas
        for delta in early:
            self._event(delta)
        provider.may_finish.wait(WAIT_SECONDS)
        provider.finished.set()
        self._event(last)
        self._event({}, "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def _head(self, status, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("X-Note", self.server.note)
        self.end_headers()

    def _event(self, delta, finish=None):
        chunk = _completion("chat.completion.chunk", finish, delta=delta)
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, *_):
        pass


def _completion(kind, finish, **part):
    choice = {"index": 0, "finish_reason": finish, **part}
    return {"id": "chatcmpl-a", "object": kind, "created": 1, "model": "gpt-4o-mini", "choices": [choice]}


@contextmanager
def provider():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.may_finish.set()
            server.shutdown()


def post(gateway, path="/chat/completions", content="hello", **body):
    """The gateway's open reply, whatever its status, to a user message with `content`."""
    messages = {"messages": [{"role": "user", "content": content}]} if content else {}
    return send(gateway, path, json.dumps({"model": gateway.model, **messages, **body}).encode())


def send(gateway, path, data, headers=None):
    usual = {"Content-Type": "application/json", "Authorization": f"Bearer {gateway.key}", **gateway.headers}
    request = urllib.request.Request(gateway.base_url + path, data, usual | (headers or {}))
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=WAIT_SECONDS
        )
    except urllib.error.HTTPError as error:
        return error


def texts(reply):
    """The pieces of message text in a chat stream, as they arrive."""
    for line in reply:
        if line.startswith(b"data: {"):
            for choice in json.loads(line[6:])["choices"]:
                if text := choice["delta"].get("content"):
                    yield text
