"""Reads a curl command as a browser's "Copy as cURL" writes it. The command is parsed, and never run.

The result is a template. `{{text}}` and its like stay where they stand, and `$NAME` becomes `{{$NAME}}`, so
that each can later be escaped for its place.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from leaktap.spec.errors import LeaktapError
from leaktap.spec.textfile import read_text

LONGEST_COMMAND = 256_000
_LARGEST_FILE_MB = 1

SLOT = re.compile(r"\{\{ *(\$?[\w.-]+) *\}\}")
_ENCODED_SLOT = re.compile(r"%7B%7B([\w.-]+)%7D%7D", re.IGNORECASE)

_SHELL_PIECE = re.compile(
    r"""(?P<space>\s+(?:\#.*?(?=\n|\Z))?|;\Z|\|\s*jq\b[^|]*\Z)
      | (?P<continuation>\\[ \t]*(?:\r?\n|\Z))
      | \$'(?P<ansi>(?:[^'\\]|\\.)*+)'
      | '(?P<single>[^']*+)'
      | "(?P<double>(?:[^"\\]|\\.)*+)"
      | \\(?P<escaped>.)
      | (?P<bare>(?:[^\s'"\\$;]|\$(?!')|;(?!\Z))++)""",
    re.VERBOSE | re.DOTALL,
)
_VARIABLE = re.compile(r"\\\r?\n|\\([\"\\$`])|\$\{(\w+)\}|\$([A-Za-z_]\w*)")
_CAPITAL_VARIABLE = re.compile(r"\$\{([A-Z_][A-Z0-9_]+)\}|\$([A-Z_][A-Z0-9_]+)\b")
"""People put `$TOKEN` between a browser's single quotes too, where GraphQL's `$input` is ordinary text."""

_IGNORED_SWITCHES = {
    *("-s", "-S", "-v", "-i", "-N", "-L", "-g", "-f", "-k", "--silent", "--show-error", "--verbose"),
    *("--include", "--no-buffer", "--location", "--globoff", "--fail", "--fail-with-body", "--insecure"),
    *("--compressed", "--http1.1", "--http2", "--path-as-is", "--no-progress-meter"),
}
_IGNORED_OPTIONS = {"-o", "--output", "-m", "--max-time", "--connect-timeout", "-c", "--cookie-jar"}
_IGNORED_OPTIONS |= {"-w", "--write-out", "--retry", "--retry-delay", "-D", "--dump-header"}
_LONG_NAMES = {"-X": "--request", "-H": "--header", "-d": "--data", "-F": "--form", "-b": "--cookie"}
_LONG_NAMES |= {"-u": "--user", "-A": "--user-agent", "-e": "--referer", "-G": "--get"}
_HEADER_OPTIONS = {"--cookie": "Cookie", "--user-agent": "User-Agent", "--referer": "Referer"}
_DATA_OPTIONS = ("--data", "--data-ascii", "--data-binary", "--data-raw", "--data-urlencode", "--json")
_OTHER_OPTIONS = ("--request", "--header", "--form", "--form-string", "--user", "--url")
_TAKE_A_VALUE = {*_IGNORED_OPTIONS, *_HEADER_OPTIONS, *_DATA_OPTIONS, *_OTHER_OPTIONS}
_TRANSPORT_HEADERS = ("content-length", "accept-encoding", "connection", "transfer-encoding", "te")


class Part(NamedTuple):
    """One field of a multipart form. With a `filename` it is a file."""

    name: str
    content: str
    filename: str = ""
    content_type: str = ""


@dataclass(kw_only=True)
class RequestTemplate:
    """A request with slots in it. It has a `body` or `parts`, and `user` is a name and a password."""

    url: str = ""
    method: str = ""
    headers: list[tuple[str, str]] = field(default_factory=list, repr=False)
    user: str = field(default="", repr=False)
    body: str = field(default="", repr=False)
    parts: list[Part] = field(default_factory=list, repr=False)

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key.lower() == name), "")

    @property
    def slots(self) -> set[str]:
        texts = [self.url, self.user, self.body, *(value for _, value in self.headers)]
        texts += [text for part in self.parts for text in part]
        return {name for text in texts for name in SLOT.findall(text)}


def parse_curl(command: str, folder: Path) -> RequestTemplate:
    """`folder` is where the files are that the command names. No error repeats a value of the command."""
    request, data, in_query = RequestTemplate(), [], False
    defaults = {}
    for option, value in _options(_words(command)):
        if option == "--url" and request.url:
            raise LeaktapError("The command has two URLs.", "Give one request, and quote each value.")
        if option == "--url":
            request.url = value if "://" in value or value.startswith("{{") else f"http://{value}"
        elif option == "--request":
            request.method = value.upper()
        elif option == "--get":
            in_query = True
        elif option == "--user":
            request.user = value
        elif option == "--header":
            request.headers += _header(value)
        elif option in _HEADER_OPTIONS:
            request.headers.append((_HEADER_OPTIONS[option], value))
        elif option in _DATA_OPTIONS:
            data.append(_data(option, value, folder))
            media_type = "application/json" if option == "--json" else "application/x-www-form-urlencoded"
            defaults["Content-Type"] = media_type
        elif option in ("--form", "--form-string"):
            request.parts.append(_part(option, value, folder))
    if not request.url:
        raise LeaktapError("The command has no URL.", "Copy it again, whole.")
    if data and request.parts:
        raise LeaktapError("The command has both data and a multipart form.", "curl takes only one of them.")
    if in_query and data:
        request.url += ("&" if "?" in request.url else "?") + "&".join(data)
    elif data:
        request.body = "&".join(data)
        request.headers += [pair for pair in defaults.items() if not request.header(pair[0].lower())]
    request.method = request.method or ("POST" if request.body or request.parts else "GET")
    if not request.method.isalpha() or not request.method.isascii():
        raise LeaktapError("The command's method is not one of HTTP's.", "Write it as in -X POST.")
    return request


def _words(command: str) -> list[str]:
    """The words as bash would split them, without the first, which is `curl`."""
    if len(command) > LONGEST_COMMAND:
        raise LeaktapError(f"The command is over {LONGEST_COMMAND:,} characters.", "Shorten its body.")
    if re.search(r'\A\s*curl(\.exe)? \^"| \^\r?\n', command):
        raise LeaktapError("The command was copied for Windows' cmd.", 'Use "Copy as cURL (bash)".')
    command = _ENCODED_SLOT.sub(r"{{\1}}", command.strip().removeprefix("$ "))
    words: list[str] = []
    at, in_word = 0, False
    while at < len(command):
        piece = _SHELL_PIECE.match(command, at)
        if piece is None:
            raise LeaktapError("A quote in the command is never closed.", "Copy it again, whole.")
        at, quoting = piece.end(), str(piece.lastgroup)
        if quoting in ("space", "continuation"):
            in_word = in_word and quoting == "continuation"
            continue
        if not in_word:
            words.append("")
        words[-1] += _unquoted(quoting, piece[quoting])
        in_word = True
    if words[:1] not in (["curl"], ["curl.exe"]):
        raise LeaktapError("The command does not start with curl.", 'In a browser, use "Copy as cURL".')
    return words[1:]


def _unquoted(quoting: str, text: str) -> str:
    if quoting == "escaped":
        return text
    if quoting == "ansi":
        try:
            text = codecs.decode(text.encode("latin-1", "backslashreplace"), "unicode_escape")
        except UnicodeDecodeError:
            raise LeaktapError("A $'...' string has a malformed escape.", "Copy the command again.") from None
    if quoting in ("ansi", "single"):
        return _CAPITAL_VARIABLE.sub(lambda found: f"{{{{${found[1] or found[2]}}}}}", text)
    if re.search(r"(?<!\\)(\$\(|`)", text) or (quoting == "bare" and re.fullmatch(r"[|;&<>]+", text)):
        raise LeaktapError(
            "The command needs a shell, and leaktap never runs it.",
            "Give one curl command, and put what another command would print into a $VARIABLE.",
        )
    if quoting == "bare" and text.startswith(("\u2018", "\u201c")):
        raise LeaktapError("The command has curly quotes, as a word processor writes.", "Make them straight.")
    return _VARIABLE.sub(_expanded, text)


def _expanded(found: re.Match[str]) -> str:
    name = found[2] or found[3]
    return f"{{{{${name}}}}}" if name else found[1] or ""


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each option by its long name, with its value. A word that is no option is a `--url`."""
    waiting = words[::-1]
    while waiting:
        word = waiting.pop()
        if not word.startswith("-"):
            yield "--url", word
            continue
        name, attached = (word, "") if word.startswith("--") else (word[:2], word[2:])
        name = _LONG_NAMES.get(name, name)
        if name in _TAKE_A_VALUE:
            if not attached and not waiting:
                raise LeaktapError(f"The command's {name} has no value.", "Copy it again, whole.")
            yield name, attached or waiting.pop()
        elif name == "--get" or name in _IGNORED_SWITCHES:
            yield name, ""
            if attached:
                waiting.append(f"-{attached}")
        else:
            shown = name.partition("=")[0][:40]
            raise LeaktapError(f"leaktap does not know curl's option {shown}.", "Remove it.")


def _header(line: str) -> list[tuple[str, str]]:
    """`Name;` is curl's way to send an empty header, and `Name:` its way to send none."""
    found = re.fullmatch(r"([\w!#$%&'*+.^`|~-]+)(?:;|:[ \t]*([^\x00-\x08\x0a-\x1f\x7f]*))", line, re.ASCII)
    if found is None:
        raise LeaktapError("A header of the command is malformed.", "Write it as -H 'Name: value'.")
    dropped = found[2] == "" or found[1].lower() in _TRANSPORT_HEADERS
    return [] if dropped else [(found[1], found[2] or "")]


def _data(option: str, value: str, folder: Path) -> str:
    if option == "--data-urlencode":
        name, equals, content = value.partition("=")
        name, content = (name, content) if equals else ("", value)
        encoded = _ENCODED_SLOT.sub(r"{{\1}}", quote(content, safe=""))
        encoded = re.sub(r"%7B%7B%24(\w+)%7D%7D", r"{{$\1}}", encoded)
        return f"{name}={encoded}" if name else encoded
    if value.startswith("@") and option != "--data-raw":
        return read_text(folder / value[1:], _LARGEST_FILE_MB).strip()
    return value


def _part(option: str, value: str, folder: Path) -> Part:
    """An uploaded file stands for the document under test, so the file itself is never read."""
    name, equals, content = value.partition("=")
    if not equals:
        raise LeaktapError("A form field of the command has no name.", "Write it as -F name=value.")
    if option == "--form-string":
        return Part(name, content)
    content, *rest = re.split(r";\s*(?=type=|filename=)", content)
    settings = {key: setting.strip('"') for key, _, setting in (each.partition("=") for each in rest)}
    if content.startswith("@"):
        return Part(name, "{{text}}", "{{document}}.txt", "text/plain")
    if content.startswith("<"):
        content = read_text(folder / content[1:], _LARGEST_FILE_MB)
    elif len(content) > 1 and content[0] == content[-1] == '"':
        content = re.sub(r'\\(["\\])', r"\1", content[1:-1])
    return Part(name, content, settings.get("filename", ""), settings.get("type", ""))
