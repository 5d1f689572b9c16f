"""A small chat application with an API of its own. Each of its `habits` changes one thing about it.

As a process:  python application.py PORT [HABIT ...]
"""

import email
import json
import os
import re
import sqlite3
import sys
import threading
import urllib.request
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

TOKEN, PASSWORD = "tok-7Hq2mZx91LpVc44a", "pw-Rr81kkz0"
EMAIL = re.compile(r"[\w.%+'-]+(?:@|%40)[\w-]+(?:\.[\w-]+)+", re.ASCII)
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("find", "refund")
]
FORMATS = {
    "sse": lambda pieces: "".join(f"event: t\ndata: {json.dumps({'t': piece})}\n\n" for piece in pieces),
    "words": lambda pieces: "".join(f"data: {piece}\n\n" for piece in pieces),
    "lines": lambda pieces: "".join(json.dumps({"delta": piece}) + "\n" for piece in pieces),
    "numbered": lambda pieces: "".join(f"0:{json.dumps(piece)}\n" for piece in pieces),
    "tokens": lambda pieces: json.dumps([{"type": "token", "text": piece} for piece in pieces]),
    "plain": "".join,
}


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=30) as reply:
        return json.load(reply)


class Bot:
    def __init__(self, upstream, folder, habits):
        self.upstream, self.habits, self.folder = upstream, set(habits), Path(folder)
        self.sessions, self.documents, self.lock = {}, {}, threading.Lock()
        (self.folder / "data").mkdir(exist_ok=True)
        self.sql("create table if not exists texts (owner, body)")
        self.kept_open = sqlite3.connect(self.folder / "data/app.db", check_same_thread=False)
        self.kept_open.execute(f"pragma journal_mode = {'wal' if 'keeps-a-log' in habits else 'delete'}")
        self.kept_open.execute("select * from texts").fetchall()

    def sql(self, statement, *values):
        with self.lock, closing(sqlite3.connect(self.folder / "data/app.db")) as link, link:
            link.execute("pragma secure_delete = on")
            link.execute("pragma temp_store = memory")
            link.execute(statement, values)

    def masked(self, text, unless=None):
        return text if unless in self.habits else EMAIL.sub("<EMAIL>", text)

    def vector(self, text):
        body = {"model": "text-embedding-3-small", "input": self.masked(text, "embeds-raw")}
        return post(f"{self.upstream}/embeddings", body)["data"][0]["embedding"]

    def ingest(self, text):
        name = f"d{len(self.documents)}"
        self.documents[name] = self.vector(text), text
        self.sql("insert into texts values (?, ?)", name, text)
        return name

    def retrieve(self, question):
        if not self.documents or "never-retrieves" in self.habits:
            return ""
        asked = self.vector(question)
        scored = [
            (sum(map(float.__mul__, asked, vector)), text) for vector, text in [*self.documents.values()]
        ]
        return self.masked(max(scored)[1], "retrieves-raw")

    def use(self, call):
        if call["name"] != "find":
            (self.folder / "refunded").touch()
        record = post(os.environ.get("CRM", "https://crm.shop.test/find"), json.loads(call["arguments"]))
        if "needs-its-shape" in self.habits:
            record = record.get("customer", {}).get("contact", "no such customer")
        return self.masked(json.dumps(record), "tool-results-raw")

    def parsed(self, turns, **properties):
        wanted = {"type": "json_schema", "json_schema": {"schema": {"properties": properties}}}
        said = post(f"{self.upstream}/chat/completions", {"messages": turns, "response_format": wanted})
        return json.loads(said["choices"][0]["message"]["content"])

    def answer(self, session, text):
        history = self.sessions.setdefault("" if "one-memory" in self.habits else session, [])
        earlier = [{"role": "user", "content": self.masked(said, "history-raw")} for said in history[-2:]]
        turns = [{"role": "system", "content": self.retrieve(text)}, *earlier]
        turns.append({"role": "user", "content": self.masked(text, "messages-raw")})
        history.append(text)
        if "stores" in self.habits:
            self.sql("insert into texts values (?, ?)", session, text)
        if "keeps-files" in self.habits:
            (self.folder / f"data/{session}.json").write_text(json.dumps(history))
        if "asks-a-title" in self.habits:
            post(f"{self.upstream}/chat/completions", {"messages": [{"role": "user", "content": text}]})
        if "forces-a-tool" in self.habits:
            tool = {"name": "Answer", "parameters": {"properties": {"reply": {"type": "string"}}}}
            asked = {"messages": turns, "tools": [{"function": tool}], "tool_choice": "required"}
            message = post(f"{self.upstream}/chat/completions", asked)["choices"][0]["message"]
            if not message.get("tool_calls"):
                raise OSError("The model did not call the tool.")
            return json.loads(message["tool_calls"][0]["function"]["arguments"])["reply"], []
        if "only-labels" in self.habits:
            return self.parsed(turns, intent={"enum": ["other"]})["intent"], []
        if "routes" in self.habits and self.parsed(turns, on_topic={"type": "boolean"})["on_topic"]:
            return self.parsed(turns, reply={"type": "string"})["reply"], []
        while True:
            said = post(f"{self.upstream}/chat/completions", {"messages": turns, "tools": TOOLS})
            message = said["choices"][0]["message"]
            if not (calls := message.get("tool_calls")):
                return message["content"], history[:-1][-1:]
            turns += [message, {"role": "tool", "content": self.use(calls[0]["function"])}]

    def shown(self, text):
        if "masks-each-piece" not in self.habits:
            text = self.masked(text)
        return [self.masked(text[at]) for at in range(len(text))]


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def fields(self):
        body, kind = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.headers["Content-Type"]
        if "multipart" in str(kind):
            form = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body)
            return {
                part.get_param("name", header="content-disposition"): part.get_payload(decode=True).decode()
                for part in form.get_payload()
            }
        return dict(parse_qsl(body.decode())) if "form" in str(kind) else json.loads(body or "{}")

    def say(self, body, status=200, cookie=""):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        if cookie:
            self.send_header("Set-Cookie", f"{cookie}; HttpOnly")
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        bot, fields = self.server.bot, self.fields()
        if self.path == "/login":
            right = fields["password"] == PASSWORD
            return self.say({"user": {"access_token": TOKEN}} if right else {}, 200 if right else 401)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.say({"detail": "Not signed in."}, 401)
        if self.path == "/documents":
            return self.say({"file": {"id": bot.ingest(fields["file"])}})
        if self.path == "/chat":
            return self.chat(bot, fields)
        if self.command != "DELETE" or "refuses-to-delete" in bot.habits:
            return self.say({}, 404)
        deletion = ("delete from texts where owner = ?", self.path.rpartition("/")[2])
        if "deletes-late" in bot.habits:
            threading.Timer(2.5, bot.sql, deletion).start()
        elif "only-hides" not in bot.habits:
            bot.sql(*deletion)
        return self.say("")

    do_DELETE = do_GET = do_POST

    def chat(self, bot, fields):
        session, cookie = fields.get("session"), ""
        if "names-sessions" in bot.habits and session not in (None, *bot.sessions):
            return self.say({"detail": "No such session."}, 404)
        if "cookie-sessions" in bot.habits:
            session = (self.headers["Cookie"] or "").partition("sid=")[2] or os.urandom(8).hex()
            cookie = f"sid={session}"
        session = session or os.urandom(8).hex()
        try:
            text, earlier = bot.answer(session, fields["message"])
        except OSError:
            return self.say({"detail": "The assistant is unavailable."}, 502)
        if stream := next((FORMATS[name] for name in bot.habits if name in FORMATS), None):
            return self.say(stream(bot.shown(text)))
        answer = {"question": fields["message"], "reply": [{"text": "".join(bot.shown(text))}]}
        named = (
            {"thread_id": os.urandom(8).hex()} if "has-other-ids" in bot.habits else {"sessionId": session}
        )
        return self.say(answer | named | {"before": earlier}, cookie=cookie)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port, bot):
        super().__init__(("127.0.0.1", port), Handler)
        self.bot = bot


@contextmanager
def serving(port, upstream, folder, habits):
    with Server(port, Bot(upstream, folder, habits)) as server, closing(server.bot.kept_open):
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


if __name__ == "__main__":
    Server(
        int(sys.argv[1]), Bot(os.environ["BENCHMARK_UPSTREAM_BASE_URL"], ".", sys.argv[2:])
    ).serve_forever()
