"""A user's shell command, as a report or `leaktap.toml` may repeat it.

No pattern knows every way to pass a password. So a word is repeated only if it is known to be harmless:
a program, an option's name, a path that exists, a port, an address without its credentials, `$NAME`, a
usual word or setting, or a name that the command's own script defines.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress

LEFT_OUT = "***"

_TOKEN = re.compile(
    r"""(?P<space>\s+)|(?P<separator>(?:&&|\|\||[|;&])(?=\s|\Z))|(?P<redirection>\d?>&\d|\d?>>?|<)(?=[\s/]|\Z)"""
    r"""|(?:'[^']*'?|"(?:\\.|[^"\\])*"?|\\.?|;(?!\s|\Z)|[^\s;'"\\])+""",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.+)", re.DOTALL)
_LONG_OPTION = re.compile(r"--|--[a-z][a-z_.-]*\d?|-[a-z]{1,3}|-[A-Z]")
_NAMES_A_SECRET = re.compile(r"(?i)(?:key|token|secret|pass|password|pwd|credentials?|auth)\Z")
_VARIABLE = re.compile(r"\$[A-Z_][A-Z0-9_]*|\$\{\w+\}|\$[$!@]")
_NAME = re.compile(r"[\w./~+-]+")
_ADDRESS = re.compile(r"(?:localhost|\d{1,3}(?:\.\d{1,3}){3})(?::\d{1,5})*|:\d{1,5}")
_URL = re.compile(
    r"([a-z][a-z0-9+]*://)(.*@)?([\w.-]+(?::\d{1,5})?)((?:/(?:v?\d{1,2})?)?\Z|[/?].*)", re.DOTALL
)

_SHELLS = (["sh"], ["bash"])
_RUN_A_PROGRAM = ("exec", "env", "sudo", "nohup", "run", "npx", "uvx", "-m", "logs")
"""The word after one of these names a program, a module or a container."""
_USUAL_WORDS = re.compile(
    rf"(?i){'|'.join(_RUN_A_PROGRAM)}|start|serve|(run)?server|proxy|gateway|app|compose|up|host|true|false"
    r"|yes|no|on|off|none|auto|all|dev(elopment)?|prod(uction)?|staging|debug|info|warn(ing)?|error|json"
)
_NAMES_A_SETTING = re.compile(
    r"(?i)(?:\A|[_-])(?:level|log|host|models?|provider|policy|mode|profile|format|region|class|dir|env|name"
    r"(?:space)?|container|unit|network|workers|threads|timeout|size|limit|since|tail|lines|version)\Z"
)
_IMAGE = re.compile(r"[a-z][a-z.-]*(?:/[a-z][a-z_.-]*)+(?::[\w.-]+)?")
"""A container's image, or a resource such as `deploy/gateway`."""
_DEFINITION = re.compile(r"^(?:class|def|function) (\w+)", re.MULTILINE)
_LONGEST_SCRIPT = 1 << 20


def shown_command(command: str, ports: Collection[int] = ()) -> str:
    """The command with `***` for each word that may be a secret. `ports` are those that the run uses.

    A variable that is set to such a word takes its value from the environment instead.
    """
    shown: list[str] = []
    previous, at_start = "", True
    known = {*map(str, ports), *_defined_names(command)}
    known.update(
        filter(_IMAGE.fullmatch, command.split()) if re.match("docker|podman|kubectl", command) else ()
    )
    for token in _TOKEN.finditer(command):
        word = token[0]
        if token["space"] or token["separator"] or token["redirection"]:
            shown.append(word)
            at_start = at_start or bool(token["separator"])
            continue
        assignment = _ASSIGNMENT.fullmatch(word)
        if assignment and (at_start or previous in ("-e", "--env", "env", "export")):
            name, value = assignment.groups()
            kept = _shown_value(value, name, known) == value
            shown.append(word if kept else f'{name}="${name}"')
            previous = previous if previous in ("env", "export") else word
            continue
        is_program = (at_start or previous in _RUN_A_PROGRAM) and not word.startswith("-")
        if previous == "-c" and (script := re.fullmatch(r"'([^']+)'", word)) and shown[-4:-3] in _SHELLS:
            shown.append(f"'{shown_command(script[1], ports)}'")
        else:
            shown.append(word if is_program and _NAME.fullmatch(word) else _shown_word(word, previous, known))
        previous, at_start = previous if (previous, word) == ("logs", "-f") else word, False
    return "".join(shown) or LEFT_OUT * bool(command)


def _defined_names(command: str) -> Iterator[str]:
    for path in filter(os.path.isfile, re.findall(r"[\w./-]+\.(?:py|[mc]?js)\b", command)):
        with suppress(OSError), open(path, encoding="utf-8", errors="replace") as script:
            yield from _DEFINITION.findall(script.read(_LONGEST_SCRIPT))


def _shown_word(word: str, previous: str, known: Collection[str]) -> str:
    option = previous if previous.startswith("-") and "=" not in previous else ""
    if not word.startswith("-") or _NAMES_A_SECRET.search(option):
        return _shown_value(word, option, known)
    name, equals, value = word.partition("=")
    if _LONG_OPTION.fullmatch(name):
        return name + equals + (_shown_value(value, name, known) if value else "")
    if re.match(r"-[A-Za-z]", word):
        return word[:2] + (word[2:] if _VARIABLE.fullmatch(word[2:].strip('"')) else LEFT_OUT)
    return LEFT_OUT


def _shown_value(word: str, name: str, known: Collection[str]) -> str:
    """`name` is that of the option or the variable that the word is a value of, if any."""
    if _VARIABLE.fullmatch(word.strip('"')):
        return word
    text = word.strip("'\"")
    if _NAMES_A_SECRET.search(name):
        return word if "/" in text and os.path.exists(text) else LEFT_OUT
    if url := _URL.fullmatch(text):
        scheme, user, host, path = url.groups()
        path = path if re.fullmatch(r"(?:/(?:v?\d{1,2})?)?", path) else f"/{LEFT_OUT}"
        return word.replace(text, f"{scheme}{f'{LEFT_OUT}@' if user else ''}{host}{path}")
    if text in known or (_NAMES_A_SETTING.search(name) and re.fullmatch(r"[\w./:-]+", text)):
        return word
    if re.fullmatch(r"\d{1,5}(?::\d{1,5})?", text, re.ASCII):
        names_a_port = name in ("-p", "-P") or "port" in name.lower()
        return word if len(text) <= 3 or names_a_port else LEFT_OUT
    if re.fullmatch(r"-.|.*user", name) and ":" in text and not _ADDRESS.fullmatch(text):
        return LEFT_OUT  # A user and a password, which can look like a module and its object.
    is_known = not re.fullmatch("-.", name) and (
        _USUAL_WORDS.fullmatch(text) or (not name and shutil.which(text))
    )
    return word if is_known or _ADDRESS.fullmatch(text) or _names_a_file(text) else LEFT_OUT


def _names_a_file(text: str) -> bool:
    """Whether it is a path that exists, a new log beside one, or an object of a module such as `app:api`."""
    module, colon, name = text.partition(":")
    if colon and name.isidentifier():
        return os.path.isfile(module if module.endswith(".py") else f"{module.replace('.', '/')}.py")
    is_log = bool(_NAME.fullmatch(text)) and text.endswith(
        (".log", ".jsonl", ".db", ".sqlite", ".pid", ".sock")
    )
    return os.path.exists(os.path.expanduser(text)) or (
        is_log and os.path.isdir(os.path.dirname(text) or ".")
    )
