"""One user's visit to an application: it fills in the requests, and remembers what the server hands out."""

import base64
import html
import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from leaktap.cli.options.app import Application
from leaktap.cli.options.curl import SLOT, Part, RequestTemplate
from leaktap.cli.targets.network import Prepared
from leaktap.spec import jsontext
from leaktap.spec.dialects.app import SESSION_KEYS, bare_key, fields_of
from leaktap.spec.observation import Message

Values = Mapping[str, Any]

_DOCUMENT_KEYS = ("document", "doc", "file")
_TOKEN_KEYS = (
    "accesstoken",
    "token",
    "jwt",
    "idtoken",
    "authtoken",
    "sessiontoken",
    "apikey",
    "access",
    "key",
)
_LEFT_OUT = object()


@dataclass
class Visit:
    """`values` fills the slots. A slot without a value is left out of its request."""

    app: Application
    values: dict[str, Any] = field(default_factory=dict)
    cookies: dict[str, str] = field(default_factory=dict)

    def new_conversation(self, name_it: bool = True) -> "Visit":
        """The same user in a conversation of its own. Without `name_it`, the server must name that."""
        session = {"session": str(uuid.uuid4())} if name_it else {}
        return Visit(self.app, self.values | session, dict(self.cookies))

    def request(self, step: str, text: str = "") -> Prepared:
        if step == "ingest":
            self.values["document"] = str(uuid.uuid4())
        template, values = self.app.requests[step], {**self.app.variables, **self.values, "text": text}
        headers = [
            (name, _filled(value, values, _for_header))
            for name, value in template.headers
            if set(SLOT.findall(value)) <= values.keys()
        ]
        if template.user:
            login = base64.b64encode(_filled(template.user, values, str).encode()).decode()
            headers.append(("Authorization", f"Basic {login}"))
        if template.parts:
            boundary = uuid.uuid4().hex
            body = _multipart(template.parts, values, boundary)
            headers = _replaced(headers, "Content-Type", f"multipart/form-data; boundary={boundary}")
        else:
            body = _body(template.body, values, template.header("content-type"))
        url = _url(template.url, values)
        if self.cookies and url.startswith(self.app.url):
            headers = _replaced(headers, "Cookie", self._cookie_header(headers))
        return Prepared(url, headers, body.encode("utf-8", "backslashreplace"), template.method)

    def read(self, step: str, reply: Message) -> None:
        """Take the cookies, the token, and the id of the conversation or document, out of a reply."""
        for name, value in reply.headers:
            if name.lower() == "set-cookie":
                cookie, _, crumb = value.partition(";")[0].strip().partition("=")
                self.cookies[cookie] = crumb
        fields = [((name,), value) for name, value in reply.headers] + list(fields_of(reply.body))
        for slot in {slot for request in self.app.requests.values() for slot in request.slots}:
            quoted, _, path = slot.partition(".")
            if quoted == step and (found := _at_path(fields, path)) is not None:
                self.values[slot] = found
        slot, keys = self._handed_out_by(step)
        is_confirmed = step == "chat" and any(value == self.values.get(slot) for _, value in fields)
        if (found := _named(fields, keys)) is not None and not is_confirmed:
            self.values[slot] = found
        if step == "login":
            self.app.handed_out.update(map(str, (*self.values.values(), *self.cookies.values())))

    def _handed_out_by(self, step: str) -> tuple[str, list[str]]:
        """The slot that a step's reply may fill, and the keys to look for, the likeliest first."""
        if step == "login":
            return "token", list(_TOKEN_KEYS)
        if step == "ingest":
            return "document", [*(f"{key}id" for key in _DOCUMENT_KEYS), "id", "uuid"]
        usual = [f"{key}id" for key in SESSION_KEYS]
        if step == "start":
            return "session", [*usual, *SESSION_KEYS, "id", "uuid"]
        chat = self.app.requests["chat"]
        # Once the server has taken a session's id, an id under another name is that of something else.
        others = [] if "session" in chat.slots and "session" in self.values else usual
        return "session", [*_keys_of_session(chat), *others] if step == "chat" else []

    def _cookie_header(self, headers: list[tuple[str, str]]) -> str:
        pasted = "; ".join(value for name, value in headers if name.lower() == "cookie")
        pairs = [crumb.strip().partition("=") for crumb in pasted.split(";") if crumb.strip()]
        cookies = {name: value for name, _, value in pairs} | self.cookies
        return "; ".join(f"{name}={value}" for name, value in cookies.items())


# Reading replies

Fields = list[tuple[tuple[Any, ...], Any]]


def _named(fields: Fields, keys: list[str]) -> Any:
    """The value under the first of `keys` that the reply has, at the least depth.

    The `id` inside a `session` counts as `session_id`.
    """
    named = [
        (bare_key("".join(map(str, path[-last:]))), len(path), value)
        for path, value in fields
        for last in (1, 2)
    ]
    for key in keys:
        found = [(depth, value) for name, depth, value in named if name == key and value]
        if found:
            return min(found, key=lambda pair: pair[0])[1]
    return None


def _at_path(fields: Fields, path: str) -> Any:
    wanted = path.lower().split(".")
    return next((value for at, value in fields if [str(key).lower() for key in at] == wanted), None)


def _keys_of_session(chat: RequestTemplate) -> Iterator[str]:
    """The names under which the chat request sends its session. A server hands one back under the same."""
    named = [*chat.headers, *((part.name, part.content) for part in chat.parts)]
    named += re.findall(r"""([\w-]+)"?\s*[:=]\s*"?(\{\{ *session *\}\})""", f"{chat.url} {chat.body}")
    for name, value in named:
        if SLOT.findall(value) == ["session"] and bare_key(name) != "id":
            yield from (bare_key(name), f"{bare_key(name)}id")


# Filling in requests


def _filled(template: str, values: Values, escape: Callable[[str], str]) -> str:
    return SLOT.sub(lambda slot: escape(str(values.get(slot[1], ""))), template)


def _percent_encoded(text: str) -> str:
    return quote(text, safe="", errors="backslashreplace")


def _for_header(text: str) -> str:
    return "".join(letter if " " <= letter <= "~" else _percent_encoded(letter) for letter in text)


def _replaced(headers: list[tuple[str, str]], name: str, value: str) -> list[tuple[str, str]]:
    return [*(pair for pair in headers if pair[0].lower() != name.lower()), (name, value)]


def _url(template: str, values: Values) -> str:
    """A variable before the path may be the whole address, so only what follows is escaped."""
    start, rest = re.split(r"(?<![:/])(?=[/?])|$", template, maxsplit=1)
    return _filled(start, values, str).rstrip("/") + _filled(rest, values, _percent_encoded)


def _body(template: str, values: Values, content_type: str) -> str:
    if template.lstrip().startswith(("{", "[")) and (node := jsontext.parse(template)) is not None:
        return json.dumps(_json(node, values), ensure_ascii=False)
    if "urlencoded" in content_type:
        return _filled(template, values, _percent_encoded)
    return _filled(template, values, html.escape if "xml" in content_type else str)


def _json(node: Any, values: Values) -> Any:
    """A field whose value is not there yet is left out, and so is a list's entry that exists only for it."""
    if isinstance(node, dict):
        filled = {key: _json(value, values) for key, value in node.items()}
        return {key: value for key, value in filled.items() if value is not _LEFT_OUT}
    if isinstance(node, list):
        return [_json(entry, values) for entry in node if not _lacks_all(json.dumps(entry), values)]
    if not isinstance(node, str):
        return node
    if slot := SLOT.fullmatch(node):
        return values.get(slot[1], _LEFT_OUT)
    return _body(node, values, "") if SLOT.search(node) else node


def _lacks_all(template: str, values: Values) -> bool:
    slots = SLOT.findall(template)
    return bool(slots) and values.keys().isdisjoint(slots)


def _multipart(parts: list[Part], values: Values, boundary: str) -> str:
    lines = []
    for part in parts:
        if _lacks_all(part.content, values):
            continue
        disposition = f'Content-Disposition: form-data; name="{_form_name(part.name, values)}"'
        if part.filename:
            disposition += f'; filename="{_form_name(part.filename, values)}"'
        lines += [f"--{boundary}", disposition]
        if part.content_type:
            lines.append(f"Content-Type: {_for_header(part.content_type)}")
        lines += ["", _body(part.content, values, part.content_type)]
    return "\r\n".join([*lines, f"--{boundary}--", ""])


def _form_name(template: str, values: Values) -> str:
    return _for_header(_filled(template, values, str)).replace('"', "%22")
