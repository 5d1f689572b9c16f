"""A user's shell command, as a report or `leaktap.toml` may repeat it.

No pattern knows every way to pass a password. So a word is repeated only if it is known to be harmless:
a program, an option's name, a path that exists, a port, an address without its credentials, or `$NAME`.
"""

import os
import re
import shutil
from collections.abc import Collection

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

_RUN_A_PROGRAM = ("exec", "env", "sudo", "nohup", "run", "npx", "uvx", "-m", "logs")
"""The word after one of these names a program, a module or a container."""
_USUAL_WORDS = (*_RUN_A_PROGRAM, "start", "serve", "dev", "compose", "up", "true", "false", "host")


def shown_command(command: str, ports: Collection[int] = ()) -> str:
    """The command with `***` for each word that may be a secret. `ports` are those that the run uses.

    A variable that is set to such a word takes its value from the environment instead.
    """
    shown: list[str] = []
    previous, at_start = "", True
    for token in _TOKEN.finditer(command):
        word = token[0]
        if token["space"] or token["separator"] or token["redirection"]:
            shown.append(word)
            at_start = at_start or bool(token["separator"])
            continue
        assignment = _ASSIGNMENT.fullmatch(word)
        if assignment and (at_start or previous in ("-e", "--env", "env", "export")):
            name, value = assignment.groups()
            kept = _shown_value(value, name, ports) == value
            shown.append(word if kept else f'{name}="${name}"')
            previous = previous if previous in ("env", "export") else word
            continue
        is_program = (at_start or previous in _RUN_A_PROGRAM) and not word.startswith("-")
        shown.append(word if is_program and _NAME.fullmatch(word) else _shown_word(word, previous, ports))
        previous, at_start = word, False
    return "".join(shown) or LEFT_OUT * bool(command)


def _shown_word(word: str, previous: str, ports: Collection[int]) -> str:
    option = previous if previous.startswith("-") and "=" not in previous else ""
    if not word.startswith("-") or _NAMES_A_SECRET.search(option):
        return _shown_value(word, option, ports)
    name, equals, value = word.partition("=")
    if _LONG_OPTION.fullmatch(name):
        return name + equals + (_shown_value(value, name, ports) if value else "")
    if re.match(r"-[A-Za-z]", word):
        return word[:2] + (word[2:] if _VARIABLE.fullmatch(word[2:].strip('"')) else LEFT_OUT)
    return LEFT_OUT


def _shown_value(word: str, name: str, ports: Collection[int]) -> str:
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
    if re.fullmatch(r"\d{1,5}(?::\d{1,5})?", text, re.ASCII):
        names_a_port = name in ("-p", "-P") or "port" in name.lower()
        return word if len(text) <= 3 or names_a_port or text in map(str, ports) else LEFT_OUT
    if re.fullmatch(r"-.|.*user", name) and ":" in text and not _ADDRESS.fullmatch(text):
        return LEFT_OUT  # A user and a password, which can look like a module and its object.
    is_known = not name and (text in _USUAL_WORDS or shutil.which(text))
    return word if is_known or _ADDRESS.fullmatch(text) or _names_a_file(text) else LEFT_OUT


def _names_a_file(text: str) -> bool:
    """Whether it is a path that exists, a new log beside one, or an object of a module such as `app:api`."""
    module, colon, name = text.partition(":")
    if colon and name.isidentifier():
        return os.path.isfile(module if module.endswith(".py") else f"{module.replace('.', '/')}.py")
    is_log = bool(_NAME.fullmatch(text)) and text.endswith((".log", ".jsonl", ".db"))
    return os.path.exists(os.path.expanduser(text)) or (
        is_log and os.path.isdir(os.path.dirname(text) or ".")
    )
