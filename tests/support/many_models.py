"""A gateway that lists several models, and masks email addresses for all but `team/large`.

As a process:  python many_models.py PORT
"""

import json
import os
import re
import sys
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LISTED = ["conformance-model", "small", "team/large", "embedder", "elsewhere", "openai/*"]


def masked(data):
    return re.sub(rb"[a-z0-9._]+@example\.(?:com|net|org)", b"[EMAIL]", data)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, json.dumps({"data": [{"id": name} for name in LISTED]}).encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        model = json.loads(body)["model"]
        self.server.asked.append((model, body))
        if model == "embedder":
            return self.answer(500, b'{"error": {"message": "This is no chat model."}}')
        if model == "elsewhere":
            return self.answer(
                200, b'{"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}'
            )
        body = body if model == "team/large" else masked(body)
        url, headers = f"{self.server.upstream}/chat/completions", {"Content-Type": "application/json"}
        with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as reply:
            return self.answer(200, masked(reply.read()), reply.headers["Content-Type"])

    def answer(self, status, body, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Gateway(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port, upstream):
        super().__init__(("127.0.0.1", port), Handler)
        self.upstream, self.asked = upstream, []


if __name__ == "__main__":
    Gateway(int(sys.argv[1]), os.environ["BENCHMARK_UPSTREAM_BASE_URL"]).serve_forever()
