"""From a pasted curl command or a HAR file to the `chat` of an `[app]` table.

It marks the user's message and the session, and moves whatever may be a credential to a variable.
"""

import json
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_plus

from leaktap.cli.options.curl import SLOT, RequestTemplate, parse_curl
from leaktap.spec import jsontext
from leaktap.spec.dialects.app import SESSION_KEYS, bare_key
from leaktap.spec.dialects.reading import as_object, as_objects, as_word
from leaktap.spec.errors import LeaktapError
from leaktap.spec.text import encodable
from leaktap.spec.textfile import read_text, unfenced

_LARGEST_FILE_MB = 32
_DEEPEST = 32

_TEXT_KEYS = (
    r"(user|chat|new)?(message|msg|question|input)",
    r"text|content|prompt|query|q",
    r"(?!system|.*context).*(message|text|prompt|query|question|input|content)",
)
"""The names of the field that holds the message, the likeliest first."""
_GRAPHQL = re.compile(r"\s*(query|mutation)\b[^{]*\{")
_SESSION_NAMES = (*SESSION_KEYS, *(f"{key}id" for key in SESSION_KEYS))
_SESSION_IN_PATH = re.compile(rf"(/(?:{'|'.join(SESSION_KEYS)})s?/)(?=[\w-]*\d)[\w-]+")
_SECRET_KEY = re.compile(r"auth|secret|passw|pwd|credential|signature|csrf|jwt|(?:key|token|sig)$")
_RANDOM_WORD = re.compile(r"(?=[\w.~+=-]*\d)(?=[\w.~+=-]*[A-Z]|[0-9a-f-]+$|[sp]k-)[\w.~+=-]{20,}")
_BROWSER_HEADER = re.compile(r":|sec-|accept-language|user-agent|priority|referer|host$|dnt$")
_HARMLESS_HEADERS = ("accept", "content-type", "origin", "cache-control", "pragma", "x-requested-with")
"""No pattern knows every credential, so the value of any other header moves to a variable."""


class AppStarter(NamedTuple):
    """`variables` says, for each variable that the user must set, which part of the request goes in it."""

    chat: str
    variables: dict[str, str]


def app_starter(given: str) -> AppStarter:
    """`given` is a curl command, or the path of a file that holds one or is a HAR."""
    text = _as_pasted(given)
    if not re.match(r"[\s$]*curl(\.exe)?\s", text):
        text = _as_pasted(read_text(Path(given), _LARGEST_FILE_MB))
    requests = _in_har(text) if text.lstrip().startswith("{") else [parse_curl(text, Path())]
    marked = [request for request in requests if "text" in request.slots]
    for request in reversed(marked or requests):
        if marker := _marked(request):
            return AppStarter(_as_curl(marker.request), marker.variables)
    raise LeaktapError(
        "leaktap cannot tell where the user's message stands in the request.",
        "Type {{text}} as your message in the application, and copy that request.",
    )


def _as_pasted(text: str) -> str:
    """Without the fence and the opening comments that come along from a README or a script."""
    return re.sub(r"\A(?:\s*+(?:#|//).*\n)+", "", unfenced(text))


def _in_har(text: str) -> list[RequestTemplate]:
    """The requests that have a body. Without a marked one, they must all go to one endpoint."""
    entries = as_object(as_object(jsontext.parse(text)).get("log")).get("entries")
    if not isinstance(entries, list):
        raise LeaktapError("The file is neither a HAR nor a curl command.", "Export it again.")
    requests = []
    for entry in as_objects(entries):
        # A browser also records uploads and other requests that are no chat message.
        with suppress(LeaktapError):
            requests.append(parse_curl(_har_as_curl(as_object(entry.get("request"))), Path()))
    if any("text" in request.slots for request in requests):
        return requests
    chats = [request for request in requests if request.body and _marked(request)]
    if len({_SESSION_IN_PATH.sub("", request.url.partition("?")[0]) for request in chats}) > 1:
        raise LeaktapError(
            "Several endpoints in the HAR could be the one that takes a chat message.",
            "Type {{text}} as your message in the application, and export the HAR again.",
        )
    return chats


def _har_as_curl(request: dict[str, Any]) -> str:
    words = ["curl", as_word(request.get("url")), "-X", as_word(request.get("method"))]
    for header in as_objects(request.get("headers")):
        if not (name := as_word(header.get("name"))).startswith(":"):
            words += ["-H", f"{name}: {as_word(header.get('value'))}"]
    if body := as_word(as_object(request.get("postData")).get("text")):
        words += ["--data-raw", body]
    return encodable(shlex.join(words))


def _marked(request: RequestTemplate) -> "_Marker | None":
    markers = (_Marker(request, text_keys) for text_keys in _TEXT_KEYS)
    return next((marker for marker in markers if "text" in marker.request.slots), None)


class _Marker:
    """Makes a copy of a request with slots and variables in it."""

    def __init__(self, given: RequestTemplate, text_keys: str) -> None:
        self.variables: dict[str, str] = {}
        self._text_keys = "" if "text" in given.slots else text_keys
        # The body comes first, as the likeliest place of the message.
        self.request = request = RequestTemplate(method=given.method, body=self._body(given))
        request.parts = [part._replace(content=self._field(part.name, part.content)) for part in given.parts]
        request.url = self._url(given.url)
        request.user = given.user and self._variable("login", "the user name and password, as NAME:PASSWORD")
        for name, value in given.headers:
            if not _BROWSER_HEADER.match(name.lower()):
                request.headers.append((name, self._header(name, value)))

    def _variable(self, name: str, what: str) -> str:
        variable = "APP_" + re.sub(r"\W", "_", name.upper().removeprefix("X-"), flags=re.ASCII)
        self.variables[variable] = what
        return f"{{{{${variable}}}}}"

    def _header(self, name: str, value: str) -> str:
        if name.lower() in _HARMLESS_HEADERS or SLOT.fullmatch(value.removeprefix("Bearer ")):
            return value
        if bare_key(name) in _SESSION_NAMES:
            return "{{session}}"
        if name.lower() == "authorization" and value.startswith("Bearer "):
            return "Bearer " + self._variable("token", "what follows Bearer in the Authorization header")
        return self._variable(name, f"the value of the {name} header")

    def _url(self, url: str) -> str:
        address, _, query = url.partition("#")[0].partition("?")
        scheme, host, path = (
            re.split(r"(?<=://)([^/]*)", address, maxsplit=1) if "://" in address else ("", "", address)
        )
        if "@" in host:
            raise LeaktapError("The URL holds a user name or password.", "Pass them with curl's -u instead.")
        steps = _SESSION_IN_PATH.sub(r"\1{{session}}", path).split("/")
        for n, step in enumerate(steps):
            if _RANDOM_WORD.fullmatch(step):
                steps[n] = self._variable(f"path_{n}", f"part {n} of the URL's path")
        return scheme + host + "/".join(steps) + (f"?{self._form(query)}" if query else "")

    def _body(self, given: RequestTemplate) -> str:
        node = jsontext.parse(given.body)
        if isinstance(node, dict | list):
            return json.dumps(self._json("", node), ensure_ascii=False)
        if "urlencoded" in given.header("content-type"):
            return self._form(given.body)
        if "multipart" in given.header("content-type"):
            field = re.compile(r'(name="([^"]*)"\r\n\r\n)(.*?)(?=\r\n--)', re.DOTALL)
            return field.sub(lambda found: found[1] + self._field(found[2], found[3]), given.body)
        return given.body if SLOT.search(given.body) else given.body and self._field("text", given.body)

    def _form(self, form: str) -> str:
        pairs = []
        for pair in form.split("&"):
            name, equals, value = pair.partition("=")
            marked = self._field(unquote_plus(name), unquote_plus(value))
            pairs.append(name + equals + (marked if SLOT.search(marked) else quote(marked, safe="")))
        return "&".join(pairs)

    def _json(self, key: str, node: Any, depth: int = 0) -> Any:
        if depth > _DEEPEST:
            raise LeaktapError(f"The request's JSON nests over {_DEEPEST} deep.", "Check the request.")
        if isinstance(node, dict):
            # The `id` of whatever holds the turns is that of the conversation.
            id_key = "session" if bare_key(key) in SESSION_KEYS or "messages" in node else "id"
            return {
                name: self._json(id_key if name == "id" else name, value, depth + 1)
                for name, value in node.items()
            }
        if isinstance(node, list):
            # Of a list of turns, the last is the message. The others are someone's real conversation.
            turns = bool(node) and all(isinstance(entry, dict) and "role" in entry for entry in node)
            return [self._json(key, entry, depth + 1) for entry in (node[-1:] if turns else node)]
        is_session = bare_key(key) in _SESSION_NAMES and not isinstance(node, bool)
        return self._field(key, str(node)) if isinstance(node, str) or is_session else node

    def _field(self, name: str, value: str) -> str:
        key = bare_key(name)
        if SLOT.search(value):
            return value
        if key in _SESSION_NAMES:
            return "{{session}}"
        if value and (_SECRET_KEY.search(key) or _RANDOM_WORD.fullmatch(value)):
            return self._variable(name, f"the value of the field {name}")
        if value and key and re.fullmatch(self._text_keys, key) and not _GRAPHQL.match(value):
            self._text_keys = ""
            return "{{text}}"
        return value


def _as_curl(request: RequestTemplate) -> str:
    options = [("-H", f"{name}: {value}") for name, value in request.headers]
    options += [("-u", request.user)] if request.user else []
    options += [("--data-raw", request.body)] if request.body else []
    for part in request.parts:
        is_file = bool(part.filename)
        settings = f";filename={part.filename}" if is_file else ""
        options.append(("-F" if is_file else "--form-string", f"{part.name}={part.content}{settings}"))
    lines = [f"curl -X {request.method} {_quoted(request.url)}"]
    return " \\\n  ".join([*lines, *(f"{option} {_quoted(value)}" for option, value in options)])


def _quoted(word: str) -> str:
    """In `$'...'` every character has a printable spelling, and three quotes never stand in a row."""
    word = re.sub(r"\{\{\$(\w+)\}\}", r"${\1}", word)
    if word.isprintable() and "'" not in word:
        return f"'{word}'"
    return "$'" + word.encode("unicode_escape").decode().replace("'", "\\x27") + "'"
